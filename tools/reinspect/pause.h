/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps the second look out of the live engines' way. */
#ifndef SCAP_TOOLS_REINSPECT_PAUSE_H
#define SCAP_TOOLS_REINSPECT_PAUSE_H

#include <stdint.h>

#include "lib/base/paths.h"

/*
 * Has SIGTERM and SIGINT end the work in good order. Unless the work is urgent, it takes the idle
 * class of the CPU and of the disks, which an engine then inherits, and watches these statistics
 * files, or without any the host's sensors.
 */
void pause_set_up(const struct scap_paths *stats_files, bool is_urgent);

bool pause_is_told_to_end(void);

/* Returns true if a running sensor has a backlog. It looks a few times a second. */
bool pause_is_due(void);

/* Returns early, and false, if the work is to end. */
bool pause_sleep(uint64_t ms);

#endif
