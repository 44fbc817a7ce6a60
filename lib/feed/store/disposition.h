/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What becomes of a connection's packets. Only disposition.c changes it, under the shard's lock.
 *
 *	From		To		When
 *	OPEN		CUT		a direction's tail is shed
 *	CUT		OPEN		each has payload that is head, a hit, or sent in calm
 *	any but BYPASSED  REFUSED	a packet of the head finds no room, or waits too long
 *	REFUSED		OPEN		its priority has been free of pressure for a second
 *	any		BYPASSED	the engine asks for it
 *	BYPASSED	OPEN		the engine has forgotten the flow
 *
 * So every state that load causes ends with the load. A new connection on the tuple starts as OPEN.
 * The user's fixed cutoff is no state: it holds in all of them, and is never lifted.
 */
#ifndef SCAP_FEED_STORE_DISPOSITION_H
#define SCAP_FEED_STORE_DISPOSITION_H

#include "core/cutoff.h"
#include "lib/report/counters.h"

enum scap_disposition_state {
	SCAP_DISPOSITION_OPEN,
	SCAP_DISPOSITION_CUT,	  /* load has cut one direction or both */
	SCAP_DISPOSITION_REFUSED, /* its packets are shed as they arrive, or parked */
	SCAP_DISPOSITION_BYPASSED,
};

/* Waiting packets that are not to be delivered. They may belong to the tuple's earlier
 * connections, so this outlives a connection. */
struct scap_purge {
	uint64_t last_number;
	uint32_t last_serial;
	uint8_t reason; /* 0 if there are none */
};

struct scap_disposition {
	uint8_t state;
	uint8_t reason; /* of REFUSED and BYPASSED; otherwise 0 */
	uint8_t cut_reason[2];
	uint8_t gap[2]; /* an enum scap_gap */
	bool admitted;	/* some of it has been, so the engine may have a session */
	uint32_t refused_ms;
	struct scap_cut cut;
	uint64_t shed_ns; /* about when load last cost it a packet */
	struct scap_purge purge;
};

/* Whether a cut for this reason is the load's doing, so that the side may be resumed. */
static inline bool scap_reason_is_load(enum scap_reason reason)
{
	return reason >= SCAP_REASON_OVERLOAD && reason <= SCAP_REASON_SCANNED;
}

/* Returns why a packet of this side is withheld. */
static inline enum scap_reason scap_disposition_reason(const struct scap_disposition *disposition,
						       int side)
{
	/* A side that is not cut loses only its ACKs of the other side's cut data. */
	return disposition->reason		     ?:
		       disposition->cut_reason[side] ?:
						       disposition->cut_reason[!side];
}

struct scap_feed_flow;

/* Is for each new connection. */
void scap_disposition_begin(struct scap_feed_flow *flow);

/* Is for a new cold record, and goes on from what the hot one knows. */
void scap_disposition_resume(struct scap_feed_flow *flow, uint32_t long_ago_ms);

/* Returns what the tuple's next connection inherits. */
struct scap_disposition scap_disposition_inherit(const struct scap_feed_flow *flow);

/* Cuts a side at this offset. The caller first takes the flow out of the kernel, if it must. */
void scap_disposition_cut(struct scap_feed_flow *flow, int side, int64_t at,
			  enum scap_reason reason);

void scap_disposition_lift(struct scap_feed_flow *flow, int side);

/*
 * Is for each segment that lies in a cut, and returns true if the engine needs it, given what has
 * passed before. is_last is false if a later segment is at hand that could show the gap.
 */
bool scap_disposition_spares(struct scap_feed_flow *flow, const struct scap_progress *progress,
			     const struct scap_segment *segment, bool is_last);

/* Notes that packets have been booked as not inspected. */
void scap_disposition_note_skip(struct scap_feed_flow *flow, enum scap_reason reason);

/* These enclose a second pass over the flow's queued packets, which is made without its cuts. */
struct scap_disposition scap_disposition_rewind(struct scap_feed_flow *flow);
void scap_disposition_restore(struct scap_feed_flow *flow, const struct scap_disposition *before);

void scap_disposition_refuse(struct scap_feed_flow *flow, enum scap_reason reason, uint32_t now_ms);
void scap_disposition_readmit(struct scap_feed_flow *flow);

/*
 * Has the purge cover the packets up to this number, of the connections up to this serial.
 * Returns false if it did so already.
 */
bool scap_disposition_widen_purge(struct scap_feed_flow *flow, uint32_t serial, uint64_t number,
				  enum scap_reason reason);

/* Is for each packet that has been admitted. */
void scap_disposition_note_admitted(struct scap_feed_flow *flow);

void scap_disposition_bypass(struct scap_feed_flow *flow);
void scap_disposition_end_bypass(struct scap_feed_flow *flow);

#endif
