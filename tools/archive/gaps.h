/* SPDX-License-Identifier: GPL-2.0-only */
/* The times for which an archive lacks packets that ageing has not removed. */
#ifndef SCAP_TOOLS_ARCHIVE_GAPS_H
#define SCAP_TOOLS_ARCHIVE_GAPS_H

#include "lib/archive/catalog.h"
#include "lib/source/source.h"

typedef void gap_visit_fn(void *context, const struct scap_archive_gap *gap);

/* Visits the gaps that segments record, and those between segments, that touch this time. */
void gaps_visit(const struct scap_archive_catalog *catalog, uint64_t from_ns, uint64_t until_ns,
		gap_visit_fn *visit, void *context);

/* The same, and the whole time of each segment that has aged, with the cause GAP_AGED. */
#define GAP_AGED SCAP_MISSED_CAUSES
void gaps_visit_with_ageing(const struct scap_archive_catalog *catalog, uint64_t from_ns,
			    uint64_t until_ns, gap_visit_fn *visit, void *context);

/* Returns the time from the first segment's start to the last one's end. It is reversed if empty.
 */
struct scap_span gaps_extent(const struct scap_archive_catalog *catalog);

/* As "ring-overflow". */
const char *gap_cause_word(const struct scap_archive_gap *gap);

/* As "2026-01-31T14:00:00Z to 2026-01-31T14:00:05Z: 17 packets are missing: the ring overflowed".
 */
struct scap_error gap_text(const struct scap_archive_gap *gap);

#endif
