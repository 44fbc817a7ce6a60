/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The randomized timer, and what it has learnt of normal traffic. Its clock is the engine's CPU
 * time, which the caller hands in a packet at a time. Since the engine is never interrupted,
 * the expiries can be worked out afterwards: no system timer is set, and no signal is sent.
 */
#ifndef SCAP_WATCHDOG_TIMER_H
#define SCAP_WATCHDOG_TIMER_H

#include "core/hash.h"

/* A packet weighs its length, and this for the work that any packet takes. */
#define SCAP_PACKET_WEIGHT 512

/* CPU time, and the weight of the traffic that took it. */
struct scap_effort {
	uint64_t cost_ns;
	uint64_t weight;
};

struct scap_timer {
	uint64_t low_ns, high_ns;
	uint64_t left_ns;
	bool learns_low, follows_low;
	struct scap_hash_secret secret;
	uint64_t draws;

	struct scap_effort normal;
	uint32_t costs[64]; /* how many packets had a cost of each length in bits */
	uint64_t samples;
};

/* A low of 0 is learnt, and a high of 0 follows low. */
void scap_timer_init(struct scap_timer *timer, uint64_t low_ns, uint64_t high_ns,
		     const struct scap_hash_secret *secret);

/* Lets one packet's time pass. Returns whether the timer expired twice within it. */
bool scap_timer_catches(struct scap_timer *timer, uint64_t cost_ns);

/* Takes this as what a normal packet may cost. */
void scap_timer_learn_low(struct scap_timer *timer, uint64_t cost_ns);

/* Whether it has taken enough packets to have set low by them. */
bool scap_timer_has_learnt(const struct scap_timer *timer);

/* Takes a packet's cost for its weight as normal. */
void scap_timer_learn_rate(struct scap_timer *timer, const struct scap_effort *packet);

/* Whether this is many times the normal cost for its weight. */
bool scap_timer_finds_dear(const struct scap_timer *timer, const struct scap_effort *effort);

#endif
