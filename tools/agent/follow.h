/* SPDX-License-Identifier: GPL-2.0-only */
/* Takes a capture's traffic from its archive, as that grows. It needs no privilege. */
#ifndef SCAP_TOOLS_AGENT_FOLLOW_H
#define SCAP_TOOLS_AGENT_FOLLOW_H

#include "tools/agent/traffic.h"

/* Returns false, and says why, if the archive cannot be read. */
bool follow_archive(struct traffic *traffic, const char *path);

#endif
