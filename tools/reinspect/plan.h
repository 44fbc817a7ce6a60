/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Chooses the packets of one pass. Beside the flows that are owed, it takes those that their
 * clients began at about that time, since thresholds, xbits and FTP's data connections join flows
 * of a host.
 */
#ifndef SCAP_TOOLS_REINSPECT_PLAN_H
#define SCAP_TOOLS_REINSPECT_PLAN_H

#include "lib/base/key_map.h"
#include "tools/archive/view.h"
#include "tools/reinspect/debts.h"

struct plan_span {
	uint64_t start_ns, end_ns;
};

struct plan_flow {
	union scap_flow_key key;
	struct plan_span wanted; /* ends at 0 for a flow that is passed over */
	struct plan_span given;	 /* of its packets that the engine has got */
	uint32_t next_seq[2];
	uint8_t synced; /* a bit for each side that has sent its SYN */
	bool has_hole, is_aged;
};

/* Returns false if the engine has had to join it in the middle, or ageing is known to have cut it.
 */
static inline bool plan_flow_seems_whole(const struct plan_flow *flow)
{
	return flow && flow->given.end_ns && !flow->is_aged &&
	       (flow->synced || flow->key.protocol != SCAP_PROTO_TCP);
}

/* Spans in order, of which no two overlap. */
struct plan_spans {
	struct plan_span *list;
	size_t count;
};

struct plan {
	struct scap_key_map flows, clients;
	struct plan_spans read;	     /* all that the pass has to read */
	struct plan_spans new_flows; /* in which it takes any flow that begins */
	struct plan_spans all_flows;
	uint64_t until_ns;
};

/* It takes no packet after until_ns. After this, also if it has failed, the plan is to be freed. */
bool plan_init(struct plan *plan, const struct debts *debts, uint64_t until_ns);
void plan_free(struct plan *plan);

/* These two are a view's wants and visit. They find the flows of all_flows, ahead of the pass. */
bool plan_wants_survey(void *plan, uint64_t start_ns, uint64_t end_ns);
bool plan_survey(void *plan, const struct scap_archive_origin *origin,
		 const struct scap_archive_record *record, const struct scap_packet *packet);

/* A view's wants, for the pass itself. */
bool plan_wants(void *plan, uint64_t start_ns, uint64_t end_ns);

/* Returns true if the engine is to get the packet, and then notes that it has. */
bool plan_takes(struct plan *plan, const struct scap_archive_record *record,
		const struct scap_packet *packet);

/* Notes a packet that the engine gets whatever the plan. */
void plan_note(struct plan *plan, const struct scap_frame *frame, const struct scap_packet *packet);

/* After the pass: sets for each debt whether the archive has had all of its flow. */
void plan_judge(const struct plan *plan, const struct scap_archive_catalog *catalog,
		struct debts *debts);

#endif
