/* SPDX-License-Identifier: GPL-2.0-only */
/* A short list of networks and ports, as in "198.18.0.0/24, 2001:db8::1, 22, 8000-8080". */
#ifndef SCAP_BASE_ENDPOINTS_H
#define SCAP_BASE_ENDPOINTS_H

#include <stddef.h>
#include <stdint.h>

#include "lib/base/message.h"

#define SCAP_MAX_ENDPOINTS 64

/* All zeros is the empty list, and a copy is independent of its original. */
struct scap_endpoints {
	struct scap_endpoint {
		uint8_t ip_version; /* 0 for a range of ports */
		uint8_t prefix;
		uint16_t first_port, last_port;
		uint8_t address[16];
	} list[SCAP_MAX_ENDPOINTS];
	size_t count;
};

/* Adds each item of text, which commas or spaces divide. what names the list in a message. */
bool scap_endpoints_add(struct scap_endpoints *endpoints, const char *text, const char *what,
			struct scap_error *error);

/* Whether the address, in wire bytes, or the port, in host order, is listed. */
bool scap_endpoints_match(const struct scap_endpoints *endpoints, int ip_version,
			  const void *address, uint16_t port);

#endif
