/* SPDX-License-Identifier: GPL-2.0-only */
/* Pays what the ledger says is owed, once or for as long as the job follows it. */
#ifndef SCAP_TOOLS_REINSPECT_SECOND_LOOK_H
#define SCAP_TOOLS_REINSPECT_SECOND_LOOK_H

#include "tools/reinspect/job.h"

/* The job's engine is open. Returns false if anything has failed. */
bool second_look_run(struct job *job);

#endif
