/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A stream's working state, and the calls between the stream engine's files. Each file calls only
 * those that are declared before it.
 */
#ifndef SCAP_CORE_STREAM_DETAIL_H
#define SCAP_CORE_STREAM_DETAIL_H

#include "core/cutoff.h"
#include "core/streams.h"

/* A tick of the timer wheel is 2^20 ns, about a millisecond. */
#define SCAP_TICK_BITS 20

/* A stream without a detail has assembled all that it has sent, and has default parameters. */
struct scap_detail {
	struct scap_connection *connection;
	int64_t assembled; /* everything before this is in chunks, or given up */
	struct scap_block chunk;
	struct scap_block packets;
	uint32_t repeated; /* at the start of chunk */
	uint32_t carry_len;
	uint8_t *carry; /* the overlap for the next chunk */
	struct scap_pieces early;
	int64_t acked; /* by the receiver, as far as seen since the detail was made */
	uint64_t waiting_since_ns;
	struct scap_stream_parameters parameters;
	uint64_t bytes_dropped;
	uint32_t packets_dropped;
	uint8_t side;
	bool stays; /* even when idle: it has parameters of its own, or must see ACKs */
	struct scap_detail *older, *newer; /* among those with an unfinished chunk */
	struct scap_detail *older_holder, *newer_holder;
	struct scap_detail *timer_next, **timer_link;
};

/* One packet's payload, and its place. */
struct scap_intake {
	const uint8_t *bytes;
	uint32_t present; /* less than the segment's length if the capture was truncated */
	struct scap_segment segment;
	uint32_t wire_packets;
};

SCAP_INLINE struct scap_detail *scap_detail_find(const struct scap_streams *engine,
						 const struct scap_stream *stream)
{
	return stream->detail ? &engine->details[stream->detail - 1] : NULL;
}

SCAP_INLINE struct scap_stream *scap_detail_stream(const struct scap_detail *detail)
{
	return &detail->connection->stream[detail->side];
}

SCAP_INLINE int64_t scap_stream_limit(const struct scap_stream *stream)
{
	return stream->cutoff < 0 ? SCAP_NO_CUTOFF : stream->cutoff;
}

SCAP_INLINE void scap_stream_fault(struct scap_stream *stream, uint8_t faults)
{
	stream->faults |= faults;
	stream->faults_ever |= faults;
}

/* Whether it has a chunk or a log of packets that has not been delivered. */
SCAP_INLINE bool scap_detail_is_open(const struct scap_detail *detail)
{
	return detail->chunk.size || detail->packets.size;
}

SCAP_INLINE bool scap_detail_is_holder(const struct scap_streams *engine,
				       const struct scap_detail *detail)
{
	return detail->older_holder || engine->oldest_holder == detail;
}

SCAP_INLINE void scap_need_payload(const struct scap_streams *engine,
				   const struct scap_frame *frame)
{
	if (frame->flags & SCAP_FRAME_SCATTERED)
		engine->host->fetch(frame);
}

/* stream_event.c. describe fills the engine's one event, for the caller to complete and emit. */
struct scap_event *scap_connection_describe(struct scap_streams *engine,
					    const struct scap_connection *connection,
					    enum scap_event_type type, int side);

/* loss.c */
bool scap_loss_admits(const struct scap_streams *engine, const struct scap_connection *connection,
		      int side, int64_t offset);
void scap_count_discarded(struct scap_streams *engine, struct scap_stream *stream, uint64_t packets,
			  uint64_t bytes);
void scap_count_dropped(struct scap_streams *engine, struct scap_detail *detail, uint32_t packets,
			uint32_t bytes);

/* stream_timer.c. A deadline is ~0 if there is none. */
uint64_t scap_timer_flush_deadline(const struct scap_streams *engine,
				   const struct scap_detail *detail);
uint64_t scap_timer_idle_deadline(const struct scap_streams *engine,
				  const struct scap_detail *detail);
void scap_timer_arm(struct scap_streams *engine, struct scap_detail *detail);
void scap_timer_cancel(struct scap_streams *engine, struct scap_detail *detail);

/* stream_detail.c. There is a detail to be had for every stream. */
struct scap_detail *scap_detail_get(struct scap_streams *engine, struct scap_connection *connection,
				    int side, int64_t assembled);
void scap_detail_free(struct scap_streams *engine, struct scap_detail *detail);
void scap_detail_note_holder(struct scap_streams *engine, struct scap_detail *detail);
void scap_detail_forget_holder(struct scap_streams *engine, struct scap_detail *detail);

/*
 * chunk.c. append returns how many bytes found room; it moves assembled on by that many.
 * deliver returns false if the host has refused the chunk.
 */
uint32_t scap_chunk_append(struct scap_streams *engine, struct scap_detail *detail,
			   const uint8_t *bytes, uint32_t len);
bool scap_chunk_log(struct scap_streams *engine, struct scap_detail *detail,
		    const struct scap_datagram *datagram, int64_t offset);
bool scap_chunk_deliver(struct scap_streams *engine, struct scap_detail *detail);
void scap_chunk_free(struct scap_streams *engine, const struct scap_event *event);
void scap_chunk_skip_to(struct scap_streams *engine, struct scap_detail *detail, int64_t offset);
void scap_chunk_drop_carry(struct scap_streams *engine, struct scap_detail *detail);

/* reassembly.c */
void scap_reassembly_append(struct scap_streams *engine, struct scap_detail *detail,
			    const uint8_t *bytes, uint32_t len);
void scap_reassemble(struct scap_streams *engine, struct scap_detail *detail,
		     const struct scap_intake *intake, const struct scap_datagram *datagram);
void scap_reassembly_acknowledged(struct scap_streams *engine, struct scap_detail *detail,
				  int64_t acked);
void scap_reassembly_give_up(struct scap_streams *engine, struct scap_detail *detail);

/* stream_flush.c */
void scap_detail_settle(struct scap_streams *engine, struct scap_detail *detail);
void scap_chunks_trim(struct scap_streams *engine);

/* connection.c */
struct scap_connection *scap_connection_open(struct scap_streams *engine,
					     const union scap_flow_key *key, uint32_t hash);
void scap_connection_note_sender(struct scap_streams *engine, struct scap_connection *connection,
				 int side);
void scap_connection_announce(struct scap_streams *engine, struct scap_connection *connection,
			      const struct scap_datagram *first);
void scap_connection_end(struct scap_streams *engine, struct scap_connection *connection,
			 enum scap_stream_phase why);

/* stream_packet.c */
bool scap_checksums_pass(const struct scap_streams *engine, const struct scap_datagram *datagram,
			 bool strict);
bool scap_stream_receive(struct scap_streams *engine, const struct scap_datagram *datagram,
			 uint32_t hash);
bool scap_stream_resume(struct scap_streams *engine, const struct scap_datagram *datagram);

#endif
