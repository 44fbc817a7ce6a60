/* SPDX-License-Identifier: GPL-2.0-only */
/* Reduces a rule of Snort or Suricata to one literal and the traffic that it applies to. */
#ifndef SCAP_TRIAGE_RULE_H
#define SCAP_TRIAGE_RULE_H

#include "lib/triage/coverage.h"
#include "lib/triage/demands.h"
#include "lib/triage/literal.h"
#include "lib/triage/scope.h"
#include "lib/triage/statements.h"

#define SCAP_MAX_RULES 250000
#define SCAP_MAX_SET_OPTIONS 4 /* further ones of a rule are not considered */

/* What a rule asks of a hit. It has no padding, so memcmp() compares two. */
struct scap_condition {
	struct scap_scope scope;
	/* Set for a literal that says too little alone. A hit without them is worth little. */
	struct scap_literal companion;
	struct scap_ports usual_ports;
};

/* A dataset or datarep option. */
struct scap_set_option {
	char *text;
	struct scap_buffer buffer;
	bool has_reputation;
};

struct scap_rule {
	uint32_t gid, sid;   /* the sid is 0 if there is none */
	const char *message; /* in the statement's text; never NULL */
	enum scap_reason reason;
	const char *problem;	     /* for SCAP_REASON_SYNTAX */
	struct scap_literal literal; /* empty unless it is covered, at least partly */
	struct scap_condition condition;
	/* What is left to go by without a literal. The texts are in the statement's. */
	struct scap_demands demands;
	const char *source, *destination;
	struct scap_ports service_ports; /* of its protocol */
	char *iprep; /* the value of its first such option that asks for listed addresses, or NULL
		      */
	struct scap_set_option sets[SCAP_MAX_SET_OPTIONS];
	unsigned int set_count;
	struct scap_literal fingerprint; /* a part of the JA3 or JA4 that it asks for, or empty */
	uint8_t fingerprint_kind;
};

/* Changes the statement's text. False for a part of Snort's configuration, or a rule's state. */
bool scap_rule_parse(const struct scap_statement *statement, struct scap_rule *rule);

#endif
