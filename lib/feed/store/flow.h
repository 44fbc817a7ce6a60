/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A flow's hot record: all that a calm packet touches. It holds what cannot be learnt later, so
 * that a cold record can be built from it at any time. The shard's lock guards it.
 */
#ifndef SCAP_FEED_STORE_FLOW_H
#define SCAP_FEED_STORE_FLOW_H

#include "core/track.h"
#include "lib/feed/feed.h"
#include <sys/queue.h>

#define SCAP_NO_SYN UINT8_MAX

/* What one side has announced. A scale is 1 more than the window's shift, and 0 if none was
 * offered. */
struct scap_tcp_side {
	uint32_t edge;	    /* the right edge of its last anchor's window, as a sequence number */
	uint8_t scale;	    /* by its first SYN; SCAP_NO_SYN without one */
	uint8_t next_scale; /* by its latest, which may be the next connection's */

	/* These are by its first intact SYN, and decide whether its segments may be merged. */
	uint16_t mss; /* 0 until there has been one */
	uint32_t timestamp;
	uint8_t timestamp_steps; /* how far it has come since, in 256ths of a round */
	uint8_t agreed_scale;
	uint8_t ttl;
	bool has_timestamps : 1;
	bool odd : 1; /* enough not to merge the connection at all */
};

enum scap_handshake_step { SCAP_SAW_NOTHING, SCAP_SAW_SYN, SCAP_SAW_ANSWER, SCAP_SAW_HANDSHAKE };

/* The proof that a client's address is its own. */
struct scap_handshake {
	uint32_t answer_seq;
	uint8_t step, opener;
	bool opener_is_reopening; /* its last SYN is unanswered */
	bool proven_earlier;	  /* by a connection whose packets still wait */
};

struct scap_feed_flow {
	struct scap_flow core;
	struct scap_cold *cold; /* NULL while the flow has no need of one */
	uint32_t serial; /* tells the connections on one tuple, and a record's owners, apart */
	uint8_t level;
	uint8_t shed_reason; /* of a refusal or a bypass that has outlasted a cold record */
	bool two_way : 1;    /* both directions of the tuple have been seen */
	bool may_follow_untracked : 1; /* some of its packets may still wait as untracked */
	bool reused : 1;	       /* an earlier connection has had the tuple */
	bool has_gaps : 1;	       /* packets of the tuple have been kept from the engine */
	bool lost_anchors : 1;	       /* anchors were among them */
	bool out_of_step : 1; /* the engine had forgotten it when it lost its cold record */
	bool counted : 1;     /* the watchdog has counted it among its client's connections */
	uint8_t syns_shed : 2, syns_served : 2; /* a bit for each side */
	/* So are these: payload has been withheld, and the engine has come to that gap. */
	uint8_t gaps_made : 2, gaps_reached : 2;
	uint64_t served_ns;	    /* without a cold record: the engine's last packet, or 0 */
	struct scap_bypass *bypass; /* the engine's record of the tuple's latest bypass, or NULL */

	/* A calm datagram leaves the rest alone. */
	int64_t head_start[2]; /* of each side's latest head */
	int64_t request_acked; /* by the client's latest payload */
	int64_t received[2];   /* how much of the side its peer has acknowledged */
	struct scap_handshake handshake;
	struct scap_tcp_side tcp[2];
};

_Static_assert(sizeof(struct scap_feed_flow) <= 256, "a calm flow must fit four cache lines");

TAILQ_HEAD(scap_flow_list, scap_feed_flow);

static inline void scap_flow_note_syn(struct scap_feed_flow *flow, int side, bool served)
{
	if (served)
		flow->syns_served |= 1 << side;
	else
		flow->syns_shed |= 1 << side;
}

static inline bool scap_flow_has_lost_handshake(const struct scap_feed_flow *flow)
{
	return flow->syns_shed & ~flow->syns_served;
}

/* It is uniform. The hash is keyed, and the serial tells the connections of one tuple apart. */
static inline uint32_t scap_flow_chance(const struct scap_feed_flow *flow)
{
	return (uint32_t)(((uint64_t)flow->core.hash << 32 | flow->serial) *
				  0xd6e8feb86659fd93ULL >>
			  32);
}

/* Unlike two_way, it is of the present connection, and holds also behind untracked packets. */
static inline bool scap_flow_has_both_sides(const struct scap_feed_flow *flow)
{
	return flow->core.half[0].packets && flow->core.half[1].packets;
}

static inline uint64_t scap_flow_packets(const struct scap_feed_flow *flow)
{
	return (uint64_t)flow->core.half[0].packets + flow->core.half[1].packets;
}

#endif
