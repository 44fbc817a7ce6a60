/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/shard/admit.h"

#include "core/checksum.h"
#include "lib/feed/policy/decide.h"
#include "lib/feed/policy/head.h"
#include "lib/feed/policy/screen_scan.h"
#include "lib/feed/shard/cold_records.h"
#include "lib/feed/shard/flows.h"
#include "lib/feed/shard/wake.h"
#include "lib/feed/shed/shed.h"
#include "lib/feed/store/account.h"
#include "lib/feed/store/idle.h"
#include "lib/feed/tcp/anchor.h"

/* A kernel entry is worth its slot after a few drops. If its bucket was full, try again later. */
#define DROPS_BEFORE_OFFLOAD 3
#define DROPS_BETWEEN_OFFLOADS 32

/* After this long, a datagram's id may be another's. */
#define DATAGRAM_MS 1000

/* A bare ACK belongs to the head until the other side's head has been acknowledged. */
static bool is_tail(const struct scap_admission *admission)
{
	const struct scap_segment *segment = &admission->segment;
	const struct scap_feed_flow *flow = admission->flow;
	int other = !segment->side;

	if (segment->len)
		return admission->tail;
	return !(segment->tcp_flags & SCAP_TCP_CONTROL) &&
	       scap_flow_frontier(flow)->acked[segment->side] >=
		       SCAP_MAX(scap_head_end(flow, other),
				flow->cold->tail_scan.rescued_to[other]);
}

/* Is for each copy of an arrival, which counts as queued from here on. */
static void count_in(struct scap_shard *shard, struct scap_held_packet *packet,
		     const struct scap_arrival *arrival)
{
	const struct scap_frame *frame = &packet->view.frame;
	struct scap_epochs *epochs = &shard->store.epochs;

	if (frame->flags & SCAP_FRAME_CHECKSUM_UNFINISHED && !shard->store.options->host.verbatim)
		scap_checksum_finish(packet->data, frame->captured_len, &arrival->packet);
	/* A packet from the inbox has an epoch already. */
	if (arrival->copy)
		scap_epochs_counts_of(epochs, packet->view.number)[scap_wait_in(packet->place)]++;
	else
		scap_epochs_add(epochs, packet->view.number, frame->time_ns,
				scap_wait_in(packet->place));
	shard->store.counters.queued++;
}

static struct scap_held_packet *copy(struct scap_shard *shard, struct scap_arrival *arrival,
				     int level, int spill)
{
	struct scap_held_packet *packet = arrival->copy;

	if (spill != SCAP_NO_SPILL && !scap_paging_has_room(&shard->paging))
		return NULL;
	if (packet)
		scap_store_adopt(&shard->store, packet, level, SCAP_PLACE_SPILL);
	else
		packet = scap_store_copy(&shard->store, &arrival->view, level, SCAP_PLACE_SPILL);
	if (packet)
		count_in(shard, packet, arrival);
	arrival->copy = NULL;
	return packet;
}

static bool make_room(struct scap_shard *shard, int level)
{
	scap_gather_seal(&shard->gathering);
	if (!shard->store.live || shard->store.options->dry_run)
		return scap_shard_wait_for_room(shard);
	return scap_shed_something(&shard->shedder, level);
}

static enum scap_reason reason_for_no_room(const struct scap_shard *shard)
{
	return shard->store.stopping ? SCAP_REASON_STOPPED : SCAP_REASON_MEMORY;
}

/* An engine can do nothing with part of a datagram, so the first fragment to come decides. */
static bool is_crowded_out(struct scap_shard *shard, const struct scap_packet *packet, int level,
			   const struct scap_feed_flow *flow)
{
	bool crowding = scap_pressure_is_crowding(&shard->pressure, level, flow);
	struct scap_datagram_decision *decision;

	if (!(packet->flags & SCAP_PACKET_FRAGMENT))
		return crowding;
	decision = &shard->datagrams[packet->datagram % SCAP_RECENT_DATAGRAMS];
	if (!decision->known || decision->datagram != packet->datagram ||
	    shard->store.now_ms - decision->since_ms >= DATAGRAM_MS)
		*decision = (struct scap_datagram_decision){ packet->datagram, shard->store.now_ms,
							     true, crowding };
	decision->shed |= crowding && !scap_pressure_has_room_for(&shard->pressure, level,
								  SCAP_WORTH_A_DATAGRAMS_REST);
	return decision->shed;
}

static bool is_bypassed(const struct scap_shard *shard, const struct scap_feed_flow *flow,
			const struct scap_segment *segment)
{
	return flow->shed_reason == SCAP_REASON_BYPASS && !shard->store.options->dry_run &&
	       !scap_reason_spares(SCAP_REASON_BYPASS, segment);
}

static void shed_untracked(struct scap_shard *shard, struct scap_feed_flow *flow,
			   const struct scap_segment *segment, enum scap_reason reason)
{
	shard->store.counters.by_reason[reason]++;
	scap_account_segment(&shard->store, flow, segment, reason);
}

/* flow is NULL, or has no cold record by which its packets could be queued. */
static void admit_untracked(struct scap_shard *shard, struct scap_arrival *arrival,
			    struct scap_feed_flow *flow, const struct scap_segment *segment)
{
	const struct scap_frame *frame = &arrival->view.frame;
	int level = flow ? flow->level :
			   scap_classifier_level(shard->classifier, frame, &arrival->packet);
	int spill = scap_paging_choose(&shard->paging, NULL, frame, level, false);
	struct scap_held_packet *packet = NULL;

	if (flow && is_bypassed(shard, flow, segment)) {
		shed_untracked(shard, flow, segment, SCAP_REASON_BYPASS);
		return;
	}
	if (!is_crowded_out(shard, &arrival->packet, level, NULL))
		while (!(packet = copy(shard, arrival, level, spill)) && make_room(shard, level))
			continue;
	if (!packet && flow)
		shed_untracked(shard, flow, segment, reason_for_no_room(shard));
	else if (!packet)
		scap_account_untracked(&shard->store, frame->time_ns, reason_for_no_room(shard));
	if (!packet)
		return;
	packet->segment = *segment;
	if (flow) {
		packet->serial = flow->serial;
		packet->flow_number = flow->core.number;
		flow->core.pins++;
	}
	scap_place(&shard->placement, packet, &arrival->packet);
}

/* Returns true if the packet has been parked. */
static bool park(struct scap_shard *shard, const struct scap_arrival *arrival,
		 const struct scap_admission *admission, enum scap_reason reason)
{
	struct scap_feed_flow *flow = admission->flow;
	const struct scap_held_packet model = { .view = arrival->view,
						.flow = flow,
						.segment = admission->segment,
						.serial = flow->serial,
						.level = flow->level };
	struct scap_held_packet *packet;

	/* What it holds is older, and must not come after this one. */
	scap_lookback_release(&shard->lookbacks, flow, &flow->cold->lookback);
	packet = scap_park(&shard->parking, &model, reason, scap_flow_is_begun(flow));
	if (!packet)
		return false;
	count_in(shard, packet, arrival);
	flow->core.pins++;
	flow->cold->drops++;
	return true;
}

static void drop(struct scap_shard *shard, const struct scap_admission *admission,
		 enum scap_reason reason)
{
	shard->store.counters.by_reason[reason]++;
	scap_account_segment(&shard->store, admission->flow, &admission->segment, reason);
	admission->flow->cold->drops++;
}

/* The flow's queued packets are still a valid beginning, so only what follows is given up. */
static void shed_for_lack_of_room(struct scap_shard *shard, const struct scap_arrival *arrival,
				  const struct scap_admission *admission)
{
	const struct scap_segment *segment = &admission->segment;
	struct scap_feed_flow *flow = admission->flow;
	int64_t head = (int64_t)shard->store.options->head;
	enum scap_reason reason = reason_for_no_room(shard);
	/* The next ACK makes up for it, and a long flow may have many requests to come. */
	bool is_spare_ack = !segment->len && !segment->fragment && segment->acked > head &&
			    !(segment->tcp_flags & SCAP_TCP_CONTROL);

	if (scap_flow_is_past(flow, segment, head))
		scap_policy_cut_if_past(&shard->policy, flow, segment, head, reason);
	else if (!flow->cold->disposition.reason && !is_spare_ack)
		scap_policy_refuse(&shard->policy, flow, reason);
	if (!(segment->anchor || flow->cold->disposition.reason) ||
	    !park(shard, arrival, admission, reason))
		drop(shard, admission, reason);
}

/* Returns true if a packet that is not wanted for its own sake has been dealt with. */
static bool sheds(struct scap_shard *shard, const struct scap_arrival *arrival,
		  const struct scap_admission *admission, enum scap_reason reason)
{
	struct scap_feed_flow *flow = admission->flow;

	if (!flow->cold->disposition.reason &&
	    scap_lookback_wants(&shard->lookbacks, admission, &flow->cold->lookback))
		return false;
	if (!flow->cold->disposition.reason || !park(shard, arrival, admission, reason))
		drop(shard, admission, reason);
	return true;
}

/* Returns true if the packet would have been withheld, and has been booked as that. */
static bool book_dry_run(struct scap_shard *shard, const struct scap_admission *admission,
			 enum scap_reason reason)
{
	struct scap_feed_flow *flow = admission->flow;

	if (!flow->cold->disposition.reason &&
	    scap_disposition_spares(flow, &flow->cold->admitted, &admission->segment, true))
		return false;
	scap_account_segment(&shard->store, flow, &admission->segment, reason);
	shard->store.counters.dry_run[scap_reason_outcome(reason)]++;
	return true;
}

static void carry_out(struct scap_shard *shard, struct scap_arrival *arrival,
		      struct scap_admission *admission)
{
	struct scap_feed_flow *flow = admission->flow;
	bool dry_run = shard->store.options->dry_run, tail = false;
	struct scap_held_packet *packet = NULL;
	enum scap_reason reason;
	int spill;

	/* Making room may cut this very flow, so each try decides afresh. */
	do {
		spill = SCAP_NO_SPILL;
		reason = scap_decide_arrival(&shard->policy, admission);
		if (reason && !dry_run && sheds(shard, arrival, admission, reason))
			return;
		/* A lookback has a bound of its own, which only anchors outlast. */
		if ((!reason || admission->segment.anchor) &&
		    is_crowded_out(shard, &arrival->packet, flow->level, flow))
			break;
		tail = is_tail(admission);
		if (!reason)
			spill = scap_paging_choose(&shard->paging, flow, admission->frame,
						   flow->level, tail);
		packet = copy(shard, arrival, flow->level, spill);
	} while (!packet && make_room(shard, flow->level));
	if (!packet) {
		shed_for_lack_of_room(shard, arrival, admission);
		return;
	}

	packet->flow = flow;
	packet->serial = flow->serial;
	packet->segment = admission->segment;
	packet->tail = tail;
	flow->core.pins++;
	scap_disposition_note_admitted(flow);
	if (!reason && spill == SCAP_NO_SPILL)
		scap_screen_note(&shard->screen, admission, packet);
	if (reason && !dry_run) {
		scap_lookback_add(&shard->lookbacks, admission, &flow->cold->lookback, packet,
				  reason);
	} else if (reason && book_dry_run(shard, admission, reason)) {
		scap_place_in_queue(&shard->placement, packet);
	} else if (!flow->cold->lookback.listed ||
		   scap_lookback_makes_way(&shard->lookbacks, admission, &flow->cold->lookback,
					   packet)) {
		scap_place(&shard->placement, packet, &arrival->packet);
	}
}

static void admit_tracked(struct scap_shard *shard, struct scap_arrival *arrival,
			  struct scap_feed_flow *flow, const struct scap_segment *segment)
{
	struct scap_admission admission = { .flow = flow,
					    .tail_scan = &flow->cold->tail_scan,
					    .frame = &arrival->view.frame,
					    .layout = arrival->packet,
					    .segment = *segment };

	scap_anchor_note(&shard->store, &admission);
	scap_policy_review(&shard->policy, flow, segment);
	admission.tail = scap_head_note(&shard->policy, &admission);
	if (shard->store.backlogged)
		scap_scan_note_opening(&shard->scan, &admission);
	carry_out(shard, arrival, &admission);
	/* The kernel has let this side of a refused connection pass so far. */
	if (flow->cold->disposition.reason && segment->tcp && scap_segment_opens(segment)) {
		scap_offload_review(&shard->offload, flow);
		flow->cold->drops = DROPS_BEFORE_OFFLOAD;
	}
	if (flow->cold->drops >= DROPS_BEFORE_OFFLOAD) {
		flow->cold->drops = DROPS_BEFORE_OFFLOAD - DROPS_BETWEEN_OFFLOADS;
		scap_offload_add(&shard->offload, flow);
	}
}

static bool attach(struct scap_shard *shard, const struct scap_arrival *arrival,
		   struct scap_feed_flow *flow)
{
	enum scap_attachment result;

	while ((result = scap_cold_attach(shard, flow, false)) != SCAP_COLD_ATTACHED) {
		/* While it is calm the worker empties the inbox, and cannot wait for itself. */
		if (arrival->copy && !shard->store.backlogged)
			return false;
		if (shard->store.live && result == SCAP_COLD_NO_SHARE) {
			/* Only giving flows up frees records, and a flow can wait without one. */
			if (scap_screen_depth(&shard->screen) < SCAP_DEPTH_FIRST_MESSAGE &&
			    shard->queue.level[flow->level].last_judged &&
			    scap_screen_judge_some(&shard->screen, flow->level))
				continue;
			return false;
		}
		/* A file's batch must end at the same packet however far the worker has come. */
		if ((shard->store.live || !scap_shard_wait_for_room(shard)) &&
		    !make_room(shard, flow->level))
			return false;
	}
	return true;
}

static void admit_to_flow(struct scap_shard *shard, struct scap_arrival *arrival,
			  struct scap_feed_flow *flow)
{
	struct scap_segment segment;

	shard->store.admitting = flow;
	if (attach(shard, arrival, flow)) {
		scap_flows_track(shard, flow, arrival, &segment);
		admit_tracked(shard, arrival, flow, &segment);
	} else {
		flow->two_way = false;
		flow->may_follow_untracked = true;
		shard->latest_untracked = arrival->view.number;
		scap_flows_track(shard, flow, arrival, &segment);
		admit_untracked(shard, arrival, flow, &segment);
	}
	shard->store.admitting = NULL;
	scap_idle_note(&shard->store, flow);
}

void scap_admit(struct scap_shard *shard, struct scap_arrival *arrival)
{
	const struct scap_segment none = { .fragment =
						   arrival->packet.flags & SCAP_PACKET_FRAGMENT };
	struct scap_feed_flow *flow;

	if (shard->pressure.level[0].cutoff != SCAP_NO_CUTOFF) {
		scap_paging_note_excess(&shard->paging, arrival->view.frame.captured_len,
					scap_scan_has_literals(&shard->scan),
					scap_scan_has_spare_time(&shard->scan));
		scap_screen_sweep(&shard->screen, arrival->view.frame.captured_len);
	}
	flow = scap_flows_find(shard, arrival);
	if (flow)
		admit_to_flow(shard, arrival, flow);
	else
		admit_untracked(shard, arrival, NULL, &none);
	if (arrival->copy)
		scap_store_free(&shard->store, arrival->copy);
	shard->store.counters.truncated += scap_arrival_is_truncated(arrival);
}
