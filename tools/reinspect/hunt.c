/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/reinspect/hunt.h"

#include <inttypes.h>

#include "tools/archive/remarks.h"

bool hunt_run(struct job *job, const char *archive)
{
	const struct late_log log = { .path = job->output, .mark = "hunt" };
	struct view_request request = view_request_for(&job->selection);
	struct replay replay = { .engine = &job->engine };
	static struct remarks remarks;
	uint64_t alerts = 0;
	struct view view;
	bool ok = view_open(&view, archive, &request);

	if (ok)
		remarks_make(&remarks, &view);
	ok = replay_finish(&replay, ok && view_read(&view, replay_visit, &replay)) &&
	     (!replay.packets || late_write(&log, job->engine.alerts, &alerts));
	view_close(&view);
	if (ok && replay.packets)
		ctl_say("hunted through %" PRIu64 " packets; %" PRIu64 " alerts", replay.packets,
			alerts);
	else if (ok)
		ctl_say("no packet in the archive matches");
	return ok && replay.packets && !view.has_damage;
}
