/* SPDX-License-Identifier: GPL-2.0-only */
/* Takes the traffic of a capture that has no archive from a ring of its own, with CAP_NET_RAW. */
#ifndef SCAP_TOOLS_AGENT_TAP_H
#define SCAP_TOOLS_AGENT_TAP_H

#include "tools/agent/traffic.h"

/* The watch begins when the ring does. Returns false, and says why, if it cannot capture. */
bool tap_interface(struct traffic *traffic, const char *name);

#endif
