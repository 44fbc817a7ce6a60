/* SPDX-License-Identifier: GPL-2.0-only */
/* How much the second look owes, and how fast it pays. */
#ifndef SCAP_TOOLS_RECORDS_DEBT_H
#define SCAP_TOOLS_RECORDS_DEBT_H

#include "tools/ctl/record.h"

/*
 * Adds to a sensor's statistics, if it has a ledger and an archive: owed_flows, owed_bytes,
 * looked_flows, looked_incomplete, looked_bytes, late_alerts, looked_time and look_rate.
 */
void debt_add_to_stats(json_t *stats);

#endif
