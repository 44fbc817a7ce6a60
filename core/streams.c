/* SPDX-License-Identifier: GPL-2.0-only */
/* The stream engine's set-up, its clock, and a packet's way to its stream. */
#include "core/checksum.h"
#include "core/stream_detail.h"

/* Long enough for the last ACK and for data that crossed a RST. */
#define LINGER_NS (2 * SCAP_NS_PER_S)

#define FAST_RESET_WINDOW 65536
#define MAX_FIN_LEAD (1 << 24)

/* A fragmented tunnel can carry a fragment. Deeper than this is not traffic. */
#define MAX_DEFRAGMENTATIONS 3

/* A connection is handed to the kernel at every so many discards, until that succeeds. */
#define DISCARDS_PER_OFFLOAD 8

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
	scap_pool_init(&engine->waiting, memory + part_at(config, WAITING), config->waiting_memory);
	scap_defrag_init(&engine->defrag, memory + part_at(config, DEFRAG), &engine->waiting,
			 &config->secret);
	scap_arena_init(&engine->chunks, memory + part_at(config, CHUNK_PAGES),
			config->chunk_memory);
}

void scap_streams_advance(struct scap_streams *engine, uint64_t now_ns)
{
	struct scap_flow *flow;

	engine->now_ns = now_ns;
	if (now_ns >> SCAP_TICK_BITS == engine->tick)
		return;
	scap_timers_run(engine);
	scap_defrag_expire(&engine->defrag, now_ns);
	while ((flow = scap_flow_table_expired(&engine->connections, now_ns)))
		scap_connection_end(engine, (struct scap_connection *)flow, SCAP_PHASE_TIMEOUT);
}

void scap_streams_finish(struct scap_streams *engine)
{
	struct scap_flow *flow;

	scap_defrag_expire(&engine->defrag, ~0ULL);
	while ((flow = scap_flow_table_victim(&engine->connections)))
		scap_connection_end(engine, (struct scap_connection *)flow, SCAP_PHASE_STOPPED);
}

static bool checksums_pass(const struct scap_streams *engine, const struct scap_datagram *datagram,
			   bool strict)
{
	const struct scap_frame *frame = &datagram->frame;
	enum scap_checksum worst = strict ? SCAP_CHECKSUM_UNKNOWN : SCAP_CHECKSUM_UNFINISHED;

	return !engine->config.verify_checksums ||
	       frame->flags & (SCAP_FRAME_CHECKSUM_VALID | SCAP_FRAME_CHECKSUM_UNFINISHED) ||
	       (scap_checksum_check_ip(frame->data, frame->captured_len, &datagram->packet) <=
			worst &&
		scap_checksum_check(frame->data, frame->captured_len, &datagram->packet) <= worst);
}

static bool reset_fits(const struct scap_streams *engine, const struct scap_connection *connection,
		       const struct scap_packet *packet)
{
	const struct scap_stream *stream = &connection->stream[packet->side];
	const struct scap_half *half = &connection->flow.half[packet->side];
	const struct scap_detail *detail = scap_detail_find(engine, stream);
	int64_t offset = scap_half_offset(half, packet->seq), ahead = offset - half->next;

	if (!(half->flags & SCAP_HALF_BASED) || (detail && offset == detail->assembled))
		return true;
	if (stream->strict)
		return ahead == 0 || (ahead == 1 && half->flags & SCAP_HALF_FIN);
	return ahead >= -FAST_RESET_WINDOW && ahead <= FAST_RESET_WINDOW;
}

/* Why a packet cannot be believed, or 0. */
static uint8_t find_fault(const struct scap_streams *engine,
			  const struct scap_connection *connection,
			  const struct scap_datagram *datagram)
{
	const struct scap_packet *packet = &datagram->packet;
	const struct scap_stream *stream = &connection->stream[packet->side];

	/* What is only counted is not worth reading. */
	if (!(packet->tcp_flags & SCAP_TCP_CONTROL) &&
	    scap_streams_is_cut(engine, connection, packet->side))
		return 0;
	if (!checksums_pass(engine, datagram,
			    stream->exists ? stream->strict : engine->config.strict))
		return SCAP_FAULT_CHECKSUM;
	return packet->tcp_flags & SCAP_TCP_RST && !reset_fits(engine, connection, packet) ?
		       SCAP_FAULT_SEQUENCE :
		       0;
}

static struct scap_connection *reopen(struct scap_streams *engine, struct scap_connection *old)
{
	struct scap_flow previous = old->flow;
	struct scap_connection *connection;

	scap_connection_end(engine, old, SCAP_PHASE_REUSED);
	connection = scap_connection_open(engine, &previous.key, previous.hash);
	connection->flow.half[0] = previous.half[0];
	connection->flow.half[1] = previous.half[1];
	connection->flow.reopen_base = previous.reopen_base;
	scap_track_restart(&connection->flow, engine->now_ns);
	return connection;
}

static void discard(struct scap_streams *engine, struct scap_connection *connection,
		    const struct scap_datagram *datagram)
{
	struct scap_stream *stream = &connection->stream[datagram->packet.side];

	scap_count_discarded(engine, stream, datagram->wire_packets,
			     scap_packet_payload_len(&datagram->packet));
	if (!connection->kernel_slot && stream->packets_discarded % DISCARDS_PER_OFFLOAD == 0)
		engine->host->offload(engine, connection);
}

/* before is how far the side had come without this packet. */
static void take_payload(struct scap_streams *engine, struct scap_connection *connection,
			 const struct scap_datagram *datagram, const struct scap_segment *segment,
			 int64_t before)
{
	const struct scap_packet *packet = &datagram->packet;
	const struct scap_frame *frame = &datagram->frame;
	struct scap_stream *stream = &connection->stream[packet->side];
	struct scap_detail *detail = scap_detail_find(engine, stream);
	bool has_ports = segment->tcp || packet->key.protocol == SCAP_PROTO_UDP;
	uint32_t payload_at = SCAP_MIN(packet->payload_at, frame->captured_len);

	if ((detail ? detail->assembled : before) >= scap_stream_limit(stream) &&
	    !(packet->tcp_flags & SCAP_TCP_SYN && !segment->len)) {
		if (!detail && connection->flow.half[packet->side].next > before)
			stream->faults |= SCAP_FAULT_GAP; /* in case the cutoff is raised */
		discard(engine, connection, datagram);
	} else if (segment->len && !(packet->tcp_flags & SCAP_TCP_RST)) {
		struct scap_intake intake = {
			frame->data + payload_at,
			SCAP_MIN(packet->end_at, frame->captured_len) - payload_at,
			*segment,
			datagram->wire_packets,
		};

		detail = scap_detail_get(engine, connection, packet->side, before);
		scap_reassemble(engine, detail, &intake, datagram);
		if (!has_ports)
			scap_chunk_deliver(engine, detail);
	} else {
		engine->totals.packets_captured += datagram->wire_packets;
		scap_count_discarded(engine, stream, 0, scap_packet_payload_len(packet));
		if (engine->config.wants_packets &&
		    (packet->tcp_flags & SCAP_TCP_CONTROL || scap_loss_admits(engine, stream, 0)))
			scap_chunk_log(engine,
				       scap_detail_get(engine, connection, packet->side, before),
				       datagram, segment->offset);
	}
}

static void take_flags(struct scap_streams *engine, struct scap_connection *connection,
		       const struct scap_segment *segment)
{
	struct scap_half *half = &connection->flow.half[segment->side];
	int64_t end = segment->offset + segment->len;

	/* A FIN tells how much was sent, even if the last of it is missing. */
	if (segment->tcp_flags & SCAP_TCP_FIN && end > half->next &&
	    end - half->next < MAX_FIN_LEAD &&
	    !scap_streams_is_cut(engine, connection, segment->side)) {
		scap_detail_get(engine, connection, segment->side, half->next);
		half->next = end;
	}
	for (int i = 0; i < 2; i++) {
		struct scap_detail *detail =
			scap_detail_find(engine, &connection->stream[segment->side ^ i]);

		if (!detail)
			continue;
		if (i && segment->tcp_flags & SCAP_TCP_ACK)
			scap_reassembly_acknowledged(engine, detail, segment->acked);
		if (segment->tcp_flags & SCAP_TCP_RST)
			scap_chunk_deliver(engine, detail);
		scap_detail_settle(engine, detail);
	}
}

static void receive(struct scap_streams *engine, const struct scap_datagram *datagram,
		    uint32_t hash)
{
	const struct scap_packet *packet = &datagram->packet;
	struct scap_flow *flow = scap_flow_table_find(&engine->connections, &packet->key, hash);
	struct scap_connection *connection =
		flow ? (struct scap_connection *)flow :
		       scap_connection_open(engine, &packet->key, hash);
	struct scap_segment segment;
	struct scap_stream *stream;
	int64_t before;
	uint8_t fault;

	if (packet->tcp_flags & SCAP_TCP_CONTROL && connection->kernel_slot)
		engine->host->recall(engine, connection);
	fault = find_fault(engine, connection, datagram);
	if (scap_track_reopens(&connection->flow, packet, !fault))
		connection = reopen(engine, connection);
	flow = &connection->flow;
	stream = &connection->stream[packet->side];
	if (stream->unsettled && scap_packet_payload_len(packet))
		engine->host->wait_for_settings(engine, connection);
	before = flow->half[packet->side].next;
	scap_track(flow, packet, !fault, &segment);
	flow->half[packet->side].packets += datagram->wire_packets - 1;
	engine->totals.bytes += scap_packet_payload_len(packet);
	scap_connection_note_sender(engine, connection, packet->side);
	if (!stream->exists) {
		/* Its callback must find nothing assembled, although the first packet is counted.
		 */
		int64_t after = flow->half[packet->side].next;

		flow->half[packet->side].next = before;
		scap_connection_announce(engine, connection, datagram);
		if (stream->unsettled && segment.len)
			engine->host->wait_for_settings(engine, connection);
		flow->half[packet->side].next = after;
	}
	if (fault || datagram->conflict)
		scap_stream_fault(stream, fault | (datagram->conflict ? SCAP_FAULT_OVERLAP : 0));
	if (fault) {
		scap_count_discarded(engine, stream, datagram->wire_packets,
				     scap_packet_payload_len(packet));
		return;
	}
	take_payload(engine, connection, datagram, &segment, before);
	take_flags(engine, connection, &segment);
	scap_chunks_trim(engine);
}

/* Returns false if there is no whole datagram yet. */
static bool defragment(struct scap_streams *engine, struct scap_datagram *datagram, uint32_t *hash)
{
	for (int i = 0; datagram->packet.flags & SCAP_PACKET_FRAGMENT; i++) {
		if (i == MAX_DEFRAGMENTATIONS || !(datagram->packet.flags & SCAP_PACKET_HOSTS) ||
		    !checksums_pass(engine, datagram, engine->config.strict)) {
			engine->totals.packets_ignored += datagram->wire_packets;
			return false;
		}
		if (!scap_defrag_add(&engine->defrag, datagram,
				     engine->host->fragment_policy(engine, &datagram->packet),
				     engine->datagram_buffer))
			return false;
	}
	*hash = scap_hash_flow(&engine->config.secret, &datagram->packet.key);
	return true;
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
	for (int i = 0; i < count; i++) {
		struct scap_datagram *datagram = &engine->batch[i];

		scap_streams_advance(engine, frames[i].time_ns);
		if (datagram->packet.flags & SCAP_PACKET_FRAGMENT &&
		    !defragment(engine, datagram, &engine->hashes[i]))
			continue;
		if (datagram->packet.flags & SCAP_PACKET_FLOW &&
		    (!engine->host->accepts || engine->host->accepts(engine, &datagram->frame)))
			receive(engine, datagram, engine->hashes[i]);
		else
			engine->totals.packets_ignored += datagram->wire_packets;
	}
}

void scap_streams_count_offloaded(struct scap_streams *engine, struct scap_connection *connection,
				  int side, uint64_t packets, uint64_t bytes, uint32_t next_seq)
{
	struct scap_half *half = &connection->flow.half[side];
	struct scap_stream *stream = &connection->stream[side];
	struct scap_detail *detail = scap_detail_find(engine, stream);
	bool tcp = connection->flow.key.protocol == SCAP_PROTO_TCP;
	int64_t reached = tcp ? scap_half_offset(half, next_seq) : half->next + (int64_t)bytes;

	half->packets += (uint32_t)packets;
	half->bytes += bytes;
	engine->totals.bytes += bytes;
	/* A side that is not cut has lost only bare ACKs, which had nothing more to give. */
	if (scap_streams_is_cut(engine, connection, side))
		scap_count_discarded(engine, stream, packets, bytes);
	else
		engine->totals.packets_captured += packets;
	if (packets)
		scap_connection_note_sender(engine, connection, side);
	if (!bytes || reached <= half->next)
		return;
	half->next = reached;
	stream->faults |= SCAP_FAULT_GAP;
	if (detail && !detail->chunk.size)
		detail->assembled = reached;
}
