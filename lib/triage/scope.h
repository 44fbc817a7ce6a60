/* SPDX-License-Identifier: GPL-2.0-only */
/* The traffic that a rule applies to. Where that is not certain, a scope takes in more. */
#ifndef SCAP_TRIAGE_SCOPE_H
#define SCAP_TRIAGE_SCOPE_H

#include "lib/triage/triage.h"

#define SCAP_MAX_PORT_RANGES 8

/* All are sets of bits. The last is of the sides of a rule's arrow. */
enum { SCAP_OVER_TCP = 1, SCAP_OVER_UDP = 2, SCAP_OVER_OTHER = 4, SCAP_OVER_ANY = 7 };
enum { SCAP_TO_SERVER = 1, SCAP_TO_CLIENT = 2, SCAP_TO_EITHER = 3 };
enum { SCAP_SOURCE = 1, SCAP_DESTINATION = 2, SCAP_BOTH_SIDES = 3 };

/* All zeros is any port. */
struct scap_ports {
	struct scap_port_ranges {
		uint16_t count;
		struct {
			uint16_t first, last;
		} list[SCAP_MAX_PORT_RANGES];
	} included, excluded;
};

/* It has no padding, so memcmp() compares two. */
struct scap_scope {
	struct scap_ports source, destination;
	uint8_t protocols;
	uint8_t directions;
	uint16_t reversible; /* the ports may change places */
};

/* Takes any, 80, 1024:, !80, $NAME and lists such as [80,8000:8100,![8080,8081]]. */
bool scap_ports_parse(const char *text, struct scap_ports *ports);

bool scap_ports_allow(const struct scap_ports *ports, uint16_t port);

bool scap_scope_fits(const struct scap_scope *scope, const struct scap_subject *subject);

#endif
