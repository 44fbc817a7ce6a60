/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/archive/gaps.h"

#include <inttypes.h>

#include "tools/ctl/text.h"

void gaps_visit(const struct scap_archive_catalog *catalog, uint64_t from_ns, uint64_t until_ns,
		gap_visit_fn *visit, void *context)
{
	uint64_t covered_ns = 0;

	for (size_t i = 0; i < catalog->count; i++) {
		const struct scap_archive_summary *summary = &catalog->list[i].summary;

		if (i && summary->start_ns > covered_ns + 1 && summary->start_ns > from_ns &&
		    covered_ns < until_ns)
			visit(context,
			      &(struct scap_archive_gap){ covered_ns + 1, summary->start_ns - 1, 0,
							  SCAP_MISSED_STOP });
		covered_ns = SCAP_MAX(covered_ns, summary->end_ns);
		for (const struct scap_archive_gap *gap = summary->gaps;
		     gap < summary->gaps + summary->gap_count; gap++)
			if (gap->start_ns <= until_ns && gap->end_ns >= from_ns)
				visit(context, gap);
	}
}

void gaps_visit_with_ageing(const struct scap_archive_catalog *catalog, uint64_t from_ns,
			    uint64_t until_ns, gap_visit_fn *visit, void *context)
{
	gaps_visit(catalog, from_ns, until_ns, visit, context);
	for (size_t i = 0; i < catalog->count; i++) {
		const struct scap_archive_summary *summary = &catalog->list[i].summary;

		if (summary->removed_packets && summary->start_ns <= until_ns &&
		    summary->end_ns >= from_ns)
			visit(context,
			      &(struct scap_archive_gap){ summary->start_ns, summary->end_ns,
							  summary->removed_packets, GAP_AGED });
	}
}

struct scap_span gaps_extent(const struct scap_archive_catalog *catalog)
{
	struct scap_span extent = { .start_ns = UINT64_MAX };

	for (size_t i = 0; i < catalog->count; i++) {
		extent.start_ns = SCAP_MIN(extent.start_ns, catalog->list[i].summary.start_ns);
		extent.end_ns = SCAP_MAX(extent.end_ns, catalog->list[i].summary.end_ns);
	}
	return extent;
}

const char *gap_cause_word(const struct scap_archive_gap *gap)
{
	switch (gap->cause) {
	case SCAP_MISSED_RING:
		return "ring-overflow";
	case SCAP_MISSED_STOP:
		return "not-capturing";
	case GAP_AGED:
		return "aged";
	default:
		return "not-archived";
	}
}

struct scap_error gap_text(const struct scap_archive_gap *gap)
{
	struct scap_error line;

	scap_fail(&line, "%s to %s: %.0" PRIu64 "%s missing: %s", ctl_time_ns(gap->start_ns).text,
		  ctl_time_ns(gap->end_ns).text, gap->packets,
		  gap->packets == 1 ? " packet is" :
		  gap->packets	    ? " packets are" :
				      "packets may be",
		  scap_archive_cause_text((enum scap_archive_cause)gap->cause));
	return line;
}
