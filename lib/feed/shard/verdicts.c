/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/shard/verdicts.h"

#include "lib/feed/shard/cold_records.h"
#include "lib/feed/shed/tails.h"

/* A queued tail moves up with its flow only if it is a small part of the memory. */
#define MEMORY_PER_PROMOTED_TAIL 16

/* Only triage, on the engine's own files, can tell that it has no such rule. */
static bool may_alert_after_bypass(const struct scap_shard *shard)
{
	const struct scap_options *options = shard->store.options;

	return options->host.alerts_after_bypass && options->bypass != SCAP_BYPASS_ALL &&
	       (!shard->scan.triage || options->triage_rules.count ||
		scap_triage_has_decoder_rules(shard->scan.triage));
}

/* For tunnels, fragments and portless protocols, the engine may mean another flow than ours. */
static struct scap_feed_flow *bypassable_flow(const struct scap_shard *shard,
					      const struct scap_held_packet *packet)
{
	struct scap_feed_flow *flow = packet->flow;

	if (!flow || shard->store.options->bypass == SCAP_BYPASS_NO || packet->segment.fragment)
		return NULL;
	/* Calm means unchanged. Such an engine repeats its verdict, also once there is a backlog.
	 */
	if (!shard->store.backlogged && may_alert_after_bypass(shard))
		return NULL;
	if (scap_held_layout(&shard->store, packet).flags & SCAP_PACKET_TUNNELLED)
		return NULL;
	return packet->segment.tcp || flow->core.key.protocol == SCAP_PROTO_UDP ? flow : NULL;
}

bool scap_verdict_bypass(struct scap_shard *shard, const struct scap_feed_packet *packet,
			 struct scap_bypass *bypass)
{
	const struct scap_held_packet *held = (const struct scap_held_packet *)packet;
	struct scap_feed_flow *flow;

	pthread_mutex_lock(&shard->lock);
	flow = bypassable_flow(shard, held);
	if (flow && scap_cold_attach(shard, flow, true) != SCAP_COLD_ATTACHED)
		flow = NULL;
	/* First, so that the totals include the queued tail. */
	if (flow && bypass && !shard->store.options->dry_run) {
		*bypass = (struct scap_bypass){ .shard = shard,
						.flow = flow,
						.serial = held->serial,
						.side = held->segment.side };
		flow->bypass = bypass;
	}
	if (flow) {
		scap_policy_bypass(&shard->policy, flow, held->serial);
		scap_offload_add(&shard->offload, flow);
	}
	pthread_mutex_unlock(&shard->lock);
	return flow && !shard->store.options->dry_run;
}

bool scap_bypass_covers(const struct scap_feed_packet *cause, const struct scap_feed_packet *packet)
{
	const struct scap_held_packet *first = (const struct scap_held_packet *)cause;
	const struct scap_held_packet *held = (const struct scap_held_packet *)packet;

	return held->flow == first->flow && held->serial == first->serial &&
	       !scap_reason_spares(SCAP_REASON_BYPASS, &held->segment);
}

static void end_bypass(struct scap_shard *shard, struct scap_feed_flow *flow)
{
	if (flow->cold && flow->cold->disposition.state == SCAP_DISPOSITION_BYPASSED)
		scap_policy_end_bypass(&shard->policy, flow);
	else if (flow->shed_reason == SCAP_REASON_BYPASS)
		flow->shed_reason = SCAP_REASON_ORIGINAL;
}

struct scap_bypass_totals scap_bypass_totals(const struct scap_bypass *bypass)
{
	struct scap_bypass_totals totals;

	pthread_mutex_lock(&bypass->shard->lock);
	totals = bypass->totals;
	pthread_mutex_unlock(&bypass->shard->lock);
	return totals;
}

void scap_bypass_release(const struct scap_bypass *bypass)
{
	pthread_mutex_lock(&bypass->shard->lock);
	if (bypass->flow->bypass == bypass)
		bypass->flow->bypass = NULL;
	pthread_mutex_unlock(&bypass->shard->lock);
}

void scap_bypass_end(const struct scap_bypass *bypass)
{
	scap_bypass_release(bypass);
	pthread_mutex_lock(&bypass->shard->lock);
	if (bypass->flow->core.key.ip_version && bypass->flow->serial == bypass->serial)
		end_bypass(bypass->shard, bypass->flow);
	pthread_mutex_unlock(&bypass->shard->lock);
}

/* Not to a higher level: whoever can raise an alert could then starve every other flow. */
void scap_verdict_promote(struct scap_shard *shard, const struct scap_feed_packet *packet)
{
	int64_t more = (int64_t)shard->store.options->promote;
	struct scap_feed_flow *flow;
	size_t most_moved;

	pthread_mutex_lock(&shard->lock);
	most_moved = SCAP_MIN(scap_store_capacity(&shard->store) / MEMORY_PER_PROMOTED_TAIL,
			      (size_t)more);
	flow = scap_held_flow((const struct scap_held_packet *)packet);
	if (flow && shard->archive)
		scap_archive_mark(shard->archive, (struct scap_archive_flow_mark){
							  .key = flow->core.key,
							  .kind = SCAP_ARCHIVE_ALERTED,
							  .start_ns = flow->core.first_ns,
							  .end_ns = packet->frame.time_ns +
								    SCAP_ARCHIVE_ALERT_REACH_NS });
	if (more && flow && scap_cold_attach(shard, flow, true) == SCAP_COLD_ATTACHED &&
	    !flow->cold->disposition.reason &&
	    scap_pressure_affords(&shard->pressure, flow->level, SCAP_WORTH_SPARE_TIME)) {
		if (flow->cold->disposition.state == SCAP_DISPOSITION_CUT)
			scap_offload_remove(&shard->offload, flow);
		shard->store.counters.promotions += !flow->cold->head.promoted_to[0];
		for (int side = 0; side < 2; side++)
			flow->cold->head.promoted_to[side] = flow->core.half[side].next + more;
		scap_tails_promote(&shard->shedder, flow, most_moved);
	}
	pthread_mutex_unlock(&shard->lock);
}
