/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Version 1 of the Community ID, the flow hash by which logs are joined. Where Suricata departs
 * from the specification, for protocols without ports, this follows Suricata.
 */
#ifndef SCAP_BASE_COMMUNITY_ID_H
#define SCAP_BASE_COMMUNITY_ID_H

#include "core/frame.h"
#include "core/packet.h"

#define SCAP_COMMUNITY_ID_SIZE 32
#define SCAP_MOST_PSEUDO_PORTS 8

/*
 * Suricata hashes an ICMP type or a part of ESP's SPI in place of ports. A key has neither, so
 * one flow here can be several there. These are the latest pairs, by the key's sides.
 */
struct scap_pseudo_ports {
	uint16_t list[SCAP_MOST_PSEUDO_PORTS][2];
	uint8_t count, oldest;
	bool incomplete; /* a pair has been pushed out, or packets were dropped unseen */
};

static inline bool scap_protocol_has_ports(unsigned int protocol)
{
	return protocol == SCAP_PROTO_TCP || protocol == SCAP_PROTO_UDP ||
	       protocol == SCAP_PROTO_SCTP;
}

bool scap_protocol_has_pseudo_ports(unsigned int protocol);

/* For each packet of a flow. Does nothing for other protocols. */
void scap_pseudo_ports_note(struct scap_pseudo_ports *ports, const struct scap_frame *frame,
			    const struct scap_packet *packet);

/* ports are by the key's sides. NULL leaves them out, as the specification does without any. */
void scap_community_id(const union scap_flow_key *key, const uint16_t *ports, uint16_t seed,
		       char text[SCAP_COMMUNITY_ID_SIZE]);

#endif
