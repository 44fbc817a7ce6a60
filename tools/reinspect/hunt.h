/* SPDX-License-Identifier: GPL-2.0-only */
/* Gives the engine all that an archive has of a selection, and writes every alert. */
#ifndef SCAP_TOOLS_REINSPECT_HUNT_H
#define SCAP_TOOLS_REINSPECT_HUNT_H

#include "tools/reinspect/job.h"

/* The job's engine is open. It leaves the debts as they are. */
bool hunt_run(struct job *job, const char *archive);

#endif
