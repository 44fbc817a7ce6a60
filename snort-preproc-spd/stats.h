/* SPDX-License-Identifier: GPL-2.0-only */
/* The counters, in Snort's log and in stats_file. */
#ifndef SCAP_SPD_STATS_H
#define SCAP_SPD_STATS_H

#include "core/port.h"
#include "lib/base/message.h"

struct spd_stats {
	uint64_t packets, skipped, skipped_bytes, rescued, dropped;
	uint64_t flows, flows_cut, flows_promoted;
	uint64_t limit_changes;
	uint32_t limit, lowest_limit;
	uint32_t load_percent;
};

/* Returns a descriptor, or -1. */
int spd_stats_open(const char *path, struct scap_error *error);

/* Appends a line to the file if one is due. The last, with running false, always is. */
void spd_stats_record(int fd, const struct spd_stats *stats, bool running);

void spd_stats_print(const struct spd_stats *stats);

#endif
