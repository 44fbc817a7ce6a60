/* SPDX-License-Identifier: GPL-2.0-only */
/* scapctl spool. Each command reports its own errors, and returns whether there were none. */
#ifndef SCAP_TOOLS_SPOOL_COMMANDS_H
#define SCAP_TOOLS_SPOOL_COMMANDS_H

#include <stdbool.h>

bool spool_list(char *const *arguments, int count);

/* name is that of the output, or "-" for standard output. */
bool spool_export(char *const *arguments, int count, const char *name);

#endif
