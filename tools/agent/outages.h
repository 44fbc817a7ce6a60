/* SPDX-License-Identifier: GPL-2.0-only */
/* The times at which a capture's link was down, which to an archive or a ring look merely quiet. */
#ifndef SCAP_TOOLS_AGENT_OUTAGES_H
#define SCAP_TOOLS_AGENT_OUTAGES_H

#include "tools/agent/traffic.h"
#include "tools/ctl/record.h"

/* Is for after a watch. It tells the sink of each that the ledger knows of. */
void outages_tell(struct traffic *traffic, const json_t *stats);

#endif
