/* SPDX-License-Identifier: GPL-2.0-only */
/* scapctl reinspect. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/quantity.h"
#include "lib/report/run_log.h"
#include "tools/ctl/commands.h"
#include "tools/ledger/search.h"
#include "tools/reinspect/hunt.h"
#include "tools/reinspect/pause.h"
#include "tools/reinspect/second_look.h"

/* By then the live engine has flushed the connections that closed. */
#define DEFAULT_DELAY_MS 120000
#define MOST_DELAY_MS 86400000

#define SPOOL_NAME "scap-spool"

static bool add_path(struct scap_paths *paths, const char *path)
{
	struct scap_error error;

	return scap_paths_add(paths, path, &error) || ctl_say("%s", error.text);
}

static bool take_option(struct job *job, int option)
{
	job->follows |= option == 'F';
	job->is_urgent |= option == 'U';
	if (option == 'A')
		job->archive = optarg;
	if (option == 'o')
		job->output = optarg;
	if (option == 'L' || option == 'P' || option == 'S')
		return add_path(option == 'L' ? &job->live_alerts :
				option == 'P' ? &job->spools :
						&job->stats_files,
				optarg);
	if (option == 'D')
		return (scap_parse_duration(optarg, &job->delay_ms) &&
			job->delay_ms <= MOST_DELAY_MS) ||
		       ctl_say("bad value \"%.80s\" for --delay: expected 0s to 24h", optarg);
	return selection_take(&job->selection, option, optarg);
}

static bool is_hunt(const struct job *job)
{
	return job->selection.has_from || job->selection.has_until;
}

static bool check_mode(const struct job *job)
{
	const struct selection *selection = &job->selection;

	if (is_hunt(job))
		return (!job->follows && !job->live_alerts.count && !job->spools.count) ||
		       ctl_say("a hunt, which --from or --until asks for, takes no --follow, --alerts or --spool");
	if (selection->hosts.count || selection->ports.count || selection->community_id ||
	    selection->has_alert)
		return ctl_say(
			"only a hunt takes a selection; give it a time with --from or --until");
	return !job->output || strcmp(job->output, "-") != 0 ||
	       ctl_say("-o needs a file, from which the next run learns what has been written");
}

static bool find_ledger(struct job *job, const char *given)
{
	char *path = given ? strdup(given) : ledger_search(job->selection.source);
	struct stat status = { 0 };
	bool ok = path && ((realpath(path, job->ledger) && stat(path, &status) == 0) ||
			   ctl_say("cannot open %s: %m", path));

	if (ok && S_ISDIR(status.st_mode))
		ok = ctl_say("%s is a directory; name the ledger, and an archive with --archive",
			     path);
	free(path);
	if (!ok)
		return false;
	runs_read(&job->runs, job->ledger, job->selection.source);
	return job->runs.count ||
	       ctl_say("%s" SCAP_RUN_LOG_SUFFIX " is missing, or has no run%s", job->ledger,
		       job->selection.source ? " of this source" : "");
}

static bool find_archive(struct job *job)
{
	const char *found = NULL;

	for (size_t i = job->runs.count; i--;) {
		const struct run *run = &job->runs.list[i],
				 *last = &job->runs.list[job->runs.count - 1];
		const char *archive = job_archive_of(job, run);

		if (archive && found && strcmp(archive, found) != 0 &&
		    strcmp(record_text(run->line, "source"), record_text(last->line, "source")) !=
			    0)
			return ctl_say(
				"the ledger's captures have an archive each; choose with --source or --archive");
		found = found ?: archive;
	}
	job->archive = found;
	return found ||
	       ctl_say("no run of this ledger had an archive-dir; name one with --archive");
}

/* name may be a whole path. The result lasts until the next call. */
static const char *beside_ledger(const struct job *job, const char *name)
{
	static char path[2 * PATH_MAX];

	snprintf(path, sizeof(path), "%.*s%s",
		 *name == '/' ? 0 : (int)(strrchr(job->ledger, '/') + 1 - job->ledger), job->ledger,
		 name);
	return path;
}

static bool settle_files(struct job *job)
{
	const char *live = job->engine.live_alerts;

	if (!job->live_alerts.count && *live &&
	    !add_path(&job->live_alerts, beside_ledger(job, live)))
		return false;
	if (!job->spools.count && access(beside_ledger(job, SPOOL_NAME), F_OK) == 0 &&
	    !add_path(&job->spools, beside_ledger(job, SPOOL_NAME)))
		return false;
	job->output = job->output ?: beside_ledger(job, job->engine.late_name);
	return true;
}

static int run(struct job *job, const char *ledger, char *const *engine)
{
	bool ok;

	if (!check_mode(job) || !engine_check(engine) || !selection_finish(&job->selection) ||
	    (!(is_hunt(job) && job->archive) && !find_ledger(job, ledger)) ||
	    (is_hunt(job) && !job->archive && !find_archive(job)))
		return CTL_EXIT_USAGE;
	pause_set_up(&job->stats_files, job->is_urgent);
	if (is_hunt(job)) {
		job->output = job->output ?: "-";
		ok = engine_open(&job->engine, engine) && hunt_run(job, job->archive);
	} else {
		ok = engine_open(&job->engine, engine) && settle_files(job) && second_look_run(job);
	}
	engine_close(&job->engine);
	return ctl_finish(ok || (job->follows && pause_is_told_to_end()) ? EXIT_SUCCESS :
									   EXIT_FAILURE);
}

int reinspect_command(int argc, char **argv)
{
	static const struct option options[] = {
		SELECTION_OPTIONS,
		{ "follow", no_argument, NULL, 'F' },
		{ "urgent", no_argument, NULL, 'U' },
		{ "archive", required_argument, NULL, 'A' },
		{ "alerts", required_argument, NULL, 'L' },
		{ "spool", required_argument, NULL, 'P' },
		{ "stats-file", required_argument, NULL, 'S' },
		{ "delay", required_argument, NULL, 'D' },
		{ 0 },
	};
	static struct job job = { .delay_ms = DEFAULT_DELAY_MS };
	int own = 1, option;

	while (own < argc && strcmp(argv[own], "--") != 0)
		own++;
	while ((option = flags_next(own, argv, "o:", options, ctl_say)) != -1) {
		if (option == '?')
			return ctl_misuse();
		if (!take_option(&job, option))
			return CTL_EXIT_USAGE;
	}
	if (!flags_check_operands(own, argv, 0, 1, NULL, ctl_say))
		return ctl_misuse();
	return run(&job, optind < own ? argv[optind] : NULL, argv + SCAP_MIN(own + 1, argc));
}
