/* SPDX-License-Identifier: GPL-2.0-only */
/* The three forms of the report. What comes from a rule file is escaped, so that it stays text. */
#ifndef SCAP_TOOLS_RULES_PRINT_H
#define SCAP_TOOLS_RULES_PRINT_H

#include "lib/triage/protection.h"

/* Counts of rules. */
struct rules_tally {
	uint64_t files;
	uint64_t reasons[SCAP_REASONS];
	uint64_t protections[SCAP_PROTECTIONS];
	uint64_t messages[SCAP_MESSAGE_KINDS]; /* of those that a first message protects */
};

void rules_print_summary(const struct rules_tally *tally);
void rules_print_line(const struct scap_statement *statement, const struct scap_rule *rule,
		      struct scap_protection protection);
void rules_print_json(const struct scap_statement *statement, const struct scap_rule *rule,
		      struct scap_protection protection);

#endif
