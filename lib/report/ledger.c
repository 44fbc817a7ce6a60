/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/report/ledger.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/system.h"
#include "lib/report/flow_json.h"
#include "lib/report/ledger_file.h"

#define FORMAT_VERSION 1
#define BUFFER_SIZE ((size_t)4 << 20)
#define OVERFLOW_GAP_MS 60000

/* Every range of a flow, and a source whose every byte needs escaping. */
#define MAX_RECORD (4096 + 6 * PATH_MAX)

/* Room for the "number" field and the record's end. */
#define NUMBER_SIZE 40

struct buffer {
	char *text;
	size_t len;
	struct scap_span records;
};

struct scap_ledger {
	const struct scap_options *options;
	sem_t *flush_wanted;
	char *memory;
	uint64_t run_id;

	struct scap_run_log runs; /* this and the next two are the reporter's */
	uint64_t reported, last_record_ns;

	pthread_mutex_t lock; /* guards the next four */
	uint64_t numbered;
	struct buffer filling;
	struct scap_span dropped;
	bool keep_all;

	pthread_mutex_t write_lock; /* guards the rest; taken first */
	char *spare;
	struct scap_ledger_file file;
	uint32_t overflow_ms;
};

static uint64_t flush(struct scap_ledger *ledger, bool last);

struct scap_ledger *scap_ledger_open(const struct scap_options *options, sem_t *flush_wanted,
				     scap_log_fn *log, struct scap_error *error)
{
	struct scap_ledger *ledger = calloc(1, sizeof(*ledger));

	if (!ledger || !(ledger->memory = scap_memory_reserve(2 * BUFFER_SIZE))) {
		free(ledger);
		scap_fail(error, "out of memory");
		return NULL;
	}
	ledger->options = options;
	ledger->run_id = scap_clock_ns(CLOCK_REALTIME) / 1000;
	ledger->flush_wanted = flush_wanted;
	ledger->filling.text = ledger->memory;
	ledger->spare = ledger->memory + BUFFER_SIZE;
	pthread_mutex_init(&ledger->lock, NULL);
	pthread_mutex_init(&ledger->write_lock, NULL);
	ledger->runs.fd = -1;
	/*
	 * A link that nobody has named must not lead root to another file.
	 * A capture file can be read again, and its account should be whole.
	 */
	if (scap_ledger_file_open(
		    &ledger->file, options->ledger, options->default_ledger ? O_NOFOLLOW : 0,
		    scap_source_is_file(options->interface) ? SCAP_UNLIMITED : options->ledger_size,
		    log, error)) {
		if (ledger->file.directory_fd >= 0)
			scap_run_log_open(&ledger->runs, ledger->file.directory_fd,
					  ledger->file.name, log);
		/* A default ledger is locked already. A named one is used even if it is taken. */
		if (ledger->runs.fd >= 0 && !options->default_ledger)
			scap_run_log_lock(ledger->runs.fd, options->interface);
		return ledger;
	}
	scap_ledger_close(ledger);
	return NULL;
}

void scap_ledger_close(struct scap_ledger *ledger)
{
	if (!ledger)
		return;
	scap_run_log_close(&ledger->runs);
	scap_ledger_file_close(&ledger->file);
	pthread_mutex_destroy(&ledger->write_lock);
	pthread_mutex_destroy(&ledger->lock);
	scap_memory_release(ledger->memory, 2 * BUFFER_SIZE);
	free(ledger);
}

void scap_ledger_keep_all(struct scap_ledger *ledger)
{
	if (!ledger)
		return;
	pthread_mutex_lock(&ledger->lock);
	ledger->keep_all = true;
	pthread_mutex_unlock(&ledger->lock);
}

static void begin_record(const struct scap_ledger *ledger, struct scap_json *json, const char *type,
			 const struct scap_span *span)
{
	scap_json_open(json, NULL, '{');
	scap_json_number(json, "version", FORMAT_VERSION);
	scap_json_string(json, "type", type);
	scap_json_string(json, "source", ledger->options->interface);
	scap_json_time(json, "start", span->start_ns);
	/* Rounded up, so that the range still holds its last packet. */
	scap_json_time(json, "end", span->end_ns + 999);
	scap_json_number(json, "run", ledger->run_id);
	scap_json_time(json, "written", scap_clock_ns(CLOCK_REALTIME));
}

static void append(struct scap_ledger *ledger, struct scap_json *json, const struct scap_span *span)
{
	struct buffer *buffer = &ledger->filling;

	pthread_mutex_lock(&ledger->lock);
	while (ledger->keep_all && json->len + NUMBER_SIZE > BUFFER_SIZE - buffer->len) {
		pthread_mutex_unlock(&ledger->lock);
		flush(ledger, false);
		pthread_mutex_lock(&ledger->lock);
	}
	/* Also one that is dropped, so that the gap tells of it if nothing else can. */
	scap_json_number(json, "number", ++ledger->numbered);
	scap_json_finish(json);
	if (json->overflowed || json->len > BUFFER_SIZE - buffer->len) {
		scap_span_add(&ledger->dropped, 1, span->start_ns, span->end_ns);
	} else {
		if (buffer->len < BUFFER_SIZE / 2 && buffer->len + json->len >= BUFFER_SIZE / 2)
			sem_post(ledger->flush_wanted);
		memcpy(buffer->text + buffer->len, json->text, json->len);
		buffer->len += json->len;
		scap_span_add(&buffer->records, 1, span->start_ns, span->end_ns);
	}
	pthread_mutex_unlock(&ledger->lock);
}

static void put_deferral(struct scap_json *json, const struct scap_watch *watch)
{
	static const char *const reasons[] = { [SCAP_SUSPICION_COST] = "cost",
					       [SCAP_SUSPICION_SOURCE] = "source",
					       [SCAP_SUSPICION_SLOW_PACKET] = "slow-packet" };

	scap_json_open(json, "deferred", '{');
	scap_json_string(json, "reason", reasons[watch->suspicion]);
	scap_json_number(json, "packets", watch->deferred_packets);
	scap_json_number(json, "bytes", watch->deferred_bytes);
	scap_json_number(json, "offences", watch->offences);
	scap_json_number(json, "cost_us", watch->total.cost_ns / 1000);
	scap_json_close(json, '}');
}

static void put_ranges(struct scap_json *json, const struct scap_skip *by_reason,
		       const char *direction)
{
	for (int i = 0; i < SCAP_FLOW_REASONS; i++) {
		const struct scap_skip *skip = &by_reason[i];

		if (!skip->packets && !skip->bytes)
			continue;
		scap_json_open(json, NULL, '{');
		scap_json_string(json, "direction", direction);
		scap_json_string(json, "reason", scap_reason_name(SCAP_FIRST_FLOW_REASON + i));
		scap_json_number(json, "from", (uint64_t)skip->from);
		scap_json_number(json, "to", (uint64_t)skip->to);
		scap_json_number(json, "packets", skip->packets);
		scap_json_number(json, "bytes", skip->bytes);
		scap_json_close(json, '}');
	}
}

void scap_ledger_add_flow(struct scap_ledger *ledger, const struct scap_feed_flow *flow,
			  bool ongoing)
{
	const struct scap_span span = { 1, flow->core.first_ns,
					SCAP_MAX(flow->core.last_ns, flow->latest_ns) };
	int client = flow->core.client;
	char text[MAX_RECORD];
	struct scap_json json = SCAP_JSON_ON(text);

	if (!ledger)
		return;
	begin_record(ledger, &json, "flow", &span);
	scap_json_flow(&json, &flow->core.key, client, (uint16_t)ledger->options->community_seed);
	scap_json_community_ids(&json, &flow->core.key, &flow->pseudo_ports,
				(uint16_t)ledger->options->community_seed);
	if (ongoing)
		scap_json_bool(&json, "ongoing", true);
	if (ledger->options->dry_run)
		scap_json_bool(&json, "dry_run", true);
	scap_json_open(&json, "ranges", '[');
	if (flow->skips) {
		put_ranges(&json, flow->skips->by[client], "to_server");
		put_ranges(&json, flow->skips->by[!client], "to_client");
	}
	scap_json_close(&json, ']');
	if (flow->watch.suspicion)
		put_deferral(&json, &flow->watch);
	append(ledger, &json, &span);
}

void scap_ledger_add_source(struct scap_ledger *ledger, const struct scap_client *client,
			    enum scap_mark mark, uint64_t time_ns)
{
	const struct scap_span span = { 1, time_ns, time_ns };
	bool offender = mark == SCAP_MARK_OFFENDER;
	char text[MAX_RECORD];
	struct scap_json json = SCAP_JSON_ON(text);

	if (!ledger)
		return;
	begin_record(ledger, &json, "client", &span);
	scap_json_client(&json, &client->key);
	scap_json_string(&json, "reason", offender ? "slow-packet" : "cost");
	scap_json_number(&json, "offences", client->offences);
	scap_json_number(&json, "cost_us",
			 (offender ? client->offence_ns : client->effort.cost_ns) / 1000);
	scap_json_time(&json, "marked", scap_clock_ns(CLOCK_REALTIME));
	append(ledger, &json, &span);
}

void scap_ledger_add_span(struct scap_ledger *ledger, const char *type,
			  const struct scap_span *span)
{
	char text[MAX_RECORD];
	struct scap_json json = SCAP_JSON_ON(text);

	if (!ledger || !span->packets)
		return;
	begin_record(ledger, &json, type, span);
	scap_json_number(&json, "packets", span->packets);
	append(ledger, &json, span);
}

void scap_ledger_add_outage(struct scap_ledger *ledger, const struct scap_span *span)
{
	char text[MAX_RECORD];
	struct scap_json json = SCAP_JSON_ON(text);

	if (!ledger)
		return;
	begin_record(ledger, &json, "down", span);
	append(ledger, &json, span);
}

/* While the file is full, the account of what is missing must not itself grow without bound. */
static bool write_overflow(struct scap_ledger *ledger, const struct scap_span *dropped, bool last)
{
	uint32_t now_ms = scap_clock_ms();
	char text[MAX_RECORD];
	struct scap_json json = SCAP_JSON_ON(text);

	if (ledger->file.full && !last && ledger->overflow_ms &&
	    now_ms - ledger->overflow_ms < OVERFLOW_GAP_MS)
		return false;
	ledger->overflow_ms = now_ms;
	begin_record(ledger, &json, "overflow", dropped);
	scap_json_number(&json, "records", dropped->packets);
	scap_json_finish(&json);
	return scap_ledger_file_write(&ledger->file, json.text, json.len) == 0;
}

/* Returns how many records have been numbered, all of which it has dealt with. */
static uint64_t flush(struct scap_ledger *ledger, bool last)
{
	struct scap_span dropped;
	struct buffer full;
	uint64_t numbered, missing;

	pthread_mutex_lock(&ledger->write_lock);
	pthread_mutex_lock(&ledger->lock);
	full = ledger->filling;
	dropped = ledger->dropped;
	numbered = ledger->numbered;
	ledger->filling = (struct buffer){ .text = ledger->spare };
	ledger->dropped.packets = 0;
	pthread_mutex_unlock(&ledger->lock);

	ledger->spare = full.text;
	missing = scap_ledger_file_make_room(&ledger->file, full.len) ?
			  scap_ledger_file_write(&ledger->file, full.text, full.len) :
			  full.records.packets;
	scap_span_add(&dropped, missing, full.records.start_ns, full.records.end_ns);
	if (dropped.packets && !write_overflow(ledger, &dropped, last)) {
		pthread_mutex_lock(&ledger->lock);
		scap_span_add(&ledger->dropped, dropped.packets, dropped.start_ns, dropped.end_ns);
		pthread_mutex_unlock(&ledger->lock);
	}
	pthread_mutex_unlock(&ledger->write_lock);
	return numbered;
}

void scap_ledger_flush(struct scap_ledger *ledger, struct scap_run *run)
{
	if (!ledger)
		return;
	run->id = ledger->run_id;
	run->records = flush(ledger, !run->running);
	if (run->records != ledger->reported)
		ledger->last_record_ns = scap_clock_ns(CLOCK_REALTIME);
	ledger->reported = run->records;
	run->last_record_ns = ledger->last_record_ns;
	run->community_seed = (uint16_t)ledger->options->community_seed;
	scap_run_log_write(&ledger->runs, run);
}
