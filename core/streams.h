/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The stream engine: frames in, events out. The caller locks, and hands in memory and time.
 * From inside its callbacks, the host may call scap_streams_release() and nothing else.
 */
#ifndef SCAP_CORE_STREAMS_H
#define SCAP_CORE_STREAMS_H

#include "core/decode.h"
#include "core/defrag.h"
#include "core/stream_event.h"
#include "core/track.h"

#define SCAP_STREAMS_BATCH 32
#define SCAP_TIMER_SLOTS 4096

/* What every direction needs. The rest is in a detail, which most idle ones lack. */
struct scap_stream {
	uint64_t bytes_discarded;
	uint32_t packets_discarded;
	int32_t cutoff;	 /* negative for none */
	uint32_t detail; /* its number, or 0 */
	uint8_t faults;	 /* since the last chunk */
	uint8_t faults_ever;
	uint8_t priority : 4;
	uint8_t policy : 3;
	uint8_t strict : 1;
	uint8_t exists : 1;
	uint8_t unsettled : 1; /* its creation event has not come back yet */
	uint8_t sent_last : 1;
	uint8_t came_second : 1;
	uint8_t wants_acks : 1; /* it has a hole; otherwise an ACK need not look at its detail */
};

struct scap_connection {
	struct scap_flow flow;
	struct scap_stream stream[2];
	uint64_t quieter_last_ns;      /* of the side that did not send last */
	uint64_t second_first_us : 40; /* after flow.first_ns; it lasts twelve days */
	uint64_t worker : 8;
	uint64_t kernel_slot : 16; /* the host's */
};

struct scap_stream_parameters {
	uint32_t chunk_size;
	uint32_t overlap;
	uint32_t flush_ms;     /* 0 for none */
	uint32_t idle_seconds; /* in a detail, 0 for the default */
};

/*
 * Several engines can be given the same frames, and each take only its share of the flows. They all
 * reassemble every IP fragment, since only a whole datagram shows its flow.
 */
struct scap_share {
	uint32_t index;
	uint32_t count; /* 0 or 1 for all flows */
};

struct scap_streams_config {
	struct scap_decoder decoder;
	struct scap_hash_secret secret;
	struct scap_stream_parameters parameters;
	struct scap_share share;
	size_t chunk_memory, waiting_memory;
	/*
	 * Of a pool for IP fragments alone; with 0 they use the waiting memory. Engines that have
	 * shares need one, since they must complete and abandon the same datagrams.
	 */
	size_t fragment_limit;
	uint32_t read_ahead; /* how far to prefetch, if each batch is one run of cold memory */
	uint32_t max_connections;
	uint32_t max_events;	 /* that the host holds at once */
	uint32_t base_threshold; /* in thousandths of memory */
	int64_t overload_cutoff;
	/* A bit for each that is known to be in use. The engines of a capture share the word. */
	uint32_t *priorities;
	bool lossless; /* wait for memory instead of dropping */
	bool verify_checksums;
	bool strict; /* for a packet that has no stream yet */
	bool wants_creation, wants_data, wants_packets;
};

struct scap_streams;

struct scap_streams_host {
	/* It may refuse a data event, whose bytes then count as dropped. */
	bool (*emit)(struct scap_streams *engine, const struct scap_event *event);

	/* Asked before each timer, expiry and trim. A host that cannot wait in emit says no
	 * instead. */
	bool (*has_room)(struct scap_streams *engine);

	/* How close the events for this worker are to having no room, in thousandths. */
	uint32_t (*pressure)(const struct scap_streams *engine, uint8_t worker);

	/* A hint that an event for this connection is likely to follow. */
	void (*expect)(const struct scap_streams *engine, uint32_t connection);

	/* Returns true once an event has been released, or false if none will be. May be NULL. */
	bool (*wait_for_memory)(struct scap_streams *engine);

	/*
	 * A stream has data before its creation event is back. The host may wait for that
	 * here, or return false to pause the engine: see scap_streams_take().
	 */
	bool (*wait_for_settings)(struct scap_streams *engine,
				  const struct scap_connection *connection);

	/* The user's filter. */
	bool (*accepts)(struct scap_streams *engine, const struct scap_frame *frame);

	/* Gives a new stream its cutoff, priority, policy and mode, and a new connection its
	 * worker. */
	void (*configure)(struct scap_streams *engine, struct scap_connection *connection,
			  const struct scap_datagram *first);
	uint8_t (*fragment_policy)(struct scap_streams *engine, const struct scap_packet *packet);

	/* The connection's packets are being discarded, or the host must stop doing that for it. */
	void (*offload)(struct scap_streams *engine, struct scap_connection *connection);
	void (*recall)(struct scap_streams *engine, struct scap_connection *connection);

	/* For scattered frames only: makes all of one readable, or copies a part from where it is.
	 */
	void (*fetch)(const struct scap_frame *frame);
	void (*gather)(const struct scap_frame *frame, uint32_t at, uint8_t *to, uint32_t len);
};

struct scap_streams_totals {
	uint64_t packets_captured, packets_discarded, packets_dropped, packets_ignored;
	uint64_t bytes, bytes_discarded, bytes_dropped;
	uint64_t streams, evicted;
};

struct scap_detail;

/* A packet that has been tracked, and whose payload is still to be taken. */
struct scap_tracked {
	struct scap_connection *connection;
	struct scap_segment segment;
	int64_t before, after; /* how far its side had come without it, and with it */
	uint8_t fault;
};

struct scap_streams {
	struct scap_streams_config config;
	const struct scap_streams_host *host;
	struct scap_flow_table connections;
	struct scap_arena chunks;
	uint8_t *chunk_memory;
	struct scap_pool waiting;
	struct scap_pool fragments; /* used in place of waiting if there is a fragment_limit */
	struct scap_defrag defrag;
	uint8_t *datagram_buffer;
	struct scap_streams_totals totals;
	uint64_t now_ns;
	bool behind;			    /* the host had no room for all that was due */
	struct scap_tracked paused;	    /* none while its connection is NULL */
	const struct scap_frame *scattered; /* whose payload is being appended without a fetch */

	struct scap_detail *details;
	struct scap_detail *free_details;
	uint32_t details_used;
	struct scap_detail *oldest_open, *newest_open; /* those with an unfinished chunk */
	size_t open_bytes;
	struct scap_detail *oldest_holder, *newest_holder; /* those that may use waiting memory */

	uint64_t tick;
	uint32_t timer_count;
	struct scap_detail *timers[SCAP_TIMER_SLOTS];
	struct scap_detail *due;

	struct scap_event event;
	struct scap_datagram batch[SCAP_STREAMS_BATCH];
	uint32_t hashes[SCAP_STREAMS_BATCH];
	uint8_t places[SCAP_STREAMS_BATCH]; /* of each among the frames that were given */
};

/* The engine's private memory. Chunk memory, which the client reads, is separate. */
size_t scap_streams_size(const struct scap_streams_config *config);
void scap_streams_init(struct scap_streams *engine, const struct scap_streams_config *config,
		       const struct scap_streams_host *host, void *zeroed, void *chunk_memory);

/* Up to SCAP_STREAMS_BATCH frames. Their time stamps also move the clock, unless they stray. */
void scap_streams_receive(struct scap_streams *engine, const struct scap_frame *frames, int count);

/* Its two halves. decode returns how many frames are in the engine's share, and now in its batch.
 */
int scap_streams_decode(struct scap_streams *engine, const struct scap_frame *frames, int count);
void scap_streams_receive_decoded(struct scap_streams *engine, const struct scap_frame *frames,
				  int count, int taken);

/* This and scap_streams_finish() return false if the host ran out of room: call again later. */
bool scap_streams_advance(struct scap_streams *engine, uint64_t now_ns);

/*
 * The steps of receiving, for a host that decodes for itself to choose among engines.
 * defragment returns false if there is no whole datagram yet; buffer is as for scap_defrag_add().
 * take returns false if the host has paused it. Then the engine must get nothing but releases
 * until the same datagram has been taken again.
 */
bool scap_streams_defragment(struct scap_streams *engine, struct scap_datagram *datagram,
			     uint8_t *buffer);
bool scap_streams_take(struct scap_streams *engine, const struct scap_datagram *datagram,
		       uint32_t hash);

/* One step of defragment: the result can be a fragment again. depth counts the steps before. */
bool scap_streams_add_fragment(struct scap_streams *engine, struct scap_datagram *datagram,
			       unsigned int depth, uint8_t *buffer);

/* Gives an event back, with what its callback asked for each side. Values need not be sane. */
void scap_streams_release(struct scap_streams *engine, const struct scap_event *event,
			  const struct scap_request *requests);

/* Counts packets that the host discarded before they reached the engine. */
void scap_streams_count_offloaded(struct scap_streams *engine, struct scap_connection *connection,
				  int side, uint64_t packets, uint64_t bytes, uint32_t next_seq);

/* Whether all that a side still sends is past its cutoff. */
bool scap_streams_is_cut(const struct scap_streams *engine,
			 const struct scap_connection *connection, int side);

bool scap_streams_finish(struct scap_streams *engine);

/* Bits are only ever set, so an engine that reads the word a moment early is none the worse. */
SCAP_INLINE uint32_t scap_streams_priorities(const struct scap_streams *engine)
{
	return __atomic_load_n(engine->config.priorities, __ATOMIC_RELAXED);
}

/* It writes only news, since every engine reads the word's cache line. */
SCAP_INLINE void scap_streams_use_priorities(struct scap_streams *engine, uint32_t bits)
{
	if (bits & ~scap_streams_priorities(engine))
		__sync_fetch_and_or(engine->config.priorities, bits);
}

#endif
