/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/policy/screen_scan.h"

#include "lib/feed/policy/head.h"
#include "lib/feed/policy/seam.h"

/*
 * Bytes alone would let dozens of small packets through after a hit in one. But Snort inspects a
 * segment only once the next have come, which may be full ones.
 */
#define PACKETS_AFTER_HIT 3
#define LEAST_BYTES_AFTER_HIT 1500

/* Returns true if there may come to be no time for all heads. While a spool has room, they wait. */
static bool is_screening(const struct scap_screen *screen, int level)
{
	return screen->store->backlogged && !screen->store->options->dry_run &&
	       !scap_paging_takes_flows(screen->paging) &&
	       !scap_pressure_affords(screen->pressure, level, SCAP_WORTH_NO_SCREENING);
}

enum scap_depth scap_screen_depth_of(const struct scap_feed_flow *flow,
				     const struct scap_segment *segment)
{
	enum scap_depth depth = SCAP_DEPTH_ALL;

	if (!segment->len)
		return SCAP_DEPTH_FIRST_MESSAGE;
	for (int64_t end = flow->cold->head.size;
	     depth > SCAP_DEPTH_EIGHTH && segment->offset < end; end /= 2)
		depth--;
	return depth;
}

/* A rare one saves all that the flow has sent so far, and a little more each way. */
static void note_hit(struct scap_feed_flow *flow, enum scap_hit hit,
		     const struct scap_segment *segment)
{
	struct scap_cold *cold = flow->cold;

	cold->screening.interest = SCAP_MAX(cold->screening.interest, hit);
	for (int side = 0; side < 2 && hit == SCAP_HIT_RARE; side++) {
		int64_t after = SCAP_MAX(PACKETS_AFTER_HIT * (int64_t)segment->len,
					 side == segment->side ? LEAST_BYTES_AFTER_HIT : 0);

		after = segment->tcp ? SCAP_MIN(after, SCAP_BYTES_AFTER_HIT) : 1;
		cold->tail_scan.rescued_to[side] = SCAP_MAX(cold->tail_scan.rescued_to[side],
							    cold->screening.seam[side].end + after);
	}
}

static void note_payload(struct scap_screen *screen, struct scap_admission *admission,
			 struct scap_held_packet *packet)
{
	const struct scap_segment *segment = &admission->segment;
	const uint8_t *payload = admission->frame->data + admission->layout.payload_at;
	struct scap_feed_flow *flow = admission->flow;
	struct scap_screening *screening = &flow->cold->screening;
	struct scap_seam *seam = &screening->seam[segment->side];
	struct scap_subject subject = scap_scan_subject(flow, segment->side);
	int64_t end = segment->offset + segment->len;
	enum scap_hit hit = SCAP_HIT_NONE;
	bool is_next;

	/* No scan can vouch for what is missing, or for the far edge of what fills a hole. */
	if (admission->layout.end_at > admission->frame->captured_len ||
	    (segment->offset < seam->end && screening->holes >> segment->side & 1)) {
		if (end > seam->end)
			*seam = (struct scap_seam){ .end = end };
		note_hit(flow, SCAP_HIT_RARE, segment);
		return;
	}
	/* A segment that the receiver would reject must reach neither the framing nor the seam. */
	if (scap_admission_is_corrupt(admission))
		return;
	is_next = segment->offset == seam->end;
	screening->holes |= (segment->offset > seam->end) << segment->side;
	/* What fills the hole may come after this has been judged, unless the ring has lost it. */
	if (segment->offset > seam->end && !scap_scan_has_overflowed(screen->scan))
		hit = SCAP_HIT_RARE;
	if (is_next && scap_message_continues(&screening->message[segment->side], &subject, payload,
					      segment->len))
		packet->depth = SCAP_MIN(packet->depth, SCAP_DEPTH_FIRST_MESSAGE);
	packet->scanned = scap_scan_pay_for_head(screen->scan, segment->len,
						 packet->depth <= SCAP_DEPTH_FIRST_MESSAGE);
	if (packet->scanned && !hit)
		hit = scap_scan_payload(screen->scan, admission, seam);
	/* A literal may begin in the hole before it. */
	packet->scanned &= segment->offset <= seam->end;
	scap_seam_follow(seam, segment, payload);
	note_hit(flow, hit, segment);
}

bool scap_screen_is_partial(const struct scap_screen *screen, const struct scap_feed_flow *flow,
			    const struct scap_held_packet *packet)
{
	return !scap_flow_has_both_sides(flow) &&
	       scap_flow_is_partial(flow, &screen->store->decoder, &packet->view.frame);
}

void scap_screen_note(struct scap_screen *screen, struct scap_admission *admission,
		      struct scap_held_packet *packet)
{
	const struct scap_segment *segment = &admission->segment;
	const struct scap_feed_flow *flow = admission->flow;
	struct scap_screening *screening = &flow->cold->screening;

	screen->queued_work += packet->tail ? 0 : scap_screen_work_of(packet);
	if (screen->queued_work > scap_store_capacity(screen->store)) {
		screen->queued_work /= 2;
		screen->served_work /= 2;
	}
	packet->opens_flow = !screening->has_packet && !screening->depth;
	screening->has_packet = true;
	screening->is_fragile |= segment->fragment;
	if (flow->cold->head.never_cut || segment->fragment || packet->tail)
		return;
	packet->depth =
		packet->opens_flow ? SCAP_DEPTH_FIRST_PACKET : scap_screen_depth_of(flow, segment);
	packet->scanned = admission->scanned && admission->verdict == SCAP_REASON_SCANNED;
	if (!segment->len || screening->depth == SCAP_DEPTH_WHOLE ||
	    packet->depth == SCAP_DEPTH_ALL)
		return;
	if (is_screening(screen, flow->level)) {
		note_payload(screen, admission, packet);
	} else {
		screening->depth = SCAP_DEPTH_WHOLE;
		screening->shortened = false;
	}
}

void scap_screen_note_returning(struct scap_screen *screen, struct scap_held_packet *packet)
{
	struct scap_feed_flow *flow = scap_held_flow(packet);
	struct scap_tail_scan unframed = { 0 };
	struct scap_admission admission;

	if (!flow || packet->tail)
		return;
	/* What is known of the flow's framing is of the packets that are arriving now. */
	admission = (struct scap_admission){ .flow = flow,
					     .tail_scan = &unframed,
					     .frame = &packet->view.frame,
					     .layout = scap_held_layout(screen->store, packet),
					     .segment = packet->segment };
	scap_screen_note(screen, &admission, packet);
}

enum scap_hit scap_screen_note_untracked(struct scap_screen *screen,
					 const struct scap_feed_flow *flow,
					 struct scap_held_packet *packet)
{
	const struct scap_segment *segment = &packet->segment;
	struct scap_subject subject = scap_scan_subject(flow, segment->side);
	struct scap_packet layout;

	if (segment->offset > 0 || flow->level != packet->level || flow->cold ||
	    (segment->tcp && (segment->len || !scap_flow_is_unanswered(flow))) ||
	    flow->core.half[segment->side].bytes > segment->len ||
	    scap_head_is_never_cut(screen->policy, flow))
		return SCAP_HIT_NONE;
	layout = scap_held_layout(screen->store, packet);
	if (layout.end_at > packet->view.frame.captured_len || segment->fragment)
		return SCAP_HIT_NONE;
	packet->depth = segment->side == flow->core.client ? SCAP_DEPTH_FIRST_PACKET :
							     SCAP_DEPTH_FIRST_MESSAGE;
	packet->scanned = scap_scan_pay_for_head(screen->scan, segment->len, true);
	if (!packet->scanned || !segment->len)
		return SCAP_HIT_NONE;
	return scap_scanner_scan(screen->scan->scanner, &subject, packet->data + layout.payload_at,
				 segment->len, 0);
}

enum scap_hit scap_screen_hit_of_hosts(struct scap_screen *screen,
				       const struct scap_feed_flow *flow)
{
	const union scap_flow_key *key = &flow->core.key;
	int client = flow->core.client;
	struct scap_subject subject = scap_scan_subject(flow, client);

	if (!screen->scan->scanner)
		return SCAP_HIT_NONE;
	return scap_scanner_judge_flow(screen->scan->scanner, &subject, key->ip_version,
				       (const uint8_t *)key->address[client],
				       (const uint8_t *)key->address[!client]);
}
