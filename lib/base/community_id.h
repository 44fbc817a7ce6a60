/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Version 1 of the Community ID, the flow hash by which logs are joined. For protocols without
 * ports, Suricata departs from the specification, which Zeek follows, so such a flow has several.
 */
#ifndef SCAP_BASE_COMMUNITY_ID_H
#define SCAP_BASE_COMMUNITY_ID_H

#include "core/frame.h"
#include "core/packet.h"

#define SCAP_COMMUNITY_ID_SIZE 32
#define SCAP_MOST_PSEUDO_PORTS 8

/*
 * ICMP's type and code, or a part of ESP's SPI, are hashed in place of ports. A key has neither,
 * so one flow here can be several in a log. These are the latest.
 */
struct scap_pseudo_ports {
	struct scap_pseudo_port {
		uint16_t value; /* for ICMP, the type is the high byte */
		uint8_t side;	/* the sender's */
	} list[SCAP_MOST_PSEUDO_PORTS];
	uint8_t count, oldest;
	bool incomplete; /* one has been pushed out, or packets were dropped unseen */
};

/* No two are the same, and Suricata's come first. */
struct scap_community_ids {
	char list[2 * SCAP_MOST_PSEUDO_PORTS][SCAP_COMMUNITY_ID_SIZE];
	int count;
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

/* For a protocol without pseudo-ports. */
void scap_community_id(const union scap_flow_key *key, uint16_t seed,
		       char text[SCAP_COMMUNITY_ID_SIZE]);

/* For a protocol without ports. */
void scap_community_ids(const union scap_flow_key *key, const struct scap_pseudo_ports *ports,
			uint16_t seed, struct scap_community_ids *ids);

/* For any protocol. */
void scap_community_ids_of_flow(const union scap_flow_key *key,
				const struct scap_pseudo_ports *ports, uint16_t seed,
				struct scap_community_ids *ids);

#endif
