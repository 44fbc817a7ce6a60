/* SPDX-License-Identifier: GPL-2.0-only */
/* The stream engine's set-up, its clock, and the first steps of each batch. */
#include "core/stream_detail.h"

/* Long enough for the last ACK and for data that crossed a RST. */
#define LINGER_NS (2 * SCAP_NS_PER_S)

/* A fragmented tunnel can carry a fragment. Deeper than this is not traffic. */
#define MAX_DEFRAGMENTATIONS 3

/* How many packets ahead of the one in hand memory is asked for. */
#define LOOKAHEAD 4

enum { TABLE, DETAILS, WAITING, DEFRAG, DATAGRAM, CHUNK_PAGES, PARTS };

static uint32_t record_count(const struct scap_streams_config *config)
{
	return config->max_connections + config->max_events + 1;
}

static size_t part_at(const struct scap_streams_config *config, int part)
{
	const size_t sizes[PARTS] = {
		[TABLE] =
			scap_flow_table_size(record_count(config), sizeof(struct scap_connection)),
		[DETAILS] = (size_t)2 * config->max_connections * sizeof(struct scap_detail),
		[WAITING] = scap_pool_size(config->waiting_memory),
		[DEFRAG] = scap_defrag_size(),
		[DATAGRAM] = SCAP_DEFRAG_MAX_FRAME,
		[CHUNK_PAGES] = scap_arena_bookkeeping_size(config->chunk_memory),
	};
	size_t at = 0;

	for (int i = 0; i < part; i++)
		at += (sizes[i] + 63) & ~(size_t)63;
	return at;
}

size_t scap_streams_size(const struct scap_streams_config *config)
{
	return part_at(config, PARTS);
}

void scap_streams_init(struct scap_streams *engine, const struct scap_streams_config *config,
		       const struct scap_streams_host *host, void *zeroed, void *chunk_memory)
{
	uint64_t idle_ns = config->parameters.idle_seconds * SCAP_NS_PER_S;
	uint8_t *memory = zeroed;

	__builtin_memset(engine, 0, sizeof(*engine));
	engine->config = *config;
	engine->host = host;
	engine->chunk_memory = chunk_memory;
	engine->details = (struct scap_detail *)(memory + part_at(config, DETAILS));
	engine->datagram_buffer = memory + part_at(config, DATAGRAM);
	scap_flow_table_init(&engine->connections, memory, record_count(config),
			     sizeof(struct scap_connection), idle_ns);
	for (int state = 0; state < SCAP_FLOW_STATES; state++)
		engine->connections.timeout_ns[state] =
			state == SCAP_FLOW_CLOSED ? SCAP_MIN(idle_ns, LINGER_NS) : idle_ns;
	/* Only a file is read without loss. On a link, the host keeps the clock going. */
	engine->connections.clock.has_no_gaps = !config->lossless;
	scap_pool_init(&engine->waiting, memory + part_at(config, WAITING), config->waiting_memory);
	scap_defrag_init(&engine->defrag, memory + part_at(config, DEFRAG), &engine->waiting,
			 &config->secret);
	scap_arena_init(&engine->chunks, memory + part_at(config, CHUNK_PAGES),
			config->chunk_memory);
}

/* Connections tend to end in their order of age, so the next ones are fetched meanwhile. */
static void end_oldest(struct scap_streams *engine, struct scap_flow *flow,
		       enum scap_stream_phase why)
{
	const struct scap_flow_table *table = &engine->connections;

	if (flow->newer) {
		const struct scap_flow *next = scap_flow_table_at(table, flow->newer);

		scap_flow_table_prefetch(table, next->hash);
		scap_flow_table_prefetch_number(table, next->newer);
		engine->host->expect(engine, next->number);
	}
	scap_connection_end(engine, (struct scap_connection *)flow, why);
}

static bool catch_up(struct scap_streams *engine)
{
	struct scap_flow *flow;

	scap_defrag_expire(&engine->defrag, engine->now_ns);
	if (!scap_timers_run(engine))
		return false;
	while ((flow = scap_flow_table_expired(&engine->connections, engine->now_ns))) {
		if (!engine->host->has_room(engine))
			return false;
		end_oldest(engine, flow, SCAP_PHASE_TIMEOUT);
	}
	return true;
}

bool scap_streams_advance(struct scap_streams *engine, uint64_t now_ns)
{
	engine->now_ns = now_ns;
	scap_packet_clock_set(&engine->connections.clock, now_ns);
	if (now_ns >> SCAP_TICK_BITS != engine->tick || engine->behind)
		engine->behind = !catch_up(engine);
	return !engine->behind;
}

bool scap_streams_finish(struct scap_streams *engine)
{
	struct scap_flow *flow;

	scap_defrag_expire(&engine->defrag, ~0ULL);
	while ((flow = scap_flow_table_victim(&engine->connections))) {
		if (!engine->host->has_room(engine))
			return false;
		end_oldest(engine, flow, SCAP_PHASE_STOPPED);
	}
	return true;
}

bool scap_streams_defragment(struct scap_streams *engine, struct scap_datagram *datagram,
			     uint8_t *buffer)
{
	for (int i = 0; datagram->packet.flags & SCAP_PACKET_FRAGMENT; i++) {
		if (i == MAX_DEFRAGMENTATIONS || !(datagram->packet.flags & SCAP_PACKET_HOSTS) ||
		    !scap_checksums_pass(engine, datagram, engine->config.strict)) {
			engine->totals.packets_ignored += datagram->wire_packets;
			return false;
		}
		if (!scap_defrag_add(&engine->defrag, &engine->config.decoder, datagram,
				     engine->host->fragment_policy(engine, &datagram->packet),
				     buffer))
			return false;
	}
	return true;
}

bool scap_streams_take(struct scap_streams *engine, const struct scap_datagram *datagram,
		       uint32_t hash)
{
	if (engine->paused.connection)
		return scap_stream_resume(engine, datagram);
	if (datagram->packet.flags & SCAP_PACKET_FLOW &&
	    engine->host->accepts(engine, &datagram->frame))
		return scap_stream_receive(engine, datagram, hash);
	engine->totals.packets_ignored += datagram->wire_packets;
	return true;
}

/* A table of millions is never in cache, so each packet's misses are started ahead, in stages. */
static void prefetch_chain(const struct scap_streams *engine, int index)
{
	const struct scap_flow_table *table = &engine->connections;
	uint32_t hash = engine->hashes[index], number = *scap_flow_table_bucket(table, hash);

	if (number && scap_flow_table_at(table, number)->hash != hash)
		scap_flow_table_prefetch_number(table, scap_flow_table_at(table, number)->chain);
}

static void prefetch_working_set(const struct scap_streams *engine, int index)
{
	const struct scap_flow_table *table = &engine->connections;
	const struct scap_datagram *datagram = &engine->batch[index];
	uint32_t number = *scap_flow_table_bucket(table, engine->hashes[index]);
	const struct scap_connection *connection = NULL;
	const uint8_t *detail;

	for (int step = 0; number && step < 2 && !connection; step++) {
		const struct scap_flow *flow = scap_flow_table_at(table, number);

		if (flow->hash == engine->hashes[index])
			connection = (const struct scap_connection *)flow;
		else
			number = flow->chain;
	}
	if (!connection) {
		scap_flow_table_prefetch_number(table, number);
		return;
	}
	detail = (const uint8_t *)scap_detail_find(engine,
						   &connection->stream[datagram->packet.side]);
	for (size_t at = 0; detail && at < sizeof(struct scap_detail); at += 64)
		__builtin_prefetch(detail + at);
	if (!connection->stream[datagram->packet.side].exists)
		engine->host->expect(engine, number);
	scap_flow_table_prefetch_neighbours(table, &connection->flow, datagram->frame.time_ns);
}

void scap_streams_receive(struct scap_streams *engine, const struct scap_frame *frames, int count)
{
	for (int i = 0; i < count; i++) {
		struct scap_datagram *datagram = &engine->batch[i];

		datagram->frame = frames[i];
		datagram->wire_packets = 1;
		datagram->conflict = false;
		scap_decode(&engine->config.decoder, frames[i].data, frames[i].captured_len,
			    frames[i].wire_len, &datagram->packet);
		engine->hashes[i] = scap_hash_flow(&engine->config.secret, &datagram->packet.key);
		scap_flow_table_prefetch(&engine->connections, engine->hashes[i]);
	}
	for (int i = 0; i < count; i++)
		scap_flow_table_prefetch_record(&engine->connections, engine->hashes[i]);
	for (int i = 0; i < count; i++)
		prefetch_chain(engine, i);
	for (int i = 0; i < SCAP_MIN(count, LOOKAHEAD); i++)
		prefetch_working_set(engine, i);
	for (int i = 0; i < count; i++) {
		struct scap_datagram *datagram = &engine->batch[i];

		if (i + LOOKAHEAD < count)
			prefetch_working_set(engine, i + LOOKAHEAD);
		datagram->frame.time_ns = scap_flow_table_time(&engine->connections, &frames[i]);
		scap_streams_advance(engine, datagram->frame.time_ns);
		if (datagram->packet.flags & SCAP_PACKET_FRAGMENT) {
			if (!scap_streams_defragment(engine, datagram, engine->datagram_buffer))
				continue;
			engine->hashes[i] =
				scap_hash_flow(&engine->config.secret, &datagram->packet.key);
		}
		scap_streams_take(engine, datagram, engine->hashes[i]);
	}
}
