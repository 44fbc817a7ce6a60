/* SPDX-License-Identifier: GPL-2.0-only */
/* Starts and stops a capture, and answers for its statistics, wherever its engine runs. */
#include <sys/eventfd.h>

#include "lib/streams/capture.h"

static bool is_in_kernel(const scap_t *sc)
{
	return sc->module.fd >= 0;
}

static void read_stats(const scap_t *sc, scap_stats_t *stats)
{
	if (is_in_kernel(sc))
		scap_in_kernel_read_stats(sc, stats);
	else
		scap_in_process_read_stats(sc, stats);
	stats->bytes_captured = stats->bytes - stats->bytes_discarded - stats->bytes_dropped;
	stats->pkts = stats->pkts_captured + stats->pkts_discarded + stats->pkts_dropped +
		      stats->pkts_ignored + stats->pkts_lost + stats->pkts_held;
}

void scap_stats_publish(scap_t *sc, bool running)
{
	pthread_mutex_lock(&sc->stats_lock);
	read_stats(sc, &sc->stats);
	sc->running = running;
	pthread_mutex_unlock(&sc->stats_lock);
}

int scap_get_stats(scap_t *sc, scap_stats_t *stats)
{
	if (!sc || !stats)
		return scap_refuse("no capture, or nowhere to put its statistics");
	pthread_mutex_lock(&sc->stats_lock);
	if (sc->running && (is_in_kernel(sc) || pthread_equal(sc->capture_thread, pthread_self())))
		read_stats(sc, stats);
	else
		*stats = sc->stats;
	pthread_mutex_unlock(&sc->stats_lock);
	return 0;
}

void scap_stop_capture(scap_t *sc)
{
	struct scap_source *source;

	if (!sc)
		return;
	sc->stop_asked = true;
	eventfd_write(sc->stop_fd, 1);
	source = sc->source;
	if (source)
		source->ops->interrupt(source);
}

const char *scap_backend_name(scap_t *sc)
{
	const struct scap_source *source = sc ? sc->source : NULL;

	if (!sc)
		return "none";
	return source && sc->device.backend != SCAP_BACKEND_KMOD ? source->backend : "kmod";
}

static int settle_config(scap_t *sc)
{
	struct scap_streams_config *config = &sc->config;

	if (config->parameters.overlap >= config->parameters.chunk_size)
		return scap_refuse("the overlap size must be less than the chunk size");
	if (config->parameters.chunk_size > config->chunk_memory / 4)
		return scap_refuse("the chunk size is too large for the memory size");
	config->wants_creation = sc->handler[SCAP_EVENT_CREATION];
	config->wants_data = sc->handler[SCAP_EVENT_DATA];
	config->wants_packets &= config->wants_data;
	config->priorities = scap_rules_priorities(&sc->rules);
	return 0;
}

int scap_start_capture(scap_t *sc)
{
	struct scap_error failure;
	bool captured;

	if (!sc || sc->started)
		return scap_refuse(sc ? "the capture has already been started" : "no capture");
	if (settle_config(sc) != 0)
		return -1;
	sc->started = true;
	sc->capture_thread = pthread_self();
	if (is_in_kernel(sc) && !scap_in_kernel_prepare(sc) && !scap_device_fall_back(sc))
		return -1;
	scap_device_close_spare(sc);
	/* It may have been asked before there was this source to tell. */
	if (sc->stop_asked)
		scap_stop_capture(sc);
	captured = is_in_kernel(sc) ? scap_in_kernel_run(sc, &failure) :
				      scap_in_process_run(sc, &failure);
	/* Last, because a callback on this thread may have failed at something of its own. */
	return captured ? 0 : scap_refuse("%s", failure.text);
}
