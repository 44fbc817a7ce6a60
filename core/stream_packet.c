/* SPDX-License-Identifier: GPL-2.0-only */
/* One packet's way to its stream: whether to believe it, and what its payload and flags do. */
#include "core/checksum.h"
#include "core/stream_detail.h"

#define FAST_RESET_WINDOW 65536
#define MAX_FIN_LEAD (1 << 24)

/* A connection is handed to the kernel at every so many discards, until that succeeds. */
#define DISCARDS_PER_OFFLOAD 8

bool scap_checksums_pass(const struct scap_streams *engine, const struct scap_datagram *datagram,
			 bool strict)
{
	const struct scap_frame *frame = &datagram->frame;
	enum scap_checksum worst = strict && !(frame->flags & SCAP_FRAME_CHECKSUM_TRUSTED) ?
					   SCAP_CHECKSUM_UNKNOWN :
					   SCAP_CHECKSUM_UNFINISHED;

	if (!engine->config.verify_checksums ||
	    scap_checksum_is_vouched_for(frame, &datagram->packet))
		return true;
	scap_need_payload(engine, frame);
	return scap_checksum_check_ip(frame->data, frame->captured_len, &datagram->packet) <=
		       worst &&
	       scap_checksum_check(frame->data, frame->captured_len, &datagram->packet) <= worst;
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
	/* Anyone can put a segment behind a hole, so it does not show how far the sender is. */
	if (detail && detail->early.first)
		ahead = offset - SCAP_MAX(detail->assembled, detail->acked);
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
	if (!scap_checksums_pass(engine, datagram,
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
		scap_need_payload(engine, frame);
		scap_reassemble(engine, detail, &intake, datagram);
		if (!has_ports)
			scap_chunk_deliver(engine, detail);
	} else {
		engine->totals.packets_captured += datagram->wire_packets;
		scap_count_discarded(engine, stream, 0, scap_packet_payload_len(packet));
		if (engine->config.wants_packets &&
		    (packet->tcp_flags & SCAP_TCP_CONTROL ||
		     scap_loss_admits(engine, connection, packet->side, 0)))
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
		const struct scap_stream *stream = &connection->stream[segment->side ^ i];
		struct scap_detail *detail = scap_detail_find(engine, stream);

		if (!detail || !(segment->tcp_flags & SCAP_TCP_CONTROL ||
				 (i ? stream->wants_acks : segment->len)))
			continue;
		if (i && segment->tcp_flags & SCAP_TCP_ACK)
			scap_reassembly_acknowledged(engine, detail, segment->acked);
		if (segment->tcp_flags & SCAP_TCP_RST)
			scap_chunk_deliver(engine, detail);
		scap_detail_settle(engine, detail);
	}
}

static bool is_predicted(const struct scap_streams *engine,
			 const struct scap_connection *connection,
			 const struct scap_datagram *datagram)
{
	const struct scap_packet *packet = &datagram->packet;
	const struct scap_flow *flow = &connection->flow;
	const struct scap_half *half = &flow->half[packet->side];
	const struct scap_stream *stream = &connection->stream[packet->side];

	return (packet->tcp_flags & ~SCAP_TCP_PSH) == SCAP_TCP_ACK &&
	       flow->state == SCAP_FLOW_ESTABLISHED &&
	       !((flow->half[0].flags | flow->half[1].flags) &
		 (SCAP_HALF_REOPENING | SCAP_HALF_FIN)) &&
	       half->flags & SCAP_HALF_BASED && packet->seq == scap_half_seq(half, half->next) &&
	       stream->exists && !stream->unsettled && !connection->stream[0].wants_acks &&
	       !connection->stream[1].wants_acks &&
	       half->next + scap_packet_payload_len(packet) < scap_stream_limit(stream) &&
	       !engine->config.wants_packets && datagram->wire_packets == 1 &&
	       packet->end_at <= datagram->frame.captured_len;
}

/* Header prediction: the next segment of a quiet connection, or its ACK, needs few of the steps. */
static bool take_predicted(struct scap_streams *engine, struct scap_connection *connection,
			   const struct scap_datagram *datagram)
{
	const struct scap_packet *packet = &datagram->packet;
	const struct scap_frame *frame = &datagram->frame;
	struct scap_half *half = &connection->flow.half[packet->side];
	uint32_t len = scap_packet_payload_len(packet);
	struct scap_detail *detail = NULL;

	if (!is_predicted(engine, connection, datagram))
		return false;
	if (engine->config.verify_checksums && !scap_checksum_is_vouched_for(frame, packet)) {
		scap_need_payload(engine, frame);
		if (!scap_checksums_plainly_right(frame->data, packet))
			return false;
	}
	if (len) {
		detail = scap_detail_get(engine, connection, packet->side, half->next);
		if (detail->assembled != half->next ||
		    !scap_loss_admits(engine, connection, packet->side, half->next))
			return false;
	}
	half->packets++;
	half->bytes += len;
	half->next += len;
	engine->totals.packets_captured++;
	engine->totals.bytes += len;
	scap_connection_note_sender(engine, connection, packet->side);
	if (detail) {
		bool fits = len < detail->chunk.size - detail->chunk.len;

		engine->scattered = frame->flags & SCAP_FRAME_SCATTERED ? frame : NULL;
		scap_reassembly_append(engine, detail, frame->data + packet->payload_at, len);
		engine->scattered = NULL;
		if (!fits) {
			scap_detail_settle(engine, detail);
			scap_chunks_trim(engine);
		}
	}
	return true;
}

static void take_tracked(struct scap_streams *engine, const struct scap_tracked *tracked,
			 const struct scap_datagram *datagram)
{
	struct scap_connection *connection = tracked->connection;
	struct scap_stream *stream = &connection->stream[tracked->segment.side];

	if (tracked->fault || datagram->conflict)
		scap_stream_fault(stream,
				  tracked->fault | (datagram->conflict ? SCAP_FAULT_OVERLAP : 0));
	if (tracked->fault) {
		scap_count_discarded(engine, stream, datagram->wire_packets,
				     scap_packet_payload_len(&datagram->packet));
		return;
	}
	take_payload(engine, connection, datagram, &tracked->segment, tracked->before);
	take_flags(engine, connection, &tracked->segment);
	scap_chunks_trim(engine);
}

/* Goes on with a stream's first packet, after its creation event. */
bool scap_stream_resume(struct scap_streams *engine, const struct scap_datagram *datagram)
{
	struct scap_tracked tracked = engine->paused;
	struct scap_connection *connection = tracked.connection;

	if (connection->stream[tracked.segment.side].unsettled && tracked.segment.len &&
	    !engine->host->wait_for_settings(engine, connection))
		return false;
	engine->paused.connection = NULL;
	connection->flow.half[tracked.segment.side].next = tracked.after;
	take_tracked(engine, &tracked, datagram);
	return true;
}

bool scap_stream_receive(struct scap_streams *engine, const struct scap_datagram *datagram,
			 uint32_t hash)
{
	const struct scap_packet *packet = &datagram->packet;
	struct scap_flow *flow = scap_flow_table_find(&engine->connections, &packet->key, hash);
	struct scap_connection *connection =
		flow ? (struct scap_connection *)flow :
		       scap_connection_open(engine, &packet->key, hash);
	struct scap_tracked tracked;
	struct scap_half *half;

	if (take_predicted(engine, connection, datagram))
		return true;
	if (packet->tcp_flags & SCAP_TCP_CONTROL && connection->kernel_slot)
		engine->host->recall(engine, connection);
	tracked.fault = find_fault(engine, connection, datagram);
	if (scap_track_reopens(&connection->flow, packet, !tracked.fault))
		connection = reopen(engine, connection);
	/* All before this point can be repeated. */
	if (connection->stream[packet->side].unsettled && scap_packet_payload_len(packet) &&
	    !engine->host->wait_for_settings(engine, connection))
		return false;
	half = &connection->flow.half[packet->side];
	tracked.connection = connection;
	tracked.before = half->next;
	scap_track(&connection->flow, packet, !tracked.fault, &tracked.segment);
	tracked.after = half->next;
	half->packets += datagram->wire_packets - 1;
	engine->totals.bytes += scap_packet_payload_len(packet);
	scap_connection_note_sender(engine, connection, packet->side);
	if (connection->stream[packet->side].exists) {
		take_tracked(engine, &tracked, datagram);
		return true;
	}
	/* Its callback must find nothing assembled, although the first packet is counted. */
	half->next = tracked.before;
	scap_need_payload(engine, &datagram->frame);
	scap_connection_announce(engine, connection, datagram);
	engine->paused = tracked;
	return scap_stream_resume(engine, datagram);
}

void scap_streams_count_offloaded(struct scap_streams *engine, struct scap_connection *connection,
				  int side, uint64_t packets, uint64_t bytes, uint32_t next_seq)
{
	struct scap_half *half = &connection->flow.half[side];
	struct scap_stream *stream = &connection->stream[side];
	struct scap_detail *detail = scap_detail_find(engine, stream);
	bool tcp = connection->flow.key.protocol == SCAP_PROTO_TCP;
	int64_t reached =
		tcp ? scap_half_offset_after(half, bytes, next_seq) : half->next + (int64_t)bytes;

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
	if (detail && !detail->chunk.size) {
		scap_pieces_clear(&detail->early, &engine->waiting);
		detail->assembled = reached;
	}
}
