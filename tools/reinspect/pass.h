/* SPDX-License-Identifier: GPL-2.0-only */
/* One pass of the second look over one archive. */
#ifndef SCAP_TOOLS_REINSPECT_PASS_H
#define SCAP_TOOLS_REINSPECT_PASS_H

#include "tools/reinspect/job.h"

/* The job's runs and debts are up to date. Sets *paid to how many debts it has settled. */
bool pass_run(struct job *job, const char *archive, size_t *paid);

#endif
