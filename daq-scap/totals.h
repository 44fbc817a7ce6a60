/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The feed's counters in libdaq's terms. As with the stock modules, "received" leaves out what was
 * dropped. So it must leave out what waits, which may yet be shed: Snort takes a total that falls
 * for a new start.
 */
#ifndef SCAP_DAQ_TOTALS_H
#define SCAP_DAQ_TOTALS_H

#include "lib/report/counters.h"

static inline uint64_t scap_daq_dropped(const struct scap_counters *counters)
{
	return scap_counters_total(counters, SCAP_SHED) + scap_counters_total(counters, SCAP_LOST);
}

static inline uint64_t scap_daq_filtered(const struct scap_counters *counters)
{
	return scap_counters_total(counters, SCAP_FILTERED) +
	       scap_counters_total(counters, SCAP_BYPASSED);
}

#endif
