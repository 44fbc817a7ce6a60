/* SPDX-License-Identifier: GPL-2.0-only */
/* Gives the engine the packets that a stop or a crash has left on a spool, once. */
#ifndef SCAP_TOOLS_REINSPECT_SPOOLS_H
#define SCAP_TOOLS_REINSPECT_SPOOLS_H

#include "tools/reinspect/job.h"

/* It leaves out those that an archive has, since there their flows are whole. */
bool spools_inspect(struct job *job);

#endif
