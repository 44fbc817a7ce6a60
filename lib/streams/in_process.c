/* SPDX-License-Identifier: GPL-2.0-only */
/* The capture thread: feeds the source to the stream engine, and is that engine's host. */
#include <unistd.h>

#include "lib/base/system.h"
#include "lib/streams/capture.h"

#define DEFAULT_MAX_CONNECTIONS (1U << 24)
#define IDLE_WAIT_MS 100
#define TIMER_WAIT_MS 10
#define COLLECT_INTERVAL_MS 100

/* A packet can sit in the ring's open block for this long, so the clock must not pass it. */
#define RING_LATENCY_NS (20 * SCAP_NS_PER_MS)

static bool emit(struct scap_streams *engine, const struct scap_event *event)
{
	scap_rings_emit((scap_t *)engine, event);
	return true;
}

/* emit waits for room. */
static bool has_room(struct scap_streams *engine)
{
	(void)engine;
	return true;
}

static void expect(const struct scap_streams *engine, uint32_t connection)
{
	const struct scap_client_state *state = &((const scap_t *)engine)->clients[connection];

	__builtin_prefetch(state, 1);
	__builtin_prefetch((const char *)(state + 1) - 1, 1);
}

static bool wait_for_memory(struct scap_streams *engine)
{
	return scap_rings_wait((scap_t *)engine);
}

static bool wait_for_settings(struct scap_streams *engine, const struct scap_connection *connection)
{
	scap_rings_wait_for_creation((scap_t *)engine, connection);
	return true;
}

static bool accepts(struct scap_streams *engine, const struct scap_frame *frame)
{
	return scap_filter_matches(&((scap_t *)engine)->rules.filter, frame);
}

static void configure(struct scap_streams *engine, struct scap_connection *connection,
		      const struct scap_datagram *first)
{
	scap_t *sc = (scap_t *)engine;

	if (!connection->stream[!first->packet.side].exists)
		connection->worker = scap_rings_choose(sc, connection->flow.hash);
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
	.emit = emit,
	.has_room = has_room,
	.expect = expect,
	.wait_for_memory = wait_for_memory,
	.wait_for_settings = wait_for_settings,
	.accepts = accepts,
	.configure = configure,
	.fragment_policy = fragment_policy,
	.offload = offload,
	.recall = recall,
};

void scap_in_process_read_stats(const scap_t *sc, scap_stats_t *stats)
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
		.bytes_discarded = totals->bytes_discarded,
		.bytes_dropped = totals->bytes_dropped,
		.streams = totals->streams,
		.connections_active = engine->connections.count,
		.connections_evicted = totals->evicted,
		.connections_steered = sc->steered,
	};
}

static bool capture(scap_t *sc, struct scap_error *failure)
{
	struct scap_source *source = sc->source;
	struct scap_frame frames[SCAP_STREAMS_BATCH];
	uint32_t collected_ms = scap_clock_ms();
	int count;

	do {
		scap_stats_publish(sc, true);
		count = source->ops->read(source, frames, SCAP_STREAMS_BATCH,
					  sc->engine.timer_count ? TIMER_WAIT_MS : IDLE_WAIT_MS,
					  failure);
		scap_rings_exchange(sc);
		if (sc->kernel_entries && scap_clock_ms() - collected_ms >= COLLECT_INTERVAL_MS) {
			collected_ms = scap_clock_ms();
			scap_kernel_cutoff_collect(sc);
		}
		if (count > 0)
			scap_streams_receive(&sc->engine, frames, count);
		else if (count == 0)
			scap_streams_advance(&sc->engine,
					     scap_clock_ns(CLOCK_REALTIME) - RING_LATENCY_NS);
		scap_rings_exchange(sc);
	} while (count >= 0);

	scap_streams_finish(&sc->engine);
	scap_kernel_cutoff_finish(sc);
	scap_stats_publish(sc, true);
	return count == SCAP_SOURCE_END;
}

bool scap_in_process_run(scap_t *sc, struct scap_error *failure)
{
	uint64_t ram = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
	struct scap_streams_config *config = &sc->config;
	bool captured = false;
	size_t engine_size;
	void *engine_memory;

	if (!config->max_connections)
		config->max_connections =
			(uint32_t)SCAP_MIN(ram / 4 / 256, DEFAULT_MAX_CONNECTIONS);
	config->max_events = scap_rings_capacity(sc);
	engine_size = scap_streams_size(config);
	engine_memory = scap_memory_reserve(engine_size);
	sc->chunk_memory = scap_memory_reserve(config->chunk_memory);
	if (!engine_memory || !sc->chunk_memory) {
		scap_fail(failure, SCAP_CANNOT_RESERVE);
	} else {
		scap_streams_init(&sc->engine, config, &host, engine_memory, sc->chunk_memory);
		captured = scap_rings_start(sc, failure) &&
			   sc->source->ops->start(sc->source, failure) && capture(sc, failure);
		scap_rings_stop(sc);
		scap_stats_publish(sc, false);
	}
	scap_memory_release(sc->chunk_memory, config->chunk_memory);
	scap_memory_release(engine_memory, engine_size);
	return captured;
}
