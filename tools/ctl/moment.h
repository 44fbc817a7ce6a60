/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads a time as people and logs write it. */
#ifndef SCAP_TOOLS_CTL_MOMENT_H
#define SCAP_TOOLS_CTL_MOMENT_H

#include <stdbool.h>
#include <stdint.h>

/*
 * ISO 8601 to the day, minute, second or less, in local time unless it has a zone; seconds since
 * the epoch; "now"; or a duration and "ago". All times are seconds since the epoch.
 */
bool moment_parse(const char *text, double now, double *moment);

/* Rounds to the microsecond, which is all that a double holds of such a time. */
uint64_t moment_ns(double moment);

#endif
