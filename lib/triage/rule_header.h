/* SPDX-License-Identifier: GPL-2.0-only */
/* The part of a rule before its options: action, protocol, addresses and ports. */
#ifndef SCAP_TRIAGE_RULE_HEADER_H
#define SCAP_TRIAGE_RULE_HEADER_H

#include "lib/triage/scope.h"

struct scap_rule_header {
	struct scap_scope scope;
	struct scap_ports usual_ports;	 /* of the protocol, which the engine detects on any */
	struct scap_ports service_ports; /* the same, also where the service may move to others */
	const char *protocol, *source, *destination; /* in the text */
	bool only_alerts;
	bool spans_directions; /* written with =>, so its contents are in request and response */
	bool is_encoded;       /* the protocol compresses or encrypts its fields */
	char *options;	       /* after the opening parenthesis; NULL if there is none */
};

bool scap_rule_header_is_directive(const char *text);

/* Changes the text. Returns what is wrong with it, or NULL. */
const char *scap_rule_header_parse(char *text, bool is_snort3, struct scap_rule_header *header);

/* Adds what carries a service of Snort 3, which matches its rules whatever the header's protocol.
 */
void scap_rule_header_add_service(struct scap_rule_header *header, const char *service);

#endif
