/* SPDX-License-Identifier: GPL-2.0-only */
/* Joins a feed to its archive. */
#include <inttypes.h>

#include "lib/base/system.h"
#include "lib/feed/run/state.h"

#define WARNING_GAP_MS 60000

static void mark_owed(void *archive, const struct scap_ledger_record *record, uint64_t run)
{
	scap_archive_mark(archive,
			  (struct scap_archive_flow_mark){
				  record->flow.key, SCAP_ARCHIVE_OWED, record->span.start_ns,
				  record->span.end_ns, run, record->number });
}

bool scap_archiving_open(struct scap_feed *feed, struct scap_error *error)
{
	const struct scap_options *options = &feed->options;
	struct scap_archive_config config = {
		.path = options->archive_dir,
		.size = options->archive_size,
		.strategy = options->archive_ageing,
		.origin = { .datalink = feed->source->datalink,
			    .community_seed = (uint16_t)options->community_seed,
			    .dialect = feed->source->decoder.dialect },
		.lanes = feed->source->ring_count,
		.head = options->head,
		.live = feed->source->live,
		.log = feed->log,
	};

	if (!options->archive_dir || options->host.checks_only)
		return true;
	snprintf(config.origin.source, sizeof(config.origin.source), "%s",
		 config.live ? options->interface : SCAP_ARCHIVE_FILES);
	feed->archive = scap_archive_open(&config, error);
	if (feed->archive && feed->ledger) {
		scap_ledger_follow_debts(feed->ledger, mark_owed, feed->archive);
		scap_archive_settle(feed->archive, config.live ? 0 : UINT64_MAX);
	}
	return feed->archive != NULL;
}

bool scap_archiving_start(struct scap_feed *feed, struct scap_error *error)
{
	struct scap_archive_status status;

	if (!feed->archive)
		return true;
	if (!scap_archive_start(feed->archive, error))
		return false;
	scap_archive_status(feed->archive, &status);
	scap_log(feed->log, SCAP_LOG_NOTICE,
		 "%s: packets are archived in %s, up to %" PRIu64 " MiB", feed->options.interface,
		 status.path, status.size >> 20);
	return true;
}

void scap_archiving_report(struct scap_feed *feed, const struct scap_report *report)
{
	const struct scap_archive_status *status = &report->archive;
	uint32_t now_ms = scap_clock_ms();

	if (feed->ledger && feed->source->live)
		scap_archive_settle(feed->archive, report->status.settled_ns);
	if (status->missed == feed->misses_logged ||
	    (report->running && feed->misses_logged &&
	     now_ms - feed->misses_logged_ms < WARNING_GAP_MS))
		return;
	feed->misses_logged = status->missed;
	feed->misses_logged_ms = now_ms;
	scap_log(feed->log, SCAP_LOG_WARNING,
		 "%s: the archive has missed %" PRIu64 " packets so far; at last, %s",
		 feed->options.interface, status->missed, scap_archive_cause_text(status->cause));
}
