/* SPDX-License-Identifier: GPL-2.0-only */
/* Sets up what lets packets wait long: the spool, each shard's pager, and the watchdog's marks. */
#include <stdio.h>
#include <stdlib.h>

#include "lib/base/system.h"
#include "lib/feed/run/state.h"

#define LEAST_BLOCKS 2
#define USUAL_LEAST_BLOCKS 32

static void record_deletion(void *ledger, const struct scap_span *packets)
{
	scap_ledger_add_span(ledger, "deleted", packets);
}

static bool open_spool(struct scap_feed *feed, size_t shard_memory, struct scap_error *error)
{
	const struct scap_options *options = &feed->options;
	struct scap_spool_request request = {
		.directory = options->spool_dir ? options->spool_dir : options->host.spool_dir,
		.named = options->spool_dir,
		.interface = options->interface,
		.size = options->spool_size,
		.audience = { feed->log, record_deletion, feed->ledger },
	};
	struct scap_spool_header header = { .block_size = scap_pager_block_size(shard_memory),
					    .datalink = feed->source->datalink };
	struct scap_spool_place place;

	if (!header.block_size)
		return scap_fail(
			error,
			"paging needs 2M of memory for each worker, beside the ring's quarter");
	if (!scap_spool_place_find(&request, &place, error))
		return false;
	scap_ledger_add_span(feed->ledger, "left", &place.left);
	while (header.block_size > SCAP_SPOOL_LEAST_BLOCK &&
	       place.size / header.block_size < USUAL_LEAST_BLOCKS)
		header.block_size /= 2;
	if (place.size / header.block_size < LEAST_BLOCKS) {
		scap_spool_place_close(&place);
		scap_log(feed->log, SCAP_LOG_WARNING,
			 "%s: no paging: there is no room for spool %s", options->interface,
			 place.path);
		return true;
	}
	snprintf(header.interface, sizeof(header.interface), "%s", options->interface);
	feed->spool = scap_spool_create(&place, &header, feed->log, error);
	if (feed->spool)
		scap_log(feed->log, SCAP_LOG_NOTICE, "%s: a backlog is paged to %s, up to %llu MiB",
			 options->interface, place.path, (unsigned long long)(place.size >> 20));
	return feed->spool != NULL;
}

bool scap_spooling_open(struct scap_feed *feed, size_t *shard_memory, struct scap_error *error)
{
	const struct scap_options *options = &feed->options;
	struct scap_error why_not;

	if (!feed->source->live)
		return true;
	if (options->watchdog) {
		feed->marks = scap_marks_create((uint32_t)options->watchdog_memory_ms,
						&feed->secret, error);
		if (!feed->marks)
			return false;
	}
	if (!options->spool_size || options->dry_run)
		return true;
	if (!open_spool(feed, *shard_memory, &why_not)) {
		/* What was not asked for must not keep a sensor from starting. */
		if (options->spool_dir || options->spool_size != SCAP_UNLIMITED)
			return scap_fail(error, "%s", why_not.text);
		scap_log(feed->log, SCAP_LOG_WARNING, "%s: no paging: %s", options->interface,
			 why_not.text);
	}
	if (feed->spool)
		*shard_memory -= (size_t)2 * scap_spool_block_size(feed->spool);
	return true;
}

static bool start_pagers(struct scap_feed *feed, struct scap_error *error)
{
	feed->pagers = calloc(feed->shard_count, sizeof(*feed->pagers));
	if (!feed->pagers)
		return scap_fail(error, "out of memory");
	while (feed->pager_count < feed->shard_count) {
		struct scap_pager *pager = &feed->pagers[feed->pager_count];

		if (!scap_pager_init(pager, &feed->shards[feed->pager_count], error))
			return false;
		feed->pager_count++;
		if (!scap_pager_start(pager, error))
			return false;
	}
	return true;
}

bool scap_spooling_start(struct scap_feed *feed, struct scap_error *error)
{
	return !feed->spool || start_pagers(feed, error);
}

void scap_spooling_stop(struct scap_feed *feed)
{
	/* All are told first. Once one hangs, the others are not waited for, but they do end. */
	for (unsigned int i = 0; i < feed->pager_count; i++)
		feed->pagers[i].stops = true;
	for (unsigned int i = 0; i < feed->pager_count && !feed->disk_hangs; i++)
		if (!scap_pager_stop(&feed->pagers[i])) {
			feed->disk_hangs = true;
			scap_log(feed->log, SCAP_LOG_WARNING,
				 "%s: the spool's disk does not answer", feed->options.interface);
		}
	if (feed->spool && !feed->disk_hangs)
		scap_spool_shrink(feed->spool);
}

void scap_spooling_close(struct scap_feed *feed)
{
	for (unsigned int i = 0; i < feed->pager_count; i++)
		scap_pager_destroy(&feed->pagers[i]);
	free(feed->pagers);
	scap_spool_close(feed->spool);
	scap_marks_destroy(feed->marks);
}
