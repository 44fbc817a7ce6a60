/* SPDX-License-Identifier: GPL-2.0-only */
/* What the simulation's wire and its engine share. */
#ifndef SCAP_TESTS_SIMULATED_ENGINE_H
#define SCAP_TESTS_SIMULATED_ENGINE_H

#include "tests/unit/simulation.h"

#define SIM_FIRST_PORT 10000
#define UNKNOWN_ETHERTYPE 0x88b5
#define UNKNOWN_TUNNEL_PORT 9999

/* Is for each frame that is sent, in order. */
void sim_note_wire(struct sim *sim, const struct scap_feed_packet *view);

/* Returns what the packet has cost. */
uint32_t sim_inspect(struct sim *sim, const struct scap_feed_packet *view);

#endif
