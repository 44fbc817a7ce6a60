/* SPDX-License-Identifier: GPL-2.0-only */
#include <string.h>

#include "core/checksum.h"
#include "lib/feed/lane.h"

/* What a packet is judged against. */
struct terms {
	const struct scap_progress *progress;
	int64_t limit;
	enum scap_reason reason; /* for a cut at the limit */
	bool lifts;		 /* the load is gone */
};

bool scap_trial_is_corrupt(const struct scap_trial *trial)
{
	return scap_checksum_is_corrupt(trial->frame, &trial->layout);
}

/* An engine that has missed the end of a body takes what follows for more of it. */
static bool begins_request(const struct scap_trial *trial)
{
	static const char *const methods[] = { "GET ",	  "POST ",    "HEAD ",	"PUT ",
					       "DELETE ", "OPTIONS ", "PATCH ", "PROPFIND " };
	const uint8_t *payload = trial->frame->data + trial->layout.payload_at;

	if (!trial->segment.tcp || trial->segment.side != trial->flow->core.client ||
	    trial->layout.end_at > trial->frame->captured_len)
		return false;
	for (size_t i = 0; i < SCAP_COUNT_OF(methods); i++)
		if (trial->segment.len > strlen(methods[i]) &&
		    memcmp(payload, methods[i], strlen(methods[i])) == 0)
			return !scap_trial_is_corrupt(trial);
	return false;
}

bool scap_trial_begins_message(const struct scap_trial *trial)
{
	static const char response[] = "HTTP/1.";

	return begins_request(trial) || (trial->layout.end_at <= trial->frame->captured_len &&
					 trial->segment.len >= strlen(response) &&
					 memcmp(trial->frame->data + trial->layout.payload_at,
						response, strlen(response)) == 0);
}

/* The kernel drops ahead of user space, so what follows a resumed packet may be gone already. */
static void cut_at_holes(struct scap_feed_flow *flow, const struct scap_progress *progress)
{
	for (int side = 0; side < 2; side++) {
		if (progress->end[side] >=
		    SCAP_MIN(flow->holed_to[side], flow->disposition.cut.at[side]))
			continue;
		if (flow->disposition.cut_reason[side] == SCAP_REASON_CUTOFF)
			continue;
		scap_disposition_cut(flow, side, progress->end[side],
				     flow->disposition.cut_reason[side] ?: SCAP_REASON_OVERLOAD);
	}
}

static void mark(struct scap_lane *lane, struct scap_segment *segment, enum scap_resumption how)
{
	lane->counters.resumptions += !segment->resumes;
	segment->resumes = SCAP_MAX(segment->resumes, how);
}

static void resume(struct scap_lane *lane, struct scap_trial *trial, const struct terms *terms)
{
	struct scap_feed_flow *flow = trial->flow;
	struct scap_segment *segment = &trial->segment;
	int side = segment->side;

	scap_offload_remove(lane, flow);
	scap_disposition_lift(flow, side);
	flow->holed_to[side] = flow->core.half[side].next;
	/* The windows that merging goes by no longer say what the engine takes. */
	flow->habits[side].odd |= segment->offset < terms->progress->end[side];
	/* The FIN may have been false, or have overtaken this. */
	if (terms->progress->fin[side] && !lane->config.options->verbatim)
		mark(lane, segment, SCAP_RESUMES_AFRESH);
	else if (segment->offset != terms->progress->end[side])
		mark(lane, segment, SCAP_RESUMES_SIDE);
}

static bool is_behind(const struct scap_trial *trial, const struct terms *terms)
{
	int64_t start = terms->progress->start[trial->segment.side];

	return start > 0 && trial->segment.offset < start;
}

/* Going back breaks into the stream, so it is only for bytes that the receiver still needs. */
static bool may_go_back(const struct scap_trial *trial)
{
	const struct scap_segment *segment = &trial->segment;

	return segment->resumes ||
	       (segment->offset + segment->len > trial->flow->received[segment->side] &&
		!scap_flow_is_paged(trial->flow) && !scap_trial_is_corrupt(trial));
}

static bool may_take_up(const struct scap_trial *trial, const struct terms *terms)
{
	return trial->flow->disposition.cut_reason[trial->segment.side] != SCAP_REASON_CUTOFF &&
	       scap_judge_may_resume(trial->flow) &&
	       (!is_behind(trial, terms) || may_go_back(trial));
}

/* For payload that the engine has no place for. Returns whether it is given one. */
static bool is_taken_up(struct scap_lane *lane, struct scap_trial *trial, const struct terms *terms)
{
	if (!may_take_up(trial, terms))
		return false;
	/* A head too, since a literal may begin just before it. */
	if (!terms->lifts)
		scap_rescue_sift(lane, trial);
	if (trial->tail && !terms->lifts)
		return false;
	resume(lane, trial, terms);
	return true;
}

/* For payload on a side that is open. */
static void hold_to_limit(struct scap_lane *lane, struct scap_trial *trial,
			  const struct terms *terms)
{
	int side = trial->segment.side;

	if (trial->sifted)
		return;
	if (trial->tail && scap_flow_is_past(trial->flow, &trial->segment, terms->limit)) {
		if (!scap_rescue_begin(lane, trial))
			scap_disposition_cut_if_past(lane, trial->flow, &trial->segment,
						     terms->limit, terms->reason);
	} else if (trial->segment.offset >= terms->progress->end[side]) {
		scap_rescue_forget(lane, trial->sifting, side);
	}
}

/* Returns whether the payload is cut off. */
static bool judge_payload(struct scap_lane *lane, struct scap_trial *trial,
			  const struct terms *terms)
{
	struct scap_feed_flow *flow = trial->flow;
	struct scap_segment *segment = &trial->segment;
	int side = segment->side;

	if (trial->sifting->after_fragment[side] && segment->offset >= terms->progress->end[side]) {
		trial->sifting->after_fragment[side] = false;
		scap_rescue_extend(trial);
	}
	if (trial->tail && segment->offset < trial->sifting->rescued_to[side] &&
	    !is_behind(trial, terms)) {
		/* Another hit in here is owed as much after it as the first. */
		scap_rescue_sift(lane, trial);
		trial->tail = false;
	}
	if (segment->offset < flow->disposition.cut.at[side] && !is_behind(trial, terms))
		hold_to_limit(lane, trial, terms);
	if ((segment->offset >= flow->disposition.cut.at[side] || is_behind(trial, terms)) &&
	    !is_taken_up(lane, trial, terms))
		return true;
	if (flow->disposition.gapped && !lane->config.options->verbatim && begins_request(trial) &&
	    (segment->resumes || segment->offset == terms->progress->end[side]) &&
	    scap_judge_may_resume(flow)) {
		mark(lane, segment, SCAP_RESUMES_AFRESH);
		scap_disposition_note_gap(flow, false);
		flow->answer_at = SCAP_MAX(flow->answer_at, segment->acked);
	}
	return false;
}

/* No scan can vouch for a fragmented segment, and it is delivered anyway. So it counts as a hit. */
static void make_place_for_fragment(struct scap_lane *lane, struct scap_trial *trial,
				    const struct terms *terms)
{
	struct scap_feed_flow *flow = trial->flow;
	const struct scap_segment *segment = &trial->segment;

	if (segment->offset >= flow->disposition.cut.at[segment->side] || is_behind(trial, terms)) {
		if (!may_take_up(trial, terms))
			return;
		resume(lane, trial, terms);
	}
	trial->sifting->after_fragment[segment->side] = true;
}

static struct scap_decision judge(struct scap_lane *lane, struct scap_trial *trial,
				  const struct terms *terms)
{
	struct scap_feed_flow *flow = trial->flow;
	int side = trial->segment.side;
	struct scap_decision decision;
	struct scap_cut cut;
	bool sheds;

	cut_at_holes(flow, terms->progress);
	if (trial->segment.fragment && trial->segment.tcp && trial->segment.len &&
	    !(trial->segment.tcp_flags & SCAP_TCP_SYN))
		make_place_for_fragment(lane, trial, terms);
	sheds = scap_cutoff_exceeded(&trial->segment, INT64_MIN) &&
		judge_payload(lane, trial, terms);
	decision = (struct scap_decision){ trial->segment, SCAP_FATE_PASS, SCAP_REASON_ORIGINAL };
	if (!sheds && !scap_cut_any(&flow->disposition.cut))
		return decision;
	decision.reason = scap_disposition_reason(&flow->disposition, side);
	cut = flow->disposition.cut;
	if (sheds && flow->disposition.cut_reason[side] != SCAP_REASON_CUTOFF) {
		decision.reason = scap_rescue_reason(trial, flow->disposition.cut_reason[side]);
		if (flow->disposition.cut_reason[side] && flow->kernel_slot == SCAP_CUT_NO_SLOT)
			scap_disposition_cut(flow, side, cut.at[side], decision.reason);
		if (trial->segment.offset + trial->segment.len > terms->progress->end[side])
			scap_disposition_note_gap(flow, true);
	}
	if (sheds)
		cut.at[side] = SCAP_MIN(cut.at[side], trial->segment.offset);
	decision.fate = scap_cutoff_apply(&cut, terms->progress, &decision.segment);
	/* Only payload lifts a cut, and a side may send none for hours. Its keepalives must pass.
	 */
	if (decision.fate == SCAP_FATE_DROP && terms->lifts && !trial->segment.len &&
	    scap_reason_is_passing(decision.reason))
		decision.fate = SCAP_FATE_RENUMBER;
	/* The other side goes on from this packet's ACK. */
	if (decision.fate == SCAP_FATE_DROP && trial->segment.resyncs)
		decision.fate = trial->segment.len ? SCAP_FATE_STRIP : SCAP_FATE_RENUMBER;
	return decision;
}

/* Returns true for a FIN or RST that lies just where its sender stands. */
static bool ends_side(const struct scap_trial *trial)
{
	const struct scap_segment *segment = &trial->segment;
	const struct scap_half *half = &trial->flow->core.half[segment->side];
	int64_t ahead = segment->offset + segment->len - half->next;

	return segment->tcp_flags & (SCAP_TCP_FIN | SCAP_TCP_RST) &&
	       !(segment->tcp_flags & SCAP_TCP_SYN) &&
	       (!ahead || (ahead == 1 && half->flags & SCAP_HALF_FIN));
}

static bool is_last_ack(const struct scap_trial *trial, const struct scap_progress *progress)
{
	const struct scap_segment *segment = &trial->segment;
	int other = !segment->side;

	return progress->fin[0] && progress->fin[1] && !segment->len &&
	       (segment->tcp_flags & (SCAP_TCP_CONTROL | SCAP_TCP_ACK)) == SCAP_TCP_ACK &&
	       segment->acked > progress->end[other] &&
	       progress->acked[segment->side] <= progress->end[other];
}

/* An engine that has not seen a connection close ignores the next one on its tuple. */
static struct scap_decision judge_withheld(struct scap_lane *lane, const struct scap_trial *trial,
					   const struct scap_progress *progress)
{
	struct scap_feed_flow *flow = trial->flow;
	struct scap_decision decision = { trial->segment, SCAP_FATE_DROP,
					  flow->disposition.reason };
	struct scap_segment *segment = &decision.segment;
	bool resets = segment->tcp_flags & SCAP_TCP_RST;

	if (!scap_disposition_may_close(flow))
		return decision;
	/* Where the sender stands depends on what the kernel has dropped. */
	if (resets || segment->tcp_flags & SCAP_TCP_FIN)
		scap_offload_remove(lane, flow);
	segment->resyncs = ends_side(trial) && (resets || !progress->fin[segment->side]);
	if (!(segment->resyncs || is_last_ack(trial, progress)) || scap_trial_is_corrupt(trial))
		return decision;
	decision.fate = segment->len ? SCAP_FATE_STRIP : SCAP_FATE_PASS;
	segment->offset += segment->len;
	segment->len = 0;
	return decision;
}

/* The first sound ACK of a readmitted connection shows where both of its sides now stand. */
static struct scap_decision judge_readmitted(const struct scap_lane *lane,
					     const struct scap_trial *trial,
					     const struct scap_progress *progress)
{
	const struct scap_disposition *disposition = &trial->flow->disposition;
	struct scap_decision decision = { trial->segment, SCAP_FATE_PASS,
					  scap_disposition_reason(disposition,
								  trial->segment.side) };
	struct scap_segment *segment = &decision.segment;

	/* Renumbering would make a misplaced FIN or RST valid, for the engine alone. */
	if (segment->tcp_flags & (SCAP_TCP_FIN | SCAP_TCP_RST) && !ends_side(trial))
		return (struct scap_decision){ *segment, SCAP_FATE_DROP, SCAP_REASON_MEMORY };
	decision.fate = scap_cutoff_apply(&disposition->cut, progress, segment);
	segment->resyncs = ((segment->tcp_flags & (SCAP_TCP_SYN | SCAP_TCP_ACK)) == SCAP_TCP_ACK ||
			    ends_side(trial)) &&
			   !scap_trial_is_corrupt(trial);
	if (segment->resyncs && segment->len && disposition->gapped &&
	    !lane->config.options->verbatim && begins_request(trial))
		segment->resumes = SCAP_RESUMES_AFRESH;
	return decision;
}

/* The user's limits hold whatever the load, and nothing past them is resumed. */
static void cut_as_asked(struct scap_lane *lane, struct scap_feed_flow *flow,
			 const struct scap_segment *segment)
{
	uint64_t bytes = lane->config.options->cutoff, packets = lane->host_limits.packets;
	int side = segment->side;
	int64_t limit;

	if (flow->head.never_cut || flow->disposition.cut_reason[side] == SCAP_REASON_CUTOFF)
		return;
	if (bytes != SCAP_UNLIMITED && scap_flow_is_past(flow, segment, (int64_t)bytes))
		limit = (int64_t)bytes;
	else if (packets &&
		 (uint64_t)flow->core.half[0].packets + flow->core.half[1].packets > packets)
		limit = scap_flow_frontier(flow)->end[side];
	else
		return;
	if (!scap_cutoff_exceeded(segment, limit))
		return;
	scap_offload_remove(lane, flow);
	scap_disposition_cut(flow, side, SCAP_MIN(flow->disposition.cut.at[side], limit),
			     SCAP_REASON_CUTOFF);
}

struct scap_decision scap_judge_arrival(struct scap_lane *lane, struct scap_trial *trial)
{
	struct scap_feed_flow *flow = trial->flow;
	const struct scap_segment *segment = &trial->segment;
	struct terms terms = { scap_flow_frontier(flow),
			       scap_head_cutoff(lane, flow, segment->side), SCAP_REASON_OVERLOAD,
			       scap_shed_has_lifted(lane) };

	if (flow->disposition.reason && scap_reason_spares(flow->disposition.reason, segment))
		return (struct scap_decision){ *segment, SCAP_FATE_PASS, SCAP_REASON_ORIGINAL };
	if (flow->disposition.reason)
		return judge_withheld(lane, trial, terms.progress);
	cut_as_asked(lane, flow, segment);
	if (flow->disposition.state == SCAP_DISPOSITION_RESUMING)
		return judge_readmitted(lane, trial, terms.progress);
	return judge(lane, trial, &terms);
}

struct scap_decision scap_judge_queued(struct scap_lane *lane, struct scap_trial *trial,
				       enum scap_reason reason)
{
	struct terms terms = { &trial->flow->admitted, trial->flow->head.size, reason, false };

	return judge(lane, trial, &terms);
}
