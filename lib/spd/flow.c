/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/spd/flow.h"

/* A flow's limit is up to a quarter above the common one. */
#define STRETCH_SCALE 1024

/* An allowance shrinks with an adaptive limit, or a noisy rule would crowd out all other heads. */
#define MOST_PROMOTION 8

/*
 * A new head is this many packets with payload. Each runs up a debt, of which each packet past
 * the limit pays off one, so a chatty flow is not all head.
 */
#define NEW_HEAD 4
#define HEAD_PRICE 8
#define MOST_DEBT 128

static uint32_t size_of(const struct scap_spd_flow *flow, const struct scap_spd_policy *policy)
{
	uint64_t size = flow->packets;
	uint64_t least = policy->adaptive ? size / MOST_PROMOTION : 0;

	if (flow->alerted)
		size = SCAP_MAX(size - SCAP_MIN(size, policy->allowance), least);
	if (policy->adaptive)
		size = size * STRETCH_SCALE / (STRETCH_SCALE + flow->stretch);
	return (uint32_t)size;
}

static bool is_new_head(struct scap_spd_flow *flow, bool turned)
{
	if (turned)
		flow->head_left = NEW_HEAD;
	/* Half of the budget is kept for first packets, which hold the requests. */
	if (!flow->head_left || flow->debt + HEAD_PRICE > (turned ? MOST_DEBT : MOST_DEBT / 2)) {
		flow->head_left = 0;
		return false;
	}
	flow->head_left--;
	flow->debt += HEAD_PRICE;
	return true;
}

/* An engine reassembles only what is acknowledged. True if this packet completes that. */
static bool settles_peer(struct scap_spd_flow *flow, const struct scap_spd_packet *packet)
{
	int peer = !packet->side;

	if (!flow->unacknowledged[peer] || !packet->has_ack ||
	    (int32_t)(packet->acknowledged - flow->inspected_end[peer]) < 0)
		return false;
	flow->unacknowledged[peer] = false;
	return true;
}

static void note_inspected(struct scap_spd_flow *flow, const struct scap_spd_packet *packet)
{
	uint32_t end = packet->sequence + packet->payload_len;
	int side = packet->side;

	if (!packet->tcp || !packet->payload_len)
		return;
	if (!flow->unacknowledged[side] || (int32_t)(end - flow->inspected_end[side]) > 0)
		flow->inspected_end[side] = end;
	flow->unacknowledged[side] = flow->unflushed[side] = true;
}

struct scap_spd_verdict scap_spd_flow_judge(struct scap_spd_flow *flow,
					    const struct scap_spd_policy *policy,
					    const struct scap_spd_packet *packet)
{
	struct scap_spd_verdict verdict = { .action = SCAP_SPD_INSPECT };
	bool turned = packet->payload_len && packet->side != flow->last_side;
	bool settles = settles_peer(flow, packet);
	int peer = !packet->side;
	uint32_t size;

	if (packet->payload_len)
		flow->last_side = packet->side;
	if (flow->packets < UINT32_MAX)
		flow->packets++;
	size = size_of(flow, policy);
	if (size <= policy->limit) {
		note_inspected(flow, packet);
		verdict.size = size;
		return verdict;
	}

	if (flow->debt)
		flow->debt--;
	verdict.flush = flow->unflushed[peer] && !flow->unacknowledged[peer];
	if (verdict.flush)
		flow->unflushed[peer] = false;
	if (packet->payload_len && policy->adaptive && is_new_head(flow, turned)) {
		note_inspected(flow, packet);
	} else if (!packet->payload_len || !(settles || packet->closes)) {
		verdict.action =
			packet->tcp && !packet->payload_len ? SCAP_SPD_TRACK : SCAP_SPD_SKIP;
		verdict.size = size;
	}
	return verdict;
}
