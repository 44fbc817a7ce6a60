/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/demotion.h"

#include "core/port.h"

#define LIMIT (SCAP_DEMOTION_BURST * SCAP_DEMOTION_PERIOD)
#define REPEAT_COST (SCAP_DEMOTION_PERIOD / 2)
#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

/* False if the debt is now over the limit. Its ceiling bounds the time to recover. */
static bool charge(uint64_t *paid_at, uint64_t now, uint64_t cost, uint64_t limit)
{
	*paid_at = SCAP_MIN(SCAP_MAX(*paid_at, now) + cost, now + limit + limit / 2);
	return *paid_at <= now + limit;
}

bool scap_demotion_holds(const struct scap_demotion *demotion, uint32_t id)
{
	return demotion->paid_at[id] > demotion->now + LIMIT;
}

enum scap_hit scap_demotion_judge(struct scap_demotion *demotion, uint32_t id,
				  const struct scap_subject *subject)
{
	uint64_t key = (uint64_t)(id + 1) << 32 | (uint64_t)subject->source_port << 16 |
		       subject->destination_port;
	struct scap_repeater *repeater =
		&demotion->repeaters[key * GOLDEN_RATIO >> (64 - SCAP_DEMOTION_REPEATERS_LOG)];
	bool repeats = repeater->key == key;

	if (!repeats)
		*repeater = (struct scap_repeater){ .key = key };
	/* One flow loses the literal for itself, before it can spoil it for the others. */
	if (!charge(&repeater->paid_at, demotion->now, SCAP_DEMOTION_PERIOD, LIMIT))
		return SCAP_HIT_DEMOTED;
	return charge(&demotion->paid_at[id], demotion->now,
		      repeats ? REPEAT_COST : SCAP_DEMOTION_PERIOD, LIMIT) ?
		       SCAP_HIT_RARE :
		       SCAP_HIT_DEMOTED;
}

static size_t slot_of(uint64_t key)
{
	return key * GOLDEN_RATIO >> (64 - SCAP_FLOW_DEBTS_LOG);
}

static bool charge_share(uint64_t *paid_at, uint64_t now)
{
	return charge(paid_at, now, SCAP_SHARE_PERIOD, SCAP_SHARE_PERIOD * SCAP_SHARE_BURST);
}

static bool charge_network(struct scap_flow_demotion *demotion, scap_address_number network)
{
	uint64_t key = (uint64_t)(network >> 64) * GOLDEN_RATIO ^ (uint64_t)network;

	return charge(&demotion->networks[slot_of(key)], demotion->now, SCAP_NETWORK_PERIOD,
		      SCAP_NETWORK_PERIOD * SCAP_DEMOTION_BURST);
}

enum scap_hit scap_demotion_judge_networks(struct scap_flow_demotion *demotion,
					   const scap_address_number *networks, unsigned int count)
{
	bool is_rare = false;

	for (unsigned int i = 0; i < count; i++)
		is_rare |= charge_network(demotion, networks[i]);
	/* The lists are public, so a sender could take on each of their addresses in turn. */
	return is_rare && charge_share(&demotion->all_networks, demotion->now) ? SCAP_HIT_RARE :
										 SCAP_HIT_DEMOTED;
}

enum scap_hit scap_demotion_judge_port(struct scap_flow_demotion *demotion, uint16_t port)
{
	return charge_share(&demotion->ports[slot_of(port)], demotion->now) ? SCAP_HIT_DEMOTED :
									      SCAP_HIT_NONE;
}
