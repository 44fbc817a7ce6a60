/* SPDX-License-Identifier: GPL-2.0-only */
/* Starts and stops a capture, and answers for its statistics, wherever its engine runs. */
#include "lib/streams/capture.h"
#include "lib/streams/in_kernel.h"
#include "lib/streams/refusal.h"

/* The caller holds the lock. */
static void read_stats(const scap_t *sc, scap_stats_t *stats)
{
	if (sc->runs_in_kernel)
		scap_in_kernel_read_stats(&sc->device, stats);
	else if (sc->in_process)
		scap_in_process_read_stats(sc->in_process, stats);
	else
		*stats = sc->final_stats;
	stats->bytes_captured = stats->bytes - stats->bytes_discarded - stats->bytes_dropped;
	stats->pkts = stats->pkts_captured + stats->pkts_discarded + stats->pkts_dropped +
		      stats->pkts_ignored + stats->pkts_lost + stats->pkts_held;
}

/* Says where the statistics are to be had from now on, and keeps the last from the old place. */
static void note_engine(scap_t *sc, bool in_kernel, struct scap_in_process *in_process)
{
	scap_stats_t stats;

	pthread_mutex_lock(&sc->stats_lock);
	read_stats(sc, &stats);
	sc->final_stats = stats;
	sc->runs_in_kernel = in_kernel;
	sc->in_process = in_process;
	pthread_mutex_unlock(&sc->stats_lock);
}

int scap_get_stats(scap_t *sc, scap_stats_t *stats)
{
	if (!sc || !stats)
		return scap_refuse("no capture, or nowhere to put its statistics");
	pthread_mutex_lock(&sc->stats_lock);
	read_stats(sc, stats);
	pthread_mutex_unlock(&sc->stats_lock);
	return 0;
}

void scap_stop_capture(scap_t *sc)
{
	if (sc)
		scap_device_stop(&sc->device);
}

const char *scap_backend_name(scap_t *sc)
{
	return sc ? sc->device.backend : "none";
}

static int settle(struct scap_settings *settings)
{
	struct scap_streams_config *config = &settings->engine;

	if (config->parameters.overlap >= config->parameters.chunk_size)
		return scap_refuse("the overlap size must be less than the chunk size");
	if (config->parameters.chunk_size > config->chunk_memory / 4)
		return scap_refuse("the chunk size is too large for the memory size");
	config->wants_creation = settings->handler[SCAP_EVENT_CREATION];
	config->wants_data = settings->handler[SCAP_EVENT_DATA];
	config->wants_packets &= config->wants_data;
	return 0;
}

static bool run_in_kernel(scap_t *sc, struct scap_error *failure)
{
	bool captured;

	note_engine(sc, true, NULL);
	captured = scap_in_kernel_run(&sc->settings, &sc->device, failure);
	note_engine(sc, false, NULL);
	scap_module_close(&sc->device.module);
	return captured;
}

static bool run_in_process(scap_t *sc, struct scap_error *failure)
{
	struct scap_in_process *capture =
		scap_in_process_create(&sc->settings, &sc->device, failure);
	bool captured;

	if (!capture)
		return false;
	note_engine(sc, false, capture);
	captured = scap_in_process_run(capture, failure);
	note_engine(sc, false, NULL);
	scap_in_process_destroy(capture);
	return captured;
}

int scap_start_capture(scap_t *sc)
{
	struct scap_error failure;
	bool captured;

	if (!sc || sc->started)
		return scap_refuse(sc ? "the capture has already been started" : "no capture");
	if (settle(&sc->settings) != 0)
		return -1;
	sc->started = true;
	if (!scap_device_is_module(&sc->device))
		captured = run_in_process(sc, &failure);
	else if (scap_in_kernel_prepare(&sc->settings, &sc->device, &failure))
		captured = run_in_kernel(sc, &failure);
	else
		captured = scap_device_fall_back(&sc->device) && run_in_process(sc, &failure);
	/* Last, because a callback on this thread may have failed at something of its own. */
	return captured ? 0 : scap_refuse("%s", failure.text);
}
