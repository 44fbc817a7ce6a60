/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/archive/remarks.h"

#include <inttypes.h>
#include <string.h>

#include "lib/archive/rank.h"
#include "lib/base/system.h"
#include "tools/archive/gaps.h"

#define MOST_GAPS_SHOWN 5

/* A sound sensor's archive is never further behind. */
#define USUAL_LAG_NS (5 * SCAP_NS_PER_S)

static void remark(struct remarks *remarks, const char *line)
{
	size_t len = strlen(remarks->text);

	ctl_say("%s", line);
	snprintf(remarks->text + len, sizeof(remarks->text) - len, "%s\n", line);
}

static void remark_on_gap(void *context, const struct scap_archive_gap *gap)
{
	struct remarks *remarks = context;

	if (++remarks->gaps <= MOST_GAPS_SHOWN)
		remark(remarks, gap_text(gap).text);
}

static void remark_on_ageing(struct remarks *remarks, const struct view *view)
{
	const struct scap_archive_summary *least = NULL;
	struct scap_archive_gap aged = { .start_ns = UINT64_MAX };
	struct scap_error line;
	uint64_t bytes = 0;

	for (size_t i = 0; i < view->catalog.count; i++) {
		const struct scap_archive_summary *summary = &view->catalog.list[i].summary;

		if (!summary->removed_packets || summary->start_ns > view->request.until_ns ||
		    summary->end_ns < view->request.from_ns)
			continue;
		aged.start_ns = SCAP_MIN(aged.start_ns, summary->start_ns);
		aged.end_ns = SCAP_MAX(aged.end_ns, summary->end_ns);
		aged.packets += summary->removed_packets;
		bytes += summary->removed_bytes;
		remarks->lacks_flows |= summary->removed_flows > 0;
		least = least && least->level <= summary->level ? least : summary;
	}
	if (!least)
		return;
	scap_fail(&line,
		  "%s to %s: ageing has removed %" PRIu64 " packets (%s) of all flows; where it is "
		  "hardest, it keeps %s",
		  ctl_time_ns(aged.start_ns).text, ctl_time_ns(aged.end_ns).text, aged.packets,
		  ctl_size(bytes).text,
		  scap_archive_level_text(least->strategy, least->level).text);
	remark(remarks, line.text);
}

/* Without times the request is for all that there is, which a running sensor has up to now. */
static void remark_on_extent(struct remarks *remarks, const struct view *view)
{
	const struct view_request *request = &view->request;
	uint64_t until_ns = SCAP_MIN(request->until_ns, scap_clock_ns(CLOCK_REALTIME));
	struct scap_span extent = gaps_extent(&view->catalog);
	struct scap_error line;

	if (!view->catalog.count) {
		if (!view->has_damage)
			remark(remarks, request->selection->source ?
						"the archive has nothing of that source" :
						"the archive is empty");
		return;
	}
	if (request->from_ns && request->from_ns + SCAP_NS_PER_S < extent.start_ns) {
		scap_fail(&line, "the archive begins at %s", ctl_time_ns(extent.start_ns).text);
		remark(remarks, line.text);
	}
	if ((request->from_ns || request->until_ns != UINT64_MAX || view->is_written) &&
	    extent.end_ns + USUAL_LAG_NS < until_ns) {
		scap_fail(&line, "the archive ends at %s", ctl_time_ns(extent.end_ns).text);
		remark(remarks, line.text);
	}
}

void remarks_make(struct remarks *remarks, const struct view *view)
{
	const struct view_request *request = &view->request;
	struct scap_error line;

	remark_on_extent(remarks, view);
	remark_on_ageing(remarks, view);
	gaps_visit(&view->catalog, request->from_ns, request->until_ns, remark_on_gap, remarks);
	if (remarks->gaps <= MOST_GAPS_SHOWN)
		return;
	scap_fail(&line, "and %zu later gaps, which \"scapctl archive list\" shows",
		  remarks->gaps - MOST_GAPS_SHOWN);
	remark(remarks, line.text);
}
