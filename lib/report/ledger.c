/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/report/ledger.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/system.h"
#include "lib/report/ledger_file.h"

#define BUFFER_SIZE ((size_t)4 << 20)
#define OVERFLOW_GAP_MS 60000

/* Every range of a flow, and a source whose every byte needs escaping. */
#define MAX_RECORD (4096 + 6 * PATH_MAX)

/* Records are written in pieces of this much text. */
#define TEXT_SIZE ((size_t)256 << 10)
#define MEMORY_SIZE (2 * BUFFER_SIZE + TEXT_SIZE)

struct buffer {
	char *records;
	size_t len;
};

struct scap_ledger {
	const struct scap_options *options;
	sem_t *flush_wanted;
	char *memory;
	uint64_t run_id;
	scap_debt_fn *follow_debt;
	void *debt_context;
	struct scap_outbox *outbox; /* may be NULL */
	atomic_ullong owed_flows, owed_bytes;

	struct scap_run_log runs; /* this and the next two are the reporter's */
	uint64_t reported, last_record_ns;

	pthread_mutex_t lock; /* guards the next five */
	uint64_t numbered;
	struct buffer filling;
	struct scap_span dropped;
	struct scap_left_out dropped_debts; /* which the outbox has yet to hear of */
	bool keep_all;

	pthread_mutex_t write_lock; /* guards the rest; taken first */
	char *spare, *text;
	struct scap_ledger_file file;
	uint32_t overflow_ms;
};

static uint64_t flush(struct scap_ledger *ledger, bool last);

struct scap_ledger *scap_ledger_open(const struct scap_options *options, sem_t *flush_wanted,
				     scap_log_fn *log, struct scap_error *error)
{
	struct scap_ledger *ledger = calloc(1, sizeof(*ledger));

	if (!ledger || !(ledger->memory = scap_memory_reserve_small(MEMORY_SIZE))) {
		free(ledger);
		scap_fail(error, "out of memory");
		return NULL;
	}
	ledger->options = options;
	ledger->run_id = scap_clock_ns(CLOCK_REALTIME) / 1000;
	ledger->flush_wanted = flush_wanted;
	ledger->filling.records = ledger->memory;
	ledger->spare = ledger->memory + BUFFER_SIZE;
	ledger->text = ledger->memory + 2 * BUFFER_SIZE;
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
	scap_memory_release(ledger->memory, MEMORY_SIZE);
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

void scap_ledger_follow_debts(struct scap_ledger *ledger, scap_debt_fn *follow, void *context)
{
	ledger->follow_debt = follow;
	ledger->debt_context = context;
}

void scap_ledger_copy_to(struct scap_ledger *ledger, struct scap_outbox *outbox)
{
	ledger->outbox = outbox;
}

static void append(struct scap_ledger *ledger, struct scap_ledger_record *record, const void *end)
{
	struct buffer *buffer = &ledger->filling;

	record->size = (uint32_t)((const char *)end - (const char *)record);
	pthread_mutex_lock(&ledger->lock);
	while (ledger->keep_all && record->size > BUFFER_SIZE - buffer->len) {
		pthread_mutex_unlock(&ledger->lock);
		flush(ledger, false);
		pthread_mutex_lock(&ledger->lock);
	}
	/* Also one that is dropped, so that the gap tells of it if nothing else can. */
	record->number = ++ledger->numbered;
	if (record->size > BUFFER_SIZE - buffer->len) {
		scap_span_add(&ledger->dropped, 1, record->span.start_ns, record->span.end_ns);
		scap_left_out_add_record(&ledger->dropped_debts, record, ledger->options->dry_run);
	} else {
		if (buffer->len < BUFFER_SIZE / 2 && buffer->len + record->size >= BUFFER_SIZE / 2)
			sem_post(ledger->flush_wanted);
		memcpy(buffer->records + buffer->len, record, record->size);
		buffer->len += record->size;
	}
	pthread_mutex_unlock(&ledger->lock);
}

void scap_ledger_add_flow(struct scap_ledger *ledger, const struct scap_span *span,
			  const struct scap_flow_record *flow)
{
	struct scap_ledger_record record = {
		.kind = SCAP_RECORD_FLOW, .type = "flow", .span = *span, .flow = *flow
	};

	if (ledger)
		append(ledger, &record, record.flow.ranges + flow->range_count);
}

void scap_ledger_add_source(struct scap_ledger *ledger, const struct scap_client *client,
			    enum scap_mark mark, uint64_t time_ns)
{
	bool is_offender = mark == SCAP_MARK_OFFENDER;
	struct scap_ledger_record record = {
		.kind = SCAP_RECORD_CLIENT,
		.type = "client",
		.span = { 1, time_ns, time_ns },
		.client = { client->key, is_offender ? client->offence_ns : client->effort.cost_ns,
			    scap_clock_ns(CLOCK_REALTIME), client->offences, is_offender },
	};

	if (ledger)
		append(ledger, &record, &record.client + 1);
}

void scap_ledger_add_span(struct scap_ledger *ledger, const char *type,
			  const struct scap_span *span)
{
	struct scap_ledger_record record = { .kind = SCAP_RECORD_PACKETS,
					     .type = type,
					     .span = *span };

	if (ledger && span->packets)
		append(ledger, &record, &record.span + 1);
}

void scap_ledger_add_outage(struct scap_ledger *ledger, const struct scap_span *span)
{
	struct scap_ledger_record record = { .kind = SCAP_RECORD_TIME,
					     .type = "down",
					     .span = *span };

	if (ledger)
		append(ledger, &record, &record.span + 1);
}

/* While the file is full, the account of what is missing must not itself grow without bound. */
static bool write_overflow(struct scap_ledger *ledger, const struct scap_span *dropped, bool last)
{
	const struct scap_ledger_record record = { .kind = SCAP_RECORD_OVERFLOW,
						   .type = "overflow",
						   .span = *dropped };
	uint32_t now_ms = scap_clock_ms();
	char text[MAX_RECORD];
	struct scap_json json = SCAP_JSON_ON(text);

	if (ledger->file.full && !last && ledger->overflow_ms &&
	    now_ms - ledger->overflow_ms < OVERFLOW_GAP_MS)
		return false;
	ledger->overflow_ms = now_ms;
	scap_ledger_record_write(&json, &record, ledger->options, ledger->run_id);
	return scap_ledger_file_write(&ledger->file, json.text, json.len) == 0;
}

static void note_debt(struct scap_ledger *ledger, const struct scap_ledger_record *record)
{
	struct scap_debt debt = scap_ledger_record_debt(record, ledger->options->dry_run);

	if (!debt.reasons)
		return;
	if (!record->flow.ongoing) {
		ledger->owed_flows++;
		ledger->owed_bytes += debt.bytes;
	}
	if (ledger->follow_debt)
		ledger->follow_debt(ledger->debt_context, record, ledger->run_id);
	scap_outbox_add_record(ledger->outbox, record, ledger->run_id);
}

/* Writes as many records from this offset on as make one piece, and returns the next offset. */
static size_t write_piece(struct scap_ledger *ledger, const struct buffer *buffer, size_t at,
			  struct scap_span *dropped)
{
	struct scap_span records = { 0 };
	size_t len = 0;
	uint64_t missing;

	while (at < buffer->len && len + MAX_RECORD <= TEXT_SIZE) {
		const struct scap_ledger_record *record = (const void *)(buffer->records + at);
		struct scap_json json = { .text = ledger->text + len, .size = MAX_RECORD };

		scap_ledger_record_write(&json, record, ledger->options, ledger->run_id);
		scap_span_add(json.overflowed ? dropped : &records, 1, record->span.start_ns,
			      record->span.end_ns);
		note_debt(ledger, record);
		len += json.overflowed ? 0 : json.len;
		at += record->size;
	}
	missing = scap_ledger_file_make_room(&ledger->file, len) ?
			  scap_ledger_file_write(&ledger->file, ledger->text, len) :
			  records.packets;
	scap_span_add(dropped, missing, records.start_ns, records.end_ns);
	return at;
}

/* Returns how many records have been numbered, all of which it has dealt with. */
static uint64_t flush(struct scap_ledger *ledger, bool last)
{
	struct scap_left_out dropped_debts;
	struct scap_span dropped;
	struct buffer full;
	uint64_t numbered;
	size_t at = 0;

	pthread_mutex_lock(&ledger->write_lock);
	pthread_mutex_lock(&ledger->lock);
	full = ledger->filling;
	dropped = ledger->dropped;
	dropped_debts = ledger->dropped_debts;
	numbered = ledger->numbered;
	ledger->filling = (struct buffer){ .records = ledger->spare };
	ledger->dropped.packets = 0;
	ledger->dropped_debts = (struct scap_left_out){ 0 };
	pthread_mutex_unlock(&ledger->lock);

	scap_outbox_leave_out(ledger->outbox, &dropped_debts);
	ledger->spare = full.records;
	/* Also without records, since that is when a file which has been moved away is opened anew.
	 */
	do
		at = write_piece(ledger, &full, at, &dropped);
	while (at < full.len);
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
	run->owed_flows = ledger->owed_flows;
	run->owed_bytes = ledger->owed_bytes;
	run->community_seed = (uint16_t)ledger->options->community_seed;
	scap_run_log_write(&ledger->runs, run);
}
