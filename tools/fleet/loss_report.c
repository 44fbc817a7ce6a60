/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/fleet/loss_report.h"

#include <inttypes.h>
#include <string.h>

#include "tools/broker/subjects.h"
#include "tools/fleet/loss_compare.h"

#define MOST_SHOWN 10

struct report {
	const struct loss_style *style;
	uint64_t flows, packets; /* that were compared */
	uint64_t lossy_flows, lost[2], lost_bytes;
	uint64_t unexplained;			/* what the counts of unknown flows differ by */
	json_t *unknown;			/* flows and packets, by the reason */
	struct loss_flow worst[MOST_SHOWN + 1]; /* from the most lost */
	size_t worst_count;
};

static double seconds_of(int64_t time_ns)
{
	return (double)time_ns / SCAP_NS_PER_S;
}

static void print_flow(const struct loss_style *style, const struct loss_flow *flow)
{
	json_t *name = flow_count_name(flow->name);
	struct scap_error finding;

	if (flow->unknown)
		scap_fail(&finding, "unknown: %s", flow->unknown);
	else
		scap_fail(&finding, "%" PRIu64 " lost", flow->lost);
	ctl_print("%s  %s%s  %" PRIu64 " at %s, %" PRIu64 " at %s; %s",
		  ctl_time(seconds_of(flow->start_ns)).text, record_name_flow(name).text,
		  flow_count_is_of_fragments(flow->name) ? " (fragments)" : "", flow->at[0].packets,
		  style->labels[0], flow->at[1].packets, style->labels[1], finding.text);
	json_decref(name);
}

static void put_flow(const struct loss_flow *flow)
{
	json_t *record = json_pack("{si,ss}", "version", FLEET_VERSION, "type", "flow");

	json_object_update_new(record, flow_count_name(flow->name));
	json_object_update_new(
		record,
		json_pack("{sf,sf,s[II],s[II]}", "start", seconds_of(flow->start_ns), "end",
			  seconds_of(flow->end_ns), "packets", (json_int_t)flow->at[0].packets,
			  (json_int_t)flow->at[1].packets, "bytes", (json_int_t)flow->at[0].bytes,
			  (json_int_t)flow->at[1].bytes));
	json_object_update_new(
		record, flow->unknown ? json_pack("{ss}", "unknown", flow->unknown) :
					json_pack("{sI,sI}", "lost", (json_int_t)flow->lost,
						  "lost_bytes", (json_int_t)flow->lost_bytes));
	record_put_new(record);
}

static void add_unknown(struct report *report, const char *reason, uint64_t packets)
{
	const json_t *sum = json_object_get(report->unknown, reason);

	json_object_set_new(report->unknown, reason,
			    json_pack("{sI,sI}", "flows",
				      (json_int_t)record_count(sum, "flows") + 1, "packets",
				      (json_int_t)(record_count(sum, "packets") + packets)));
}

static void add_lossy(struct report *report, const struct loss_flow *flow)
{
	size_t at = report->worst_count;

	report->lossy_flows++;
	report->lost[flow->lacking] += flow->lost;
	report->lost_bytes += flow->lost_bytes;
	for (; at && report->worst[at - 1].lost < flow->lost; at--)
		report->worst[at] = report->worst[at - 1];
	report->worst[at] = *flow;
	report->worst_count = SCAP_MIN(report->worst_count + 1, MOST_SHOWN);
}

static void take_flow(void *context, const struct loss_flow *flow)
{
	struct report *report = context;
	const struct loss_style *style = report->style;
	uint64_t packets = flow->at[!flow->lacking].packets;

	if (flow->unknown) {
		add_unknown(report, flow->unknown, packets);
		/* One sensor's watch may have ended before an open flow began. */
		if (flow->at[flow->lacking].packets || strcmp(flow->unknown, "open") != 0)
			report->unexplained += packets - flow->at[flow->lacking].packets;
	} else {
		report->flows++;
		report->packets += packets;
	}
	if (flow->lost)
		add_lossy(report, flow);
	if (style->json && (style->lists_all || flow->lost || flow->unknown))
		put_flow(flow);
	else if (style->lists_all)
		print_flow(style, flow);
}

static void put_sum(const struct report *report, const struct loss_counts *counts)
{
	const struct loss_style *style = report->style;
	const struct loss_watch *watches = counts->watches;

	record_put_new(
		json_pack("{si,ss,s[oo],sf,sf,sb,sf,sI,sI,sI,sI,s[II],sI,sO}", "version",
			  FLEET_VERSION, "type", "loss", "sensors", record_string(style->labels[0]),
			  record_string(style->labels[1]), "start",
			  seconds_of(SCAP_MAX(watches[0].start_ns, watches[1].start_ns)), "end",
			  seconds_of(SCAP_MIN(watches[0].end_ns, watches[1].end_ns)), "whole",
			  style->is_whole, "skew", seconds_of(counts->skew_ns), "flows",
			  (json_int_t)report->flows, "packets", (json_int_t)report->packets, "lost",
			  (json_int_t)report->lost[0] + (json_int_t)report->lost[1], "lost_bytes",
			  (json_int_t)report->lost_bytes, "missing_at", (json_int_t)report->lost[0],
			  (json_int_t)report->lost[1], "unexplained",
			  (json_int_t)report->unexplained, "unknown", report->unknown));
}

static void print_sum(const struct report *report, const struct loss_counts *counts)
{
	const struct loss_style *style = report->style;
	uint64_t lost = report->lost[0] + report->lost[1];
	const char *reason;
	json_t *sum;

	for (size_t i = 0; !style->lists_all && i < report->worst_count; i++)
		print_flow(style, &report->worst[i]);
	if (!style->lists_all && report->lossy_flows > report->worst_count)
		ctl_print("and %" PRIu64 " more flows with loss, which --all lists",
			  report->lossy_flows - report->worst_count);
	if (llabs(counts->skew_ns) > LOSS_SLACK_NS)
		ctl_print("The clock of %s is %.1f s %s that of %s, which is allowed for.",
			  style->labels[1], seconds_of(llabs(counts->skew_ns)),
			  counts->skew_ns > 0 ? "ahead of" : "behind", style->labels[0]);
	json_object_foreach (report->unknown, reason, sum)
		ctl_print("Unknown (%s) for %llu of the flows, with %llu of the packets: %s.",
			  reason, record_count(sum, "flows"), record_count(sum, "packets"),
			  loss_explain(reason));
	if (report->unexplained)
		ctl_print("The counts of those flows differ by %" PRIu64
			  " packets, which may or may not be lost.",
			  report->unexplained);
	if (!report->flows) {
		ctl_print("No flow could be compared.");
		return;
	}
	ctl_print("Lost %s%" PRIu64 " of %" PRIu64
		  " packets (%.3f%%) and %s of payload, in %" PRIu64 " of %" PRIu64
		  " flows: %" PRIu64 " on the way to %s, and %" PRIu64 " on the way to %s.",
		  report->unexplained ? "at least " : "", lost, report->packets,
		  100.0 * (double)lost / (double)report->packets, ctl_size(report->lost_bytes).text,
		  report->lossy_flows, report->flows, report->lost[1], style->labels[1],
		  report->lost[0], style->labels[0]);
}

bool loss_report(const struct loss_counts *counts, const struct loss_style *style)
{
	struct report report = { .style = style, .unknown = json_object() };

	loss_compare(counts, take_flow, &report);
	if (style->json)
		put_sum(&report, counts);
	else
		print_sum(&report, counts);
	json_decref(report.unknown);
	return report.flows;
}
