/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/app/app.h"

#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "tools/app/budget.h"
#include "tools/app/options.h"
#include "tools/app/output.h"
#include "tools/app/record.h"

#define EXIT_USAGE 2
#define LIVE_FLUSH_MS 1000

static const struct app *running;
static scap_t *capture;
static atomic_uint_least64_t streams_with_gaps, streams_with_bad_checksums, streams_truncated;

void app_discard(stream_t *sd)
{
	if (sd)
		scap_discard_stream(capture, sd);
}

static void on_termination(stream_t *sd)
{
	if (sd->error & SCAP_ERROR_GAP)
		streams_with_gaps++;
	if (sd->error & SCAP_ERROR_CHECKSUM)
		streams_with_bad_checksums++;
	if (sd->error & SCAP_ERROR_TRUNCATED)
		streams_truncated++;
	if (running->on_stream_end)
		running->on_stream_end(sd);
	if (!running->on_connection_end)
		return;
	/* The client's stream ends first. */
	if (sd->hdr.direction == SCAP_TO_CLIENT)
		running->on_connection_end(sd->opposite, sd);
	else if (!sd->opposite)
		running->on_connection_end(sd, NULL);
}

static void on_stop_signal(int number)
{
	(void)number;
	/* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): documented as safe here */
	scap_stop_capture(capture);
}

/* A repeated signal kills, for when the output's reader has stopped reading. */
static void set_stop_handler(void (*handler)(int))
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = SA_RESTART | SA_RESETHAND };

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
}

static bool configure(const struct app_options *options)
{
	int mode = options->strict ? SCAP_TCP_STRICT : SCAP_TCP_FAST;

	capture = scap_create(options->source, options->memory, mode, running->needs_times);
	if (!capture || (options->filter && scap_set_filter(capture, options->filter)) ||
	    scap_set_cutoff(capture, options->cutoff) ||
	    scap_set_worker_threads(capture, options->workers) ||
	    scap_set_parameter(capture, SCAP_PARAM_INACTIVITY_TIMEOUT, options->timeout_s) ||
	    scap_set_parameter(capture, SCAP_PARAM_FLUSH_TIMEOUT, options->flush_ms) ||
	    scap_set_parameter(capture, SCAP_PARAM_CHECKSUMS, options->checksums) ||
	    (running->chunk_size &&
	     scap_set_parameter(capture, SCAP_PARAM_CHUNK_SIZE, running->chunk_size)) ||
	    (running->on_data && scap_dispatch_data(capture, running->on_data)) ||
	    scap_dispatch_termination(capture, on_termination))
		return app_say("%s", scap_geterr(capture));
	return true;
}

static void warn(uint64_t count, const char *what)
{
	if (count)
		app_say("warning: %s: %" PRIu64, what, count);
}

static void summarize(void)
{
	scap_stats_t stats;

	if (scap_get_stats(capture, &stats))
		return;
	app_say("%" PRIu64 " records from %" PRIu64 " streams and %" PRIu64 " packets (%" PRIu64
		" ignored, %" PRIu64 " dropped, %" PRIu64 " lost)",
		output_line_count(), stats.streams, stats.pkts, stats.pkts_ignored,
		stats.pkts_dropped, stats.pkts_lost);
	warn(stats.pkts_dropped + stats.pkts_lost,
	     "packets missed under overload (see --memory and --workers)");
	warn(stats.connections_evicted, "connections pushed out of a full table");
	warn(streams_with_gaps, "streams with missing bytes");
	warn(streams_truncated, "streams with packets captured only in part");
	warn(streams_with_bad_checksums, "streams with wrong checksums (see --no-checksums)");
	warn(budget_refusals(), "times that data was skipped for lack of --state-memory");
	if (running->summarize)
		running->summarize();
}

/* A pipe, as from tcpdump -w -, has a reader who waits for records just as an interface has. */
static bool is_live(const struct app_options *options)
{
	const char *path = options_source_path(options);
	struct stat status;

	if (!path)
		return true;
	return stat(strcmp(path, "-") ? path : "/dev/stdin", &status) == 0 &&
	       !S_ISREG(status.st_mode);
}

static bool run(struct app_options *options)
{
	bool captured, written;

	if (options->flush_ms < 0)
		options->flush_ms = options_source_path(options) ? 0 : LIVE_FLUSH_MS;
	budget_set_limit(options->state_memory);
	record_set_source(options->source);
	/* The output comes last, so that a mistake elsewhere leaves an older file intact. */
	if ((running->prepare && !running->prepare(options)) || !configure(options) ||
	    !output_open(options, capture, is_live(options)))
		return false;
	signal(SIGPIPE, SIG_IGN);
	set_stop_handler(on_stop_signal);
	if (!options_source_path(options))
		app_say("capturing on %s", options->source);
	captured = scap_start_capture(capture) == 0 || app_say("%s", scap_geterr(capture));
	written = output_close();
	if (!options_source_path(options))
		app_say("back end: %s", scap_backend_name(capture));
	summarize();
	set_stop_handler(SIG_IGN);
	return captured && written;
}

int app_main(const struct app *app, int argc, char **argv)
{
	struct app_options options;
	enum options_result parsed;
	bool ok;

	running = app;
	app_say_as(app->name);
	parsed = options_parse(app, argc, argv, &options);
	if (parsed == OPTIONS_BAD)
		return EXIT_USAGE;
	if (parsed == OPTIONS_ANSWERED)
		return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
	ok = run(&options);
	scap_close(capture);
	if (app->release)
		app->release();
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
