/* SPDX-License-Identifier: GPL-2.0-only */
/* scapctl rules: which rules triage covers, and how each is protected under load. */
#ifndef SCAP_TOOLS_RULES_REPORT_H
#define SCAP_TOOLS_RULES_REPORT_H

#include <stdbool.h>
#include <stddef.h>

#include "lib/triage/statements.h"

enum rules_format { RULES_SUMMARY, RULES_EACH, RULES_JSON };

/* False if a file could not be read or a rule parsed; the rest are still reported. */
bool rules_report(char *const *paths, size_t count, const struct scap_paths *settings,
		  enum scap_syntax syntax, enum rules_format format);

#endif
