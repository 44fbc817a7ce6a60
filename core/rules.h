/* SPDX-License-Identifier: GPL-2.0-only */
/* What a capture takes, and the cutoff, priority and policy that it gives to new streams. */
#ifndef SCAP_CORE_RULES_H
#define SCAP_CORE_RULES_H

#include "core/filter.h"

#define SCAP_MAX_CLASSES 64
#define SCAP_MAX_SUBNETS 1024
#define SCAP_UNSET (-2) /* for a direction's cutoff */

struct scap_classes {
	struct {
		struct scap_filter filter;
		int64_t value;
	} list[SCAP_MAX_CLASSES];
	uint64_t count;
};

struct scap_subnet {
	uint8_t address[16];
	uint8_t ip_version, bits, policy, reserved;
};

struct scap_rules {
	struct scap_filter filter;
	struct scap_classes cutoffs, priorities;
	int32_t cutoff, direction_cutoff[2]; /* the client's first */
	uint32_t priority;		     /* of what is in no class */
	uint32_t policy;
	uint32_t subnet_count;
	struct scap_subnet subnets[SCAP_MAX_SUBNETS];
};

struct scap_connection;
struct scap_datagram;

void scap_rules_configure(const struct scap_rules *rules, struct scap_connection *connection,
			  const struct scap_datagram *first);
uint8_t scap_rules_policy(const struct scap_rules *rules, const struct scap_packet *packet);

/* For a flow as a whole: the highest class that matches in either direction, or else -1 and the
 * rules' default. */
int scap_classes_highest(const struct scap_classes *classes, const struct scap_frame *frame,
			 const struct scap_packet *packet);
uint8_t scap_rules_flow_priority(const struct scap_rules *rules, const struct scap_frame *frame,
				 const struct scap_packet *packet);

/* A bit for each priority that the rules can give. */
uint16_t scap_rules_priorities(const struct scap_rules *rules);

#endif
