/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells an archive which flows ageing is to spare, and which no longer. */
#ifndef SCAP_TOOLS_REINSPECT_SPARE_H
#define SCAP_TOOLS_REINSPECT_SPARE_H

#include "tools/reinspect/job.h"

/* Marks the flows of the known alerts that it has not seen yet. A failure is only said. */
void spare_update(struct job *job, const char *archive);

#endif
