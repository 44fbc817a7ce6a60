/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells the literals, networks and ports that hit too often. */
#ifndef SCAP_TRIAGE_DEMOTION_H
#define SCAP_TRIAGE_DEMOTION_H

#include "lib/triage/network.h"
#include "lib/triage/triage.h"

/* A literal may hit once in this many bytes, and be this many hits ahead. */
#define SCAP_DEMOTION_PERIOD (UINT64_C(2) << 20)
#define SCAP_DEMOTION_BURST 64

#define SCAP_DEMOTION_REPEATERS_LOG 10

/* Each hit is a debt that scanning pays off. What is kept is the time when all will be paid. */
struct scap_demotion {
	uint64_t now;	   /* the count of bytes scanned */
	uint64_t *paid_at; /* for each literal */
	struct scap_repeater {
		uint64_t key; /* a literal and a flow's ports */
		uint64_t paid_at;
	} repeaters[1 << SCAP_DEMOTION_REPEATERS_LOG];
};

/* Counts a hit, and says what it is worth. */
enum scap_hit scap_demotion_judge(struct scap_demotion *demotion, uint32_t id,
				  const struct scap_subject *subject);

bool scap_demotion_holds(const struct scap_demotion *demotion, uint32_t id);

/* One network may hit once in this many flows, and be SCAP_DEMOTION_BURST hits ahead. */
#define SCAP_NETWORK_PERIOD 64

/* All networks together, and one port, may hit once in this many flows, and be this far ahead. */
#define SCAP_SHARE_PERIOD 8
#define SCAP_SHARE_BURST 1024

#define SCAP_FLOW_DEBTS_LOG 10

/* Debts are kept by a hash of what has hit, so they outlast a reload. All zeros is the start. */
struct scap_flow_demotion {
	uint64_t now; /* the count of flows judged */
	uint64_t all_networks;
	uint64_t networks[1 << SCAP_FLOW_DEBTS_LOG], ports[1 << SCAP_FLOW_DEBTS_LOG];
};

/* Counts a flow's hit on each network. Returns rare if one of them is, and otherwise demoted. */
enum scap_hit scap_demotion_judge_networks(struct scap_flow_demotion *demotion,
					   const scap_address_number *networks, unsigned int count);

/* Counts a hit, and returns demoted or, for a port so busy that it sets no flow apart, none. */
enum scap_hit scap_demotion_judge_port(struct scap_flow_demotion *demotion, uint16_t port);

#endif
