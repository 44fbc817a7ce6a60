/* SPDX-License-Identifier: GPL-2.0-only */
/* The fleet's state as a table, with a row for each capture and the worst first. */
#ifndef SCAP_TOOLS_FLEET_ROWS_H
#define SCAP_TOOLS_FLEET_ROWS_H

#include "tools/fleet/scope.h"

/*
 * With a history, which it keeps, the rows have rates. It prints at most so many lines. Returns
 * false if any capture is not known to run.
 */
bool rows_print(const struct scope *scope, json_t *history, size_t lines, bool json);

#endif
