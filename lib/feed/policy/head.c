/* SPDX-License-Identifier: GPL-2.0-only */
/* Which of a flow's bytes are head: its first, each new request's, and those after an alert. */
#include "lib/feed/shard/shard.h"

/* Renewed heads may take one in this many of a connection's bytes, beyond their first allowance. */
#define BYTES_PER_RENEWED_BYTE 16

/* A queued tail moves up with its flow only if it is a small part of the memory. */
#define MEMORY_PER_PROMOTED_TAIL 16

static int64_t varied(const struct scap_lane *lane, const struct scap_head *head, int64_t limit)
{
	return limit +
	       limit * head->luck / 256 * (int64_t)lane->config.options->cutoff_jitter / 100;
}

/* A client's port counts for nothing, since it can choose any. */
static bool is_listed(const struct scap_endpoints *endpoints, const struct scap_flow *flow)
{
	bool client_is_known = (flow->half[0].flags | flow->half[1].flags) & SCAP_HALF_SYN;
	const union scap_flow_key *key = &flow->key;

	for (int side = 0; side < 2; side++)
		if (scap_endpoints_match(endpoints, key->ip_version, key->address[side],
					 client_is_known && side == flow->client ? 0 :
										   key->port[side]))
			return true;
	return false;
}

void scap_head_begin(struct scap_lane *lane, struct scap_feed_flow *flow)
{
	const struct scap_options *options = lane->config.options;
	struct scap_head *head = &flow->head;

	/* The hash is keyed, and the serial tells the connections of one tuple apart. */
	head->luck = (uint8_t)((flow->core.hash ^ flow->serial) * 0x9e3779b1U >> 24);
	head->size = varied(lane, head, (int64_t)options->head);
	head->never_cut = is_listed(&options->never_cut, &flow->core) ||
			  is_listed(&lane->host_limits.never_cut, &flow->core);
}

void scap_head_renew(struct scap_feed_flow *flow, const struct scap_segment *segment)
{
	for (int side = 0; side < 2; side++)
		flow->head.start[side] = SCAP_MAX(
			flow->core.half[side].next - (side == segment->side ? segment->len : 0), 0);
}

int64_t scap_head_end(const struct scap_feed_flow *flow, int side)
{
	const struct scap_head *head = &flow->head;

	if (head->never_cut)
		return SCAP_NO_CUTOFF;
	return SCAP_MAX(head->start[side] + head->size, head->promoted_to[side]);
}

int64_t scap_head_cutoff(const struct scap_lane *lane, const struct scap_feed_flow *flow, int side)
{
	int64_t cutoff = lane->level[flow->level].cutoff;

	if (!lane->backlogged || cutoff == SCAP_NO_CUTOFF)
		return SCAP_NO_CUTOFF;
	return flow->head.start[side] + varied(lane, &flow->head, cutoff);
}

static bool may_renew(const struct scap_lane *lane, const struct scap_feed_flow *flow, int side,
		      enum scap_worth worth)
{
	const struct scap_half *half = flow->core.half;
	uint64_t heads = lane->config.options->renewed_heads;
	uint64_t earned = (uint64_t)(half[0].bytes + half[1].bytes) / BYTES_PER_RENEWED_BYTE;

	return heads &&
	       flow->head.renewed_bytes[side] <= (heads - 1) * (uint64_t)flow->head.size + earned &&
	       scap_shed_affords(lane, flow->level, worth);
}

/* A request is new if its client has heard from the server since its last. The kernel may have
 * dropped what it heard, so only the ACK tells. */
static void note_request(struct scap_lane *lane, const struct scap_trial *trial)
{
	const struct scap_segment *segment = &trial->segment;
	struct scap_feed_flow *flow = trial->flow;
	int client = segment->side, server = !client;
	const struct scap_half *heard = &flow->core.half[server];
	int64_t received = flow->received[client];
	struct scap_head *head = &flow->head;

	if (segment->acked <= head->request_acked || segment->offset + segment->len <= received ||
	    segment->offset > flow->core.half[client].next || scap_trial_is_corrupt(trial))
		return;
	/* Its first segment may be yet to come. */
	if (may_renew(lane, flow, client, SCAP_WORTH_A_WAIT))
		head->start[client] = segment->offset - received < head->size / 2 ?
					      SCAP_MIN(received, segment->offset) :
					      segment->offset;
	if (heard->packets && may_renew(lane, flow, server, SCAP_WORTH_SPARE_TIME)) {
		if (scap_reason_is_passing(flow->disposition.cut_reason[server]))
			scap_offload_remove(lane, flow);
		head->start[server] = SCAP_MIN(segment->acked, heard->next);
	}
	head->request_acked =
		heard->packets ? SCAP_MIN(segment->acked, heard->next) : segment->acked;
}

bool scap_head_note(struct scap_lane *lane, const struct scap_trial *trial)
{
	const struct scap_segment *segment = &trial->segment;
	struct scap_feed_flow *flow = trial->flow;
	struct scap_head *head = &flow->head;
	int side = segment->side;

	if (!segment->len || head->never_cut)
		return false;
	if (segment->tcp_flags & SCAP_TCP_ACK && side == flow->core.client &&
	    !flow->disposition.reason)
		note_request(lane, trial);
	if (!scap_flow_is_past(flow, segment, head->size))
		return false;
	if (segment->offset >= head->start[side] &&
	    segment->offset < head->start[side] + head->size) {
		head->renewed_bytes[side] += scap_trial_is_corrupt(trial) ? 0 : segment->len;
		return false;
	}
	if (head->promoted_to[side] && !scap_shed_affords(lane, flow->level, SCAP_WORTH_SPARE_TIME))
		head->promoted_to[side] = 0;
	return segment->offset >= head->promoted_to[side];
}

/* Not to a higher level: whoever can raise an alert could then starve every other flow. */
void scap_lane_promote(struct scap_lane *lane, const struct scap_feed_packet *packet)
{
	int64_t more = (int64_t)lane->config.options->promote;
	size_t most_moved = SCAP_MIN(
		scap_arena_capacity(&lane->packets.arena) / MEMORY_PER_PROMOTED_TAIL, (size_t)more);
	struct scap_feed_flow *flow;

	pthread_mutex_lock(&lane->lock);
	flow = scap_held_flow((const struct scap_held_packet *)packet);
	if (more && flow && !flow->disposition.reason &&
	    scap_shed_affords(lane, flow->level, SCAP_WORTH_SPARE_TIME)) {
		if (flow->disposition.state == SCAP_DISPOSITION_CUT)
			scap_offload_remove(lane, flow);
		lane->counters.promotions += !flow->head.promoted_to[0];
		for (int side = 0; side < 2; side++)
			flow->head.promoted_to[side] = flow->core.half[side].next + more;
		scap_tails_promote(lane, flow, most_moved);
	}
	pthread_mutex_unlock(&lane->lock);
}
