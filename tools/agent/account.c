/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/agent/account.h"

#include <string.h>

#include "tools/ctl/moment.h"
#include "tools/records/files.h"
#include "tools/records/run_list.h"

#define CAUSE "link-down"

struct search {
	struct traffic *traffic;
	const char *source;
};

static void tell(struct traffic *traffic, uint64_t start_ns, uint64_t end_ns)
{
	if (start_ns < traffic->passed_ns && end_ns >= traffic->from_ns)
		traffic->sink->miss(traffic, SCAP_MAX(start_ns, traffic->from_ns),
				    SCAP_MIN(end_ns, traffic->passed_ns), CAUSE);
}

static void take_record(json_t *record, void *context)
{
	const struct search *search = context;

	if (strcmp(record_text(record, "type"), "down") == 0 &&
	    strcmp(record_text(record, "source"), search->source) == 0)
		tell(search->traffic, moment_ns(record_seconds(record, "start")),
		     moment_ns(record_seconds(record, "end")));
}

static bool has_rejected(const struct runs *runs, const struct traffic *traffic)
{
	for (const struct run *run = runs->list; run < runs->list + runs->count; run++)
		if (record_count(run->line, "rejected") &&
		    moment_ns(record_seconds(run->line, "start")) < traffic->passed_ns &&
		    moment_ns(record_seconds(run->line, "end")) >= traffic->from_ns)
			return true;
	return false;
}

bool account_review(struct traffic *traffic, const json_t *stats)
{
	struct search search = { traffic, record_text(stats, "source") };
	const char *ledger = record_text(stats, "ledger");
	bool is_down = json_is_false(json_object_get(stats, "link_up"));
	bool has_failed = is_down || record_count(stats, "link_errors");
	bool is_filtered = record_count(json_object_get(stats, "filtered_by"), "bpf");
	struct runs runs = { 0 };
	const json_t *run;

	if (*ledger)
		runs_read(&runs, ledger, search.source);
	run = runs.count ? runs.list[runs.count - 1].line : NULL;
	if (!run && has_failed)
		tell(traffic, 0, UINT64_MAX);
	/* An outage gets its record only once it is over, and holds the run's account back so long.
	 */
	if (run && is_down)
		tell(traffic, moment_ns(record_seconds(run, "settled")), UINT64_MAX);
	/* A ledger can be large, and the statistics vouch for the run that goes on. */
	if (run && (has_failed || moment_ns(record_seconds(run, "start")) > traffic->from_ns))
		ledger_read_rotated(ledger,
				    &(struct reading){ .take = take_record, .context = &search });
	is_filtered = is_filtered || (run && has_rejected(&runs, traffic));
	runs_free(&runs);
	return is_filtered;
}
