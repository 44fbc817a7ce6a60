/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/policy/head.h"

/* Renewed heads may take one in this many of a connection's bytes, beyond their first allowance. */
#define BYTES_PER_RENEWED_BYTE 16

static int64_t varied(const struct scap_policy *policy, const struct scap_head *head, int64_t limit)
{
	return limit +
	       limit * head->jitter / 256 * (int64_t)policy->store->options->cutoff_jitter / 100;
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

bool scap_head_is_never_cut(const struct scap_policy *policy, const struct scap_feed_flow *flow)
{
	return is_listed(&policy->store->options->never_cut, &flow->core) ||
	       is_listed(&policy->host_limits.never_cut, &flow->core);
}

void scap_head_begin(struct scap_policy *policy, struct scap_feed_flow *flow)
{
	const struct scap_options *options = policy->store->options;
	struct scap_head *head = &flow->cold->head;

	/* The hash is keyed, and the serial tells the connections of one tuple apart. */
	head->jitter = (uint8_t)((flow->core.hash ^ flow->serial) * 0x9e3779b1U >> 24);
	head->size = varied(policy, head, (int64_t)options->head);
	head->never_cut = scap_head_is_never_cut(policy, flow);
}

int64_t scap_head_cutoff(const struct scap_policy *policy, const struct scap_feed_flow *flow,
			 int side)
{
	int64_t cutoff = policy->pressure->level[flow->level].cutoff;

	if (!policy->store->backlogged || cutoff == SCAP_NO_CUTOFF)
		return SCAP_NO_CUTOFF;
	/* No rule can match in ciphertext, so all of it goes before any other tail. */
	if (scap_ciphertext_is_likely(&flow->cold->tail_scan.ciphertext[side]))
		cutoff = (int64_t)policy->store->options->head;
	return flow->head_start[side] + varied(policy, &flow->cold->head, cutoff);
}

static bool may_renew(const struct scap_policy *policy, const struct scap_feed_flow *flow, int side,
		      enum scap_worth worth)
{
	const struct scap_half *half = flow->core.half;
	uint64_t heads = policy->store->options->renewed_heads;
	uint64_t earned = (uint64_t)(half[0].bytes + half[1].bytes) / BYTES_PER_RENEWED_BYTE;

	return heads &&
	       flow->cold->head.renewed_bytes[side] <=
		       (heads - 1) * (uint64_t)flow->cold->head.size + earned &&
	       scap_pressure_affords(policy->pressure, flow->level, worth);
}

/*
 * A request is new if its client has heard from the server since its last. The kernel may have
 * dropped what it heard, so only the ACK tells.
 */
static bool begins_request(const struct scap_feed_flow *flow, const struct scap_segment *segment)
{
	int side = segment->side;

	return segment->len && side == flow->core.client && segment->tcp_flags & SCAP_TCP_ACK &&
	       segment->acked > flow->request_acked &&
	       segment->offset + segment->len > flow->received[side] &&
	       segment->offset <= flow->core.half[side].next;
}

/* The request's first segment may be yet to come. */
static int64_t request_start(const struct scap_feed_flow *flow, const struct scap_segment *segment,
			     int64_t head)
{
	int64_t received = flow->received[segment->side];

	return segment->offset - received < head / 2 ? SCAP_MIN(received, segment->offset) :
						       segment->offset;
}

/* Returns how much of the server's payload the client can have heard. */
static int64_t heard_by(const struct scap_feed_flow *flow, const struct scap_segment *segment)
{
	const struct scap_half *server = &flow->core.half[!segment->side];

	return server->packets ? SCAP_MIN(segment->acked, server->next) : segment->acked;
}

static void note_request(struct scap_policy *policy, struct scap_feed_flow *flow,
			 const struct scap_segment *segment)
{
	int client = segment->side, server = !client;

	if (may_renew(policy, flow, client, SCAP_WORTH_A_WAIT))
		flow->head_start[client] = request_start(flow, segment, flow->cold->head.size);
	if (flow->core.half[server].packets &&
	    may_renew(policy, flow, server, SCAP_WORTH_SPARE_TIME)) {
		if (scap_reason_is_load(flow->cold->disposition.cut_reason[server]))
			scap_offload_remove(policy->offload, flow);
		flow->head_start[server] = heard_by(flow, segment);
	}
	flow->request_acked = heard_by(flow, segment);
}

void scap_head_note_hot(const struct scap_policy *policy, struct scap_feed_flow *flow,
			const struct scap_segment *segment)
{
	int client = segment->side, server = !client;

	if (!begins_request(flow, segment))
		return;
	if (policy->store->options->renewed_heads) {
		flow->head_start[client] =
			request_start(flow, segment, (int64_t)policy->store->options->head);
		if (flow->core.half[server].packets)
			flow->head_start[server] = heard_by(flow, segment);
	}
	flow->request_acked = heard_by(flow, segment);
}

bool scap_head_note(struct scap_policy *policy, const struct scap_admission *admission)
{
	const struct scap_segment *segment = &admission->segment;
	struct scap_feed_flow *flow = admission->flow;
	struct scap_head *head = &flow->cold->head;
	int side = segment->side;

	if (!segment->len || head->never_cut)
		return false;
	if (!flow->cold->disposition.reason && begins_request(flow, segment) &&
	    !scap_admission_is_corrupt(admission))
		note_request(policy, flow, segment);
	if (!scap_flow_is_past(flow, segment, head->size))
		return false;
	if (segment->offset >= flow->head_start[side] &&
	    segment->offset < flow->head_start[side] + head->size) {
		head->renewed_bytes[side] +=
			scap_admission_is_corrupt(admission) ? 0 : segment->len;
		return false;
	}
	if (head->promoted_to[side] &&
	    !scap_pressure_affords(policy->pressure, flow->level, SCAP_WORTH_SPARE_TIME))
		head->promoted_to[side] = 0;
	return segment->offset >= head->promoted_to[side];
}
