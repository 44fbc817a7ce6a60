/* SPDX-License-Identifier: GPL-2.0-only */
/* The three forms of the report. What comes from a rule file is escaped, so that it stays text. */
#ifndef SCAP_TOOLS_RULES_PRINT_H
#define SCAP_TOOLS_RULES_PRINT_H

#include "lib/triage/rule.h"

/* counts has the number of rules for each reason. */
void rules_print_summary(const uint64_t *counts, uint64_t files);
void rules_print_line(const struct scap_statement *statement, const struct scap_rule *rule);
void rules_print_json(const struct scap_statement *statement, const struct scap_rule *rule);

#endif
