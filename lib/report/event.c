/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/report/event.h"

#include "lib/base/system.h"

#define FORMAT_VERSION 1

bool scap_left_out_add_record(struct scap_left_out *left_out,
			      const struct scap_ledger_record *record, bool dry_run)
{
	struct scap_debt debt = scap_ledger_record_debt(record, dry_run);

	if (!debt.reasons)
		return false;
	scap_span_add(&left_out->records, 1, record->span.start_ns, record->span.end_ns);
	if (!record->flow.ongoing) {
		left_out->flows++;
		left_out->bytes += debt.bytes;
	}
	return true;
}

void scap_left_out_add(struct scap_left_out *sum, const struct scap_left_out *more)
{
	scap_span_add(&sum->records, more->records.packets, more->records.start_ns,
		      more->records.end_ns);
	sum->flows += more->flows;
	sum->bytes += more->bytes;
	sum->others += more->others;
}

/* A SIEM takes this form for a date, as it does EVE's other times. */
static void put_time(struct scap_json *json, const char *key, uint64_t time_ns)
{
	char seconds[SCAP_TIME_TEXT_SIZE], text[SCAP_TIME_TEXT_SIZE + sizeof(".000000+0000")];

	snprintf(text, sizeof(text), "%.19s.%06u+0000", scap_clock_text(seconds, time_ns),
		 (unsigned int)(time_ns % SCAP_NS_PER_S / 1000));
	scap_json_string(json, key, text);
}

static void put_span(struct scap_json *json, const struct scap_span *span)
{
	put_time(json, "start", span->start_ns);
	/* It is rounded up, so that the range still holds its last packet. */
	put_time(json, "end", span->end_ns + 999);
}

static void put_episode(struct scap_json *json, const struct scap_feed_event *event, bool dry_run)
{
	static const char *const steps[] = { [SCAP_STEP_CALM] = "calm",
					     [SCAP_STEP_REORDER] = "reorder",
					     [SCAP_STEP_PAGE] = "page",
					     [SCAP_STEP_TRIAGE] = "triage",
					     [SCAP_STEP_SHED] = "shed" };
	const struct scap_episode_event *episode = &event->episode;

	scap_json_number(json, "episode", episode->number);
	scap_json_number(json, "step", episode->step);
	scap_json_string(json, "step_name", steps[episode->step]);
	if (dry_run)
		scap_json_bool(json, "dry_run", true);
	if (event->type != SCAP_FEED_EPISODE_END) {
		scap_json_string(json, "cause", episode->cause);
		put_time(json, "start", event->span.start_ns);
		return;
	}
	put_span(json, &event->span);
	scap_json_number(json, "packets", episode->packets);
	scap_json_number(json, "shed", episode->shed);
	scap_json_number(json, "lost", episode->lost);
	scap_json_number(json, "paged", episode->paged);
	if (dry_run)
		scap_json_number(json, "would_shed", episode->would_shed);
}

/* It leaves out what the engine has bypassed, and what a dry run has delivered all the same. */
static void put_flow(struct scap_json *json, const struct scap_feed_event *event, bool dry_run)
{
	const struct scap_flow_record *flow = &event->flow;
	struct scap_debt debt = scap_flow_record_debt(flow, dry_run);

	put_span(json, &event->span);
	if (flow->ongoing)
		scap_json_bool(json, "ongoing", true);
	scap_json_number(json, "packets", debt.packets);
	scap_json_number(json, "bytes", debt.bytes);
	scap_json_open(json, "reasons", '[');
	for (enum scap_reason reason = 0; reason < SCAP_REASONS; reason++)
		if (debt.reasons & 1U << reason)
			scap_json_string(json, NULL, scap_reason_name(reason));
	scap_json_close(json, ']');
	scap_flow_record_write_ranges(json, flow, debt.reasons);
	scap_json_number(json, "run", event->run);
	scap_json_number(json, "record", event->record);
}

static void put_left_out(struct scap_json *json, const struct scap_left_out *left_out)
{
	if (left_out->records.packets)
		put_span(json, &left_out->records);
	scap_json_number(json, "flows", left_out->flows);
	scap_json_number(json, "bytes", left_out->bytes);
	scap_json_number(json, "ongoing_flows", left_out->records.packets - left_out->flows);
	scap_json_number(json, "other_events", left_out->others);
}

void scap_feed_event_describe(struct scap_json *json, const char *key,
			      const struct scap_feed_event *event,
			      const struct scap_options *options)
{
	static const char *const types[] = { [SCAP_FEED_EPISODE_START] = "episode_start",
					     [SCAP_FEED_EPISODE_STEP] = "episode_step",
					     [SCAP_FEED_EPISODE_END] = "episode_end",
					     [SCAP_FEED_RING_LOSS] = "ring_loss",
					     [SCAP_FEED_FLOW] = "flow",
					     [SCAP_FEED_LEFT_OUT] = "left_out" };

	scap_json_open(json, key, '{');
	scap_json_number(json, "version", FORMAT_VERSION);
	scap_json_string(json, "type", types[event->type]);
	scap_json_number(json, "number", event->number);
	switch (event->type) {
	case SCAP_FEED_EPISODE_START:
	case SCAP_FEED_EPISODE_STEP:
	case SCAP_FEED_EPISODE_END:
		put_episode(json, event, options->dry_run);
		break;
	case SCAP_FEED_RING_LOSS:
		put_span(json, &event->span);
		scap_json_number(json, "lost", event->span.packets);
		break;
	case SCAP_FEED_FLOW:
		put_flow(json, event, options->dry_run);
		break;
	case SCAP_FEED_LEFT_OUT:
		put_left_out(json, &event->left_out);
		break;
	}
	scap_json_close(json, '}');
}
