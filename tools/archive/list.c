/* SPDX-License-Identifier: GPL-2.0-only */
/* scapctl archive list. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "lib/archive/rank.h"
#include "tools/archive/commands.h"
#include "tools/archive/gaps.h"
#include "tools/archive/view.h"

#define MOST_GAPS_SHOWN 20

/* The age at least doubles with each. */
#define MOST_INTERVALS 64

/* Neighbours of about one age. The level is that of the one that keeps least. */
struct interval {
	struct scap_archive_summary sum;
	size_t segments;
};

static struct scap_error keeps(const struct scap_archive_summary *summary)
{
	return scap_archive_level_text(summary->strategy, summary->level);
}

static void add(struct interval *interval, const struct scap_archive_summary *summary)
{
	struct scap_archive_summary *sum = &interval->sum;

	if (!interval->segments++) {
		*sum = *summary;
		return;
	}
	if (scap_archive_depth(summary->strategy, summary->level) <
	    scap_archive_depth(sum->strategy, sum->level)) {
		sum->level = summary->level;
		sum->strategy = summary->strategy;
	}
	sum->start_ns = SCAP_MIN(sum->start_ns, summary->start_ns);
	sum->end_ns = SCAP_MAX(sum->end_ns, summary->end_ns);
	sum->packets += summary->packets;
	sum->bytes += summary->bytes;
	sum->removed_bytes += summary->removed_bytes;
	for (int kind = 0; kind < SCAP_ARCHIVE_MARKS; kind++)
		sum->spared[kind] += summary->spared[kind];
}

static void print_interval(const struct interval *interval, bool is_total)
{
	const struct scap_archive_summary *sum = &interval->sum;
	double captured = (double)sum->bytes + (double)sum->removed_bytes;

	ctl_print("%s  %s  %11" PRIu64 "  %10s  %5.1f%%  %s%s%s", ctl_time_ns(sum->start_ns).text,
		  ctl_time_ns(sum->end_ns).text, sum->packets, ctl_size(sum->bytes).text,
		  captured > 0 ? 100 * (double)sum->bytes / captured : 100,
		  is_total ? "(in all)" : keeps(sum).text,
		  !is_total && sum->spared[SCAP_ARCHIVE_ALERTED] ? "; flows that alerted" : "",
		  !is_total && sum->spared[SCAP_ARCHIVE_OWED] ? "; flows owed a second look" : "");
}

static void print_gap(void *context, const struct scap_archive_gap *gap)
{
	size_t *count = context;

	if (++*count <= MOST_GAPS_SHOWN)
		ctl_print("%s", gap_text(gap).text);
}

/* From the newest, which is all that ageing has not reached. Returns how many there are. */
static size_t divide(const struct scap_archive_catalog *catalog, struct interval *intervals)
{
	uint64_t age = 0, begun_at = 0;
	size_t last = 0;

	for (size_t i = catalog->count; i--;) {
		const struct scap_archive_summary *summary = &catalog->list[i].summary;

		if (intervals[last].segments && last + 1 < MOST_INTERVALS &&
		    (last ? age / 2 >= begun_at : summary->level < SCAP_ARCHIVE_WHOLE)) {
			last++;
			begun_at = age;
		}
		add(&intervals[last], summary);
		age += summary->bytes + summary->removed_bytes;
	}
	return last + 1;
}

static void print_table(const struct view *view)
{
	const struct scap_archive_catalog *catalog = &view->catalog;
	struct interval intervals[MOST_INTERVALS] = { 0 }, total = { 0 };
	size_t count = divide(catalog, intervals), gaps = 0;

	if (!catalog->count) {
		ctl_print("%s holds no packets", view->directory.path);
		return;
	}
	ctl_print("%-20s  %-20s  %11s  %10s  %6s  %s", "from", "until", "packets", "frames", "kept",
		  "the least that is kept");
	for (size_t i = count; i--;) {
		print_interval(&intervals[i], false);
		add(&total, &intervals[i].sum);
	}
	if (count > 1)
		print_interval(&total, true);
	gaps_visit(catalog, 0, UINT64_MAX, print_gap, &gaps);
	if (gaps > MOST_GAPS_SHOWN)
		ctl_print("and %zu later gaps, which --json lists", gaps - MOST_GAPS_SHOWN);
}

static double seconds_of(uint64_t time_ns)
{
	return (double)time_ns / SCAP_NS_PER_S;
}

static void put_segment(const struct scap_archive_segment *segment)
{
	const struct scap_archive_summary *summary = &segment->summary;

	record_put_new(json_pack(
		"{si,ss,ss,so?,sf,sf,sb,sI,sI,sI,sI,sI,sI,sI,ss}", "version", CTL_FORMAT_VERSION,
		"type", "segment", "file", segment->name, "source",
		json_string(summary->origin.source), "start", seconds_of(summary->start_ns), "end",
		seconds_of(summary->end_ns), "open", !summary->size, "packets",
		(json_int_t)summary->packets, "bytes", (json_int_t)summary->bytes, "flows",
		(json_int_t)summary->flows, "removed_packets", (json_int_t)summary->removed_packets,
		"removed_bytes", (json_int_t)summary->removed_bytes, "alerted_bytes",
		(json_int_t)summary->spared[SCAP_ARCHIVE_ALERTED], "owed_bytes",
		(json_int_t)summary->spared[SCAP_ARCHIVE_OWED], "keeps", keeps(summary).text));
}

static void put_gap(void *context, const struct scap_archive_gap *gap)
{
	(void)context;
	record_put_new(json_pack("{si,ss,sf,sf,sI,ss}", "version", CTL_FORMAT_VERSION, "type",
				 "gap", "start", seconds_of(gap->start_ns), "end",
				 seconds_of(gap->end_ns), "packets", (json_int_t)gap->packets,
				 "why",
				 scap_archive_cause_text((enum scap_archive_cause)gap->cause)));
}

int archive_list_command(int argc, char **argv)
{
	static const struct option options[] = { { "json", no_argument, NULL, 'j' }, { 0 } };
	bool json = false, ok;
	struct view view;
	int option;

	while ((option = flags_next(argc, argv, "", options, ctl_say)) != -1) {
		if (option == '?')
			return ctl_misuse();
		json = true;
	}
	if (!flags_check_operands(argc, argv, 1, 1, ARCHIVE_OPERAND, ctl_say))
		return ctl_misuse();
	ok = view_open(&view, argv[optind], &(struct view_request){ 0 });
	for (size_t i = 0; ok && json && i < view.catalog.count; i++)
		put_segment(&view.catalog.list[i]);
	if (ok && json)
		gaps_visit(&view.catalog, 0, UINT64_MAX, put_gap, NULL);
	else if (ok)
		print_table(&view);
	view_close(&view);
	return ctl_finish(ok && !view.has_damage ? EXIT_SUCCESS : EXIT_FAILURE);
}
