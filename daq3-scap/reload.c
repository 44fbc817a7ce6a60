/* SPDX-License-Identifier: GPL-2.0-only */
#include "daq3-scap/reload.h"

#include "daq-scap/log.h"
#include "daq3-scap/capture.h"
#include "lib/base/system.h"
#include "lib/snort3/engine.h"

/* Snort numbers its configurations from here. A packet thread shows 0 before its first reload. */
#define FIRST_RELOAD_ID 1

static struct {
	pthread_mutex_t lock;
	unsigned int latest;
	bool is_busy, must_join;
	pthread_t thread;
} reloads = { .lock = PTHREAD_MUTEX_INITIALIZER, .latest = FIRST_RELOAD_ID };

static void pass_on(void)
{
	struct scap_paths found = { 0 }, settings = { 0 };
	struct scap_error error;
	bool ok = scap_snort3_find_rules(&found, &settings, &error);

	if (!ok)
		scap_log(scap_daq_log, SCAP_LOG_WARNING, "triage keeps its list of rule files: %s",
			 error.text);
	scap_daq3_captures_reload_rules(ok ? &found : NULL, ok ? &settings : NULL);
	scap_paths_free(&settings);
	scap_paths_free(&found);
}

static void *catch_up(void *unused)
{
	pthread_mutex_lock(&reloads.lock);
	for (unsigned int followed = 0; followed != reloads.latest;) {
		followed = reloads.latest;
		pthread_mutex_unlock(&reloads.lock);
		pass_on();
		pthread_mutex_lock(&reloads.lock);
	}
	reloads.is_busy = false;
	pthread_mutex_unlock(&reloads.lock);
	return unused;
}

void scap_daq3_reload_finish(void)
{
	if (reloads.must_join)
		pthread_join(reloads.thread, NULL);
	reloads.must_join = false;
}

static void start_thread(void)
{
	struct scap_error error;

	scap_daq3_reload_finish();
	reloads.is_busy = reloads.must_join =
		scap_thread_start(&reloads.thread, "scap-reload", catch_up, NULL, &error);
	if (!reloads.is_busy)
		scap_log(scap_daq_log, SCAP_LOG_WARNING, "triage keeps its rules: %s", error.text);
}

void scap_daq3_reload_note(unsigned int reload_id)
{
	pthread_mutex_lock(&reloads.lock);
	if (reload_id > reloads.latest) {
		reloads.latest = reload_id;
		if (!reloads.is_busy)
			start_thread();
	}
	pthread_mutex_unlock(&reloads.lock);
}
