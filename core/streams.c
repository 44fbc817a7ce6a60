/* SPDX-License-Identifier: GPL-2.0-only */
/* The stream engine's set-up, its clock, and the first steps of each batch. */
#include "core/stream_detail.h"

/* Long enough for the last ACK and for data that crossed a RST. */
#define LINGER_NS (2 * SCAP_NS_PER_S)

/* A fragmented tunnel can carry a fragment. Deeper than this is not traffic. */
#define MAX_DEFRAGMENTATIONS 3

/* How many packets ahead of the one in hand memory is asked for. */
#define LOOKAHEAD 4

/* A smaller table stays in the cache, where following its links ahead costs more than it saves. */
#define LEAST_COLD_CONNECTIONS 16384

enum { TABLE, DETAILS, WAITING, FRAGMENTS, DEFRAG, DATAGRAM, CHUNK_PAGES, PARTS };

static uint32_t record_count(const struct scap_streams_config *config)
{
	return config->max_connections + config->max_events + 1;
}

/* Datagrams that are already held can grow past the limit. */
static size_t fragment_memory(const struct scap_streams_config *config)
{
	return config->fragment_limit / 2 * 3;
}

static size_t part_at(const struct scap_streams_config *config, int part)
{
	const size_t sizes[PARTS] = {
		[TABLE] =
			scap_flow_table_size(record_count(config), sizeof(struct scap_connection)),
		[DETAILS] = (size_t)2 * config->max_connections * sizeof(struct scap_detail),
		[WAITING] = scap_pool_size(config->waiting_memory),
		[FRAGMENTS] = scap_pool_size(fragment_memory(config)),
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
	scap_pool_init(&engine->fragments, memory + part_at(config, FRAGMENTS),
		       fragment_memory(config));
	/* A flood of fragments must leave room for the streams. */
	scap_defrag_init(&engine->defrag, memory + part_at(config, DEFRAG),
			 fragment_memory(config) ? &engine->fragments : &engine->waiting,
			 config->fragment_limit ?: scap_arena_capacity(&engine->waiting.arena) / 4,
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

static void fire(struct scap_streams *engine, struct scap_detail *detail)
{
	if (scap_timer_idle_deadline(engine, detail) <= engine->now_ns) {
		scap_connection_end(engine, detail->connection, SCAP_PHASE_TIMEOUT);
		return;
	}
	if (scap_timer_flush_deadline(engine, detail) <= engine->now_ns) {
		if (!scap_detail_stream(detail)->strict)
			scap_reassembly_give_up(engine, detail);
		scap_chunk_deliver(engine, detail);
	}
	scap_timer_arm(engine, detail);
	scap_detail_settle(engine, detail);
}

static bool run_timers(struct scap_streams *engine)
{
	uint64_t until = engine->now_ns >> SCAP_TICK_BITS;

	/* A clock that went back runs nothing; one that leapt runs each slot once. */
	if (engine->tick + SCAP_TIMER_SLOTS < until)
		engine->tick = until - SCAP_TIMER_SLOTS;
	while (engine->due || (engine->tick < until && engine->timer_count)) {
		struct scap_detail *detail = engine->due;

		if (!detail) {
			struct scap_detail **slot =
				&engine->timers[++engine->tick % SCAP_TIMER_SLOTS];

			engine->due = *slot;
			*slot = NULL;
			if (engine->due)
				engine->due->timer_link = &engine->due;
		} else if (engine->host->has_room(engine)) {
			scap_timer_cancel(engine, detail);
			fire(engine, detail);
		} else {
			return false;
		}
	}
	engine->tick = until;
	return true;
}

static bool catch_up(struct scap_streams *engine)
{
	struct scap_flow *flow;

	scap_defrag_expire(&engine->defrag, engine->now_ns);
	if (!run_timers(engine))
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

bool scap_streams_add_fragment(struct scap_streams *engine, struct scap_datagram *datagram,
			       unsigned int depth, uint8_t *buffer)
{
	if (depth >= MAX_DEFRAGMENTATIONS || !(datagram->packet.flags & SCAP_PACKET_HOSTS) ||
	    !scap_checksums_pass(engine, datagram, engine->config.strict)) {
		engine->defrag.abandoned += datagram->wire_packets;
		return false;
	}
	return scap_defrag_add(&engine->defrag, &engine->config.decoder, datagram,
			       engine->host->fragment_policy(engine, &datagram->packet), buffer);
}

bool scap_streams_defragment(struct scap_streams *engine, struct scap_datagram *datagram,
			     uint8_t *buffer)
{
	for (unsigned int depth = 0; datagram->packet.flags & SCAP_PACKET_FRAGMENT; depth++)
		if (!scap_streams_add_fragment(engine, datagram, depth, buffer))
			return false;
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

/* Not keyed, so that a flow has the same share in every run. What has no flow goes to the first. */
static bool is_in_share(const struct scap_share *share, const struct scap_packet *packet)
{
	const uint64_t odd = 0x9e3779b97f4a7c15ULL;
	const uint64_t *word = packet->key.word;
	uint64_t mixed;

	if (share->count <= 1 || !(packet->flags & SCAP_PACKET_FLOW))
		return share->index == 0;
	mixed = (word[0] + word[1] + word[4]) * odd + word[2] + word[3];
	mixed = (mixed ^ mixed >> 32) * odd;
	return ((mixed >> 32) * share->count) >> 32 == share->index;
}

int scap_streams_decode(struct scap_streams *engine, const struct scap_frame *frames, int count)
{
	int taken = 0;

	for (int i = 0; i < count; i++) {
		struct scap_datagram *datagram = &engine->batch[taken];

		scap_decode(&engine->config.decoder, frames[i].data, frames[i].captured_len,
			    frames[i].wire_len, &datagram->packet);
		engine->places[taken] = (uint8_t)i;
		taken += datagram->packet.flags & SCAP_PACKET_FRAGMENT ||
			 is_in_share(&engine->config.share, &datagram->packet);
	}
	for (int i = 0; i < taken; i++) {
		struct scap_datagram *datagram = &engine->batch[i];

		datagram->frame = frames[engine->places[i]];
		datagram->wire_packets = 1;
		datagram->conflict = false;
		engine->hashes[i] = scap_hash_flow(&engine->config.secret, &datagram->packet.key);
		scap_flow_table_prefetch(&engine->connections, engine->hashes[i]);
	}
	return taken;
}

static void take_from_batch(struct scap_streams *engine, int index)
{
	struct scap_datagram *datagram = &engine->batch[index];
	uint32_t hash = engine->hashes[index];

	datagram->frame.time_ns = engine->now_ns;
	if (datagram->packet.flags & SCAP_PACKET_FRAGMENT) {
		if (!scap_streams_defragment(engine, datagram, engine->datagram_buffer) ||
		    !is_in_share(&engine->config.share, &datagram->packet))
			return;
		hash = scap_hash_flow(&engine->config.secret, &datagram->packet.key);
	}
	scap_streams_take(engine, datagram, hash);
}

/* Cold bytes are asked for in equal steps, one for each frame, so that misses overlap the work. */
struct read_ahead {
	const uint8_t *next;
	size_t step;
};

static struct read_ahead plan_read_ahead(const struct scap_streams *engine,
					 const struct scap_frame *frames, int count)
{
	uint32_t span;

	if (!engine->config.read_ahead || !count)
		return (struct read_ahead){ 0 };
	span = (uint32_t)(frames[count - 1].data - frames->data) + frames[count - 1].captured_len;
	return (struct read_ahead){ frames->data + engine->config.read_ahead,
				    (span / (uint32_t)count + 128) & ~127U };
}

static void read_on(struct read_ahead *ahead)
{
	for (size_t at = 0; at < ahead->step; at += 128, ahead->next += 128) {
		__builtin_prefetch(ahead->next, 0, 2);
		__builtin_prefetch(ahead->next + 64, 0, 2);
	}
}

void scap_streams_receive_decoded(struct scap_streams *engine, const struct scap_frame *frames,
				  int count, int taken)
{
	struct read_ahead ahead = plan_read_ahead(engine, frames, count);
	int next = 0;
	int cold = engine->connections.count < LEAST_COLD_CONNECTIONS ? 0 : taken;

	for (int i = 0; i < cold; i++)
		scap_flow_table_prefetch_record(&engine->connections, engine->hashes[i]);
	for (int i = 0; i < cold; i++)
		prefetch_chain(engine, i);
	for (int i = 0; i < SCAP_MIN(cold, LOOKAHEAD); i++)
		prefetch_working_set(engine, i);
	for (int i = 0; i < count; i++) {
		read_on(&ahead);
		/* Other shares' frames move the clock too, so that timeouts pass as with one
		 * engine. */
		scap_streams_advance(engine,
				     scap_flow_table_time(&engine->connections, &frames[i]));
		if (next == taken || engine->places[next] != i)
			continue;
		if (next + LOOKAHEAD < cold)
			prefetch_working_set(engine, next + LOOKAHEAD);
		take_from_batch(engine, next++);
	}
}

void scap_streams_receive(struct scap_streams *engine, const struct scap_frame *frames, int count)
{
	scap_streams_receive_decoded(engine, frames, count,
				     scap_streams_decode(engine, frames, count));
}
