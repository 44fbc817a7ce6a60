/* SPDX-License-Identifier: GPL-2.0-only */
/* What triage is told of the flow that some bytes belong to. */
#ifndef SCAP_TRIAGE_SUBJECT_H
#define SCAP_TRIAGE_SUBJECT_H

#include <stdbool.h>
#include <stdint.h>

/* Whose bytes they are. Ports are in host order. */
struct scap_subject {
	uint8_t protocol;
	bool from_client;
	bool client_is_known; /* otherwise rules of both directions apply */
	uint16_t source_port, destination_port;
};

/* The other direction of the same flow. */
static inline struct scap_subject scap_subject_reversed(const struct scap_subject *subject)
{
	return (struct scap_subject){ subject->protocol, !subject->from_client,
				      subject->client_is_known, subject->destination_port,
				      subject->source_port };
}

#endif
