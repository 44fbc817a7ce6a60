/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/fleet/loss_counts.h"

#include <string.h>

/* One flow that is out of step can be a coincidence. */
#define LEAST_DISSENTERS 3

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int64_t time_of(const json_t *record, const char *key)
{
	return (int64_t)SCAP_MIN(record_count(record, key), FLOW_LATEST_NS);
}

static const char *known_cause(const char *cause)
{
	static const char *const causes[] = { "ring-overflow", "not-capturing", "link-down",
					      "aged" };

	for (size_t i = 0; i < SCAP_COUNT_OF(causes); i++)
		if (strcmp(cause, causes[i]) == 0)
			return causes[i];
	return "not-archived";
}

/* A gap that does not fit widens the last, which errs towards the unknown. */
static void add_gap(struct loss_watch *watch, const json_t *record)
{
	struct loss_gap gap = { time_of(record, "start_ns"), time_of(record, "end_ns"),
				known_cause(record_text(record, "missing")) };
	struct loss_gap *last = watch->gap_count ? &watch->gaps[watch->gap_count - 1] : NULL;

	if (last && (watch->gap_count == LOSS_MOST_GAPS ||
		     (last->cause == gap.cause && gap.start_ns <= last->end_ns + LOSS_SLACK_NS &&
		      gap.end_ns >= last->start_ns))) {
		last->start_ns = SCAP_MIN(last->start_ns, gap.start_ns);
		last->end_ns = SCAP_MAX(last->end_ns, gap.end_ns);
	} else {
		watch->gaps[watch->gap_count++] = gap;
	}
}

bool loss_counts_add(struct loss_counts *counts, int sensor, const json_t *record)
{
	struct loss_count count = { .sensor = sensor };

	if (json_object_get(record, "missing")) {
		add_gap(&counts->watches[sensor], record);
		return true;
	}
	if (!flow_count_from_record(&count.flow, record) ||
	    ++counts->watches[sensor].count > FLOW_COUNTS_MOST)
		return false;
	if (counts->count == counts->capacity) {
		struct loss_count *list =
			reallocarray(counts->list, 2 * counts->capacity + 1024, sizeof(*list));

		if (!list)
			return false;
		counts->list = list;
		counts->capacity = 2 * counts->capacity + 1024;
	}
	count.start_ns = (int64_t)count.flow.start_ns;
	count.end_ns = (int64_t)count.flow.end_ns;
	counts->list[counts->count++] = count;
	return true;
}

bool loss_counts_end(struct loss_counts *counts, int sensor, const json_t *result)
{
	struct loss_watch *watch = &counts->watches[sensor];

	watch->start_ns = time_of(result, "start_ns");
	watch->end_ns = time_of(result, "end_ns");
	watch->is_filtered = record_flag(result, "filtered");
	return watch->end_ns && watch->start_ns <= watch->end_ns;
}

static int by_flow(const struct loss_count *a, const struct loss_count *b)
{
	return memcmp(&a->flow.key, &b->flow.key, sizeof(a->flow.key));
}

static int by_flow_and_mark(const void *first, const void *second)
{
	const struct loss_count *a = first, *b = second;

	return by_flow(a, b) ?: ORDER(a->flow.mark, b->flow.mark) ?: a->sensor - b->sensor;
}

static int by_mark_and_time(const void *first, const void *second)
{
	const struct loss_count *a = first, *b = second;

	return a->has_twin - b->has_twin		 ?:
		       ORDER(a->flow.mark, b->flow.mark) ?:
							   ORDER(a->start_ns, b->start_ns);
}

static int by_flow_and_time(const void *first, const void *second)
{
	const struct loss_count *a = first, *b = second;

	return by_flow(a, b) ?: ORDER(a->start_ns, b->start_ns);
}

static int by_value(const void *first, const void *second)
{
	return ORDER(*(const int64_t *)first, *(const int64_t *)second);
}

/*
 * Returns how many delays it has written. It takes only twins of equal size for that, since one
 * that has lost its first packet may begin with a retransmission.
 */
static size_t find_twins(struct loss_counts *counts, int64_t *delays)
{
	struct loss_count *list = counts->list;
	size_t found = 0;

	qsort(list, counts->count, sizeof(*list), by_flow_and_mark);
	for (size_t first = 0, end = 0; first < counts->count; first = end) {
		while (end < counts->count && by_flow(&list[first], &list[end]) == 0 &&
		       list[first].flow.mark == list[end].flow.mark)
			end++;
		if (end - first != 2 || list[first].sensor == list[first + 1].sensor)
			continue;
		list[first].has_twin = list[first + 1].has_twin = true;
		if (list[first].flow.packets == list[first + 1].flow.packets)
			delays[found++] = list[first + 1].start_ns - list[first].start_ns;
	}
	return found;
}

/* The packets' own times are what counts. Without a common flow, there are the agents' clocks. */
static void estimate_skew(struct loss_counts *counts, int64_t *delays, size_t count)
{
	size_t dissenters = 0;

	qsort(delays, count, sizeof(*delays), by_value);
	counts->skew_ns = count ? delays[count / 2] :
				  counts->watches[1].start_ns - counts->watches[0].start_ns;
	for (size_t i = 0; i < count; i++)
		dissenters += llabs(delays[i] - counts->skew_ns) > LOSS_SLACK_NS;
	counts->is_unsteady = dissenters >= LEAST_DISSENTERS || 10 * dissenters > count;
}

static void shift_b(struct loss_counts *counts)
{
	struct loss_watch *watch = &counts->watches[1];

	for (struct loss_count *count = counts->list; count < counts->list + counts->count;
	     count++) {
		count->start_ns -= count->sensor * counts->skew_ns;
		count->end_ns -= count->sensor * counts->skew_ns;
	}
	for (size_t i = 0; i < watch->gap_count; i++) {
		watch->gaps[i].start_ns -= counts->skew_ns;
		watch->gaps[i].end_ns -= counts->skew_ns;
	}
	watch->start_ns -= counts->skew_ns;
	watch->end_ns -= counts->skew_ns;
}

/* Looks from each count to the other sensor's nearest in one direction of the list. */
static void find_translations(struct loss_counts *counts, bool backwards)
{
	const struct loss_count *latest[2] = { NULL, NULL };

	for (size_t i = 0; i < counts->count; i++) {
		struct loss_count *count = &counts->list[backwards ? counts->count - 1 - i : i];
		const struct loss_count *other = latest[!count->sensor];

		if (count->has_twin)
			continue;
		count->is_translated |= other && other->flow.mark == count->flow.mark &&
					by_flow(other, count) != 0 &&
					flow_count_is_of_fragments(&other->flow) ==
						flow_count_is_of_fragments(&count->flow) &&
					llabs(other->start_ns - count->start_ns) <= LOSS_SLACK_NS;
		latest[count->sensor] = count;
	}
}

bool loss_counts_align(struct loss_counts *counts)
{
	int64_t *delays = calloc(counts->count / 2 + 1, sizeof(*delays));

	counts->list = counts->list ?: calloc(1, sizeof(*counts->list));
	if (!delays || !counts->list) {
		free(delays);
		return false;
	}
	estimate_skew(counts, delays, find_twins(counts, delays));
	free(delays);
	shift_b(counts);
	qsort(counts->list, counts->count, sizeof(*counts->list), by_mark_and_time);
	find_translations(counts, false);
	find_translations(counts, true);
	qsort(counts->list, counts->count, sizeof(*counts->list), by_flow_and_time);
	return true;
}

void loss_counts_free(struct loss_counts *counts)
{
	free(counts->list);
}
