/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Spreads an interface's packets over several rings with a PACKET_FANOUT_EBPF group.
 *
 * A socket in a group can never be bound again, and a new one would need a privilege that the host
 * has given up. So the group listens on every interface, and its program lets in those that the
 * map names. That also keeps the sockets in their order, which a link that goes down would upset.
 */
#ifndef SCAP_SOURCE_FANOUT_H
#define SCAP_SOURCE_FANOUT_H

#include "lib/source/cut_program.h"
#include "lib/source/packet_ring.h"

/* The rings are not bound yet. Returns the sink's descriptor, or -1. They are then of no use. */
int scap_fanout_join(const struct scap_cut_program *program, const struct scap_packet_ring *rings,
		     unsigned int count, struct scap_error *error);

#endif
