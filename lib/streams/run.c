/* SPDX-License-Identifier: GPL-2.0-only */
/* The capture thread: feeds the source to the stream engine, and is that engine's host. */
#include <string.h>

#include "lib/base/system.h"
#include "lib/streams/capture.h"

#define IDLE_WAIT_MS 100
#define TIMER_WAIT_MS 10
#define COLLECT_INTERVAL_MS 100

/* A packet can sit in the ring's open block for this long, so the clock must not pass it. */
#define RING_LATENCY_NS (20 * SCAP_NS_PER_MS)

static void emit(struct scap_streams *engine, const struct scap_event *event)
{
	scap_workers_emit((scap_t *)engine, event);
}

static void expect(const struct scap_streams *engine, uint32_t connection)
{
	const struct scap_client_state *state = &((const scap_t *)engine)->clients[connection];

	__builtin_prefetch(state, 1);
	__builtin_prefetch((const char *)(state + 1) - 1, 1);
}

static bool wait_for_memory(struct scap_streams *engine)
{
	return scap_workers_wait((scap_t *)engine);
}

static void wait_for_settings(struct scap_streams *engine, const struct scap_connection *connection)
{
	scap_workers_wait_for_creation((scap_t *)engine, connection);
}

static bool accepts(struct scap_streams *engine, const struct scap_frame *frame)
{
	const struct scap_expression *filter = ((scap_t *)engine)->rules.filter;

	return !filter || scap_expression_matches(filter, frame);
}

static void configure(struct scap_streams *engine, struct scap_connection *connection,
		      const struct scap_datagram *first)
{
	scap_t *sc = (scap_t *)engine;

	if (!connection->stream[!first->packet.side].exists)
		connection->worker = scap_workers_choose(sc, connection->flow.hash);
	connection->stream[first->packet.side].strict = sc->config.strict;
	scap_rules_configure(&sc->rules, connection, first);
}

static uint8_t fragment_policy(struct scap_streams *engine, const struct scap_packet *packet)
{
	return scap_rules_policy(&((scap_t *)engine)->rules, packet);
}

static void offload(struct scap_streams *engine, struct scap_connection *connection)
{
	scap_kernel_cutoff_add((scap_t *)engine, connection);
}

static void recall(struct scap_streams *engine, struct scap_connection *connection)
{
	scap_kernel_cutoff_remove((scap_t *)engine, connection);
}

static const struct scap_streams_host host = {
	emit,	 expect, wait_for_memory, wait_for_settings, accepts, configure, fragment_policy,
	offload, recall,
};

static void read_stats(const scap_t *sc, scap_stats_t *stats)
{
	const struct scap_streams *engine = &sc->engine;
	const struct scap_streams_totals *totals = &engine->totals;

	*stats = (scap_stats_t){
		.pkts_captured = totals->packets_captured,
		.pkts_discarded = totals->packets_discarded + sc->packets_straggling,
		.pkts_dropped = totals->packets_dropped,
		.pkts_ignored = totals->packets_ignored + engine->defrag.abandoned,
		.pkts_lost = sc->source->overflowed.packets + sc->source->unread.packets,
		.pkts_held = engine->defrag.held,
		.pkts_kernel = sc->packets_kernel + sc->packets_straggling,
		.bytes = totals->bytes,
		.bytes_captured = totals->bytes - totals->bytes_discarded - totals->bytes_dropped,
		.bytes_discarded = totals->bytes_discarded,
		.bytes_dropped = totals->bytes_dropped,
		.streams = totals->streams,
		.connections_active = engine->connections.count,
		.connections_evicted = totals->evicted,
		.connections_steered = sc->steered,
	};
	stats->pkts = stats->pkts_captured + stats->pkts_discarded + stats->pkts_dropped +
		      stats->pkts_ignored + stats->pkts_lost + stats->pkts_held;
}

static void publish_stats(scap_t *sc, bool running)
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
	if (sc->running && pthread_equal(sc->capture_thread, pthread_self()))
		read_stats(sc, stats);
	else
		*stats = sc->stats;
	pthread_mutex_unlock(&sc->stats_lock);
	return 0;
}

void scap_stop_capture(scap_t *sc)
{
	if (sc)
		sc->source->ops->interrupt(sc->source);
}

static int capture(scap_t *sc)
{
	struct scap_source *source = sc->source;
	struct scap_frame frames[SCAP_STREAMS_BATCH];
	uint32_t collected_ms = scap_clock_ms();
	struct scap_error failure;
	int count;

	do {
		publish_stats(sc, true);
		count = source->ops->read(source, frames, SCAP_STREAMS_BATCH,
					  sc->engine.timer_count ? TIMER_WAIT_MS : IDLE_WAIT_MS,
					  &failure);
		scap_workers_exchange(sc);
		if (sc->kernel_entries && scap_clock_ms() - collected_ms >= COLLECT_INTERVAL_MS) {
			collected_ms = scap_clock_ms();
			scap_kernel_cutoff_collect(sc);
		}
		if (count > 0)
			scap_streams_receive(&sc->engine, frames, count);
		else if (count == 0)
			scap_streams_advance(&sc->engine,
					     scap_clock_ns(CLOCK_REALTIME) - RING_LATENCY_NS);
		scap_workers_exchange(sc);
	} while (count >= 0);

	scap_streams_finish(&sc->engine);
	scap_kernel_cutoff_finish(sc);
	publish_stats(sc, true);
	/* Last, because a callback on this thread may have failed at something of its own. */
	return count == SCAP_SOURCE_END ? 0 : scap_refuse("%s", failure.text);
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
	config->max_events = scap_workers_capacity(sc);
	return 0;
}

int scap_start_capture(scap_t *sc)
{
	size_t engine_size, clients_size;
	int result = -1;

	if (!sc || sc->started)
		return scap_refuse(sc ? "the capture has already been started" : "no capture");
	if (settle_config(sc) != 0)
		return -1;
	sc->started = true;
	sc->capture_thread = pthread_self();
	engine_size = scap_streams_size(&sc->config);
	clients_size = ((size_t)sc->config.max_connections + sc->config.max_events + 2) *
		       sizeof(*sc->clients);
	sc->engine_memory = scap_memory_reserve(engine_size);
	sc->chunk_memory = scap_memory_reserve(sc->config.chunk_memory);
	sc->clients = scap_memory_reserve(clients_size);
	if (!sc->engine_memory || !sc->chunk_memory || !sc->clients) {
		scap_fail(
			scap_thread_error(),
			"cannot reserve memory: %m; lower the memory size or SCAP_PARAM_MAX_CONNECTIONS");
	} else {
		scap_streams_init(&sc->engine, &sc->config, &host, sc->engine_memory,
				  sc->chunk_memory);
		if (scap_workers_start(sc) &&
		    sc->source->ops->start(sc->source, scap_thread_error()))
			result = capture(sc);
		scap_workers_stop(sc);
		publish_stats(sc, false);
	}
	scap_memory_release(sc->clients, clients_size);
	scap_memory_release(sc->chunk_memory, sc->config.chunk_memory);
	scap_memory_release(sc->engine_memory, engine_size);
	return result;
}
