/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/reinspect/pass.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/system.h"
#include "tools/ctl/moment.h"

struct pass {
	struct job *job;
	const char *archive;
	const char *source; /* of its live runs */
	struct debts debts;
	struct plan plan;
	uint64_t until_ns, start_ns, alerts;
};

static bool is_ours(const struct pass *pass, const struct run *run)
{
	return strcmp(job_archive_of(pass->job, run) ?: "", pass->archive) == 0;
}

/* The live engine must be through with a packet first, or both would raise its alert. */
static uint64_t horizon_of(const struct job *job, const struct run *run)
{
	uint64_t delayed_ns = scap_clock_ns(CLOCK_REALTIME) - job->delay_ms * SCAP_NS_PER_MS;

	if (run->is_over)
		return UINT64_MAX;
	return SCAP_MIN(moment_ns(record_seconds(run->line, "settled")), delayed_ns);
}

static bool take_debts(struct pass *pass)
{
	const struct runs *runs = &pass->job->runs;
	struct view view;
	bool ok = view_open(&view, pass->archive, &(struct view_request){ 0 });

	pass->until_ns = view_end_ns(&view);
	view_close(&view);
	for (const struct run *run = runs->list; run < runs->list + runs->count; run++)
		if (is_ours(pass, run)) {
			pass->until_ns = SCAP_MIN(pass->until_ns, horizon_of(pass->job, run));
			pass->source = record_flag(run->line, "live") ?
					       record_text(run->line, "source") :
					       NULL;
		}
	for (const struct run *run = runs->list; ok && run < runs->list + runs->count; run++)
		if (is_ours(pass, run))
			ok = debts_take(pass->job->looks, run, pass->until_ns, &pass->debts);
	return ok;
}

static bool open_view(struct pass *pass, struct view *view, bool is_survey)
{
	static const struct selection everything;

	return view_open(view, pass->archive,
			 &(struct view_request){ &everything, 0, UINT64_MAX,
						 is_survey ? plan_wants_survey : plan_wants,
						 &pass->plan });
}

static bool survey(struct pass *pass)
{
	struct view view;
	bool ok = open_view(pass, &view, true) && view_read(&view, plan_survey, &pass->plan);

	view_close(&view);
	return ok;
}

static bool inspect(struct pass *pass)
{
	struct replay replay = { .engine = &pass->job->engine, .plan = &pass->plan };
	struct view view;
	bool ok = open_view(pass, &view, false) && view_read(&view, replay_visit, &replay);

	plan_judge(&pass->plan, &view.catalog, &pass->debts);
	view_close(&view);
	return job_conclude(pass->job, &replay, ok, pass->source, &pass->alerts);
}

static void report(const struct pass *pass)
{
	size_t flows = 0, incomplete = 0;

	for (size_t i = 0; i < pass->debts.count; i++) {
		flows += pass->debts.list[i].kind == DEBT_FLOW;
		incomplete +=
			pass->debts.list[i].kind == DEBT_FLOW && !pass->debts.list[i].is_complete;
	}
	ctl_print("%s: inspected %zu flows with %s owed, of which %zu were incomplete%s; %" PRIu64
		  " late alerts",
		  pass->archive, flows, ctl_size(pass->debts.bytes).text, incomplete,
		  flows < pass->debts.count ? ", and times for which the ledger names no flows" :
					      "",
		  pass->alerts);
}

bool pass_run(struct job *job, const char *archive, size_t *paid)
{
	struct pass pass = { .job = job,
			     .archive = archive,
			     .start_ns = scap_clock_ns(CLOCK_REALTIME) };
	bool ok = take_debts(&pass);

	if (ok && pass.debts.count) {
		ok = plan_init(&pass.plan, &pass.debts, pass.until_ns) &&
		     (!pass.plan.all_flows.count || survey(&pass)) && inspect(&pass) &&
		     debts_settle(job->looks, &pass.debts, pass.start_ns, pass.alerts);
		plan_free(&pass.plan);
		if (ok)
			report(&pass);
	}
	*paid = ok ? pass.debts.count : 0;
	free(pass.debts.list);
	return ok;
}
