/* SPDX-License-Identifier: GPL-2.0-only */
/* Gives a task the traffic that its request asks for, from wherever the capture has it. */
#ifndef SCAP_TOOLS_AGENT_WATCH_H
#define SCAP_TOOLS_AGENT_WATCH_H

#include "tools/agent/task.h"
#include "tools/agent/traffic.h"

/* The traffic has only its sink and context so far. Returns false, and says why, on a failure. */
bool watch_run(struct traffic *traffic, const struct order *order);

/*
 * Tells the sink of the last gaps, and returns the start of a task's result: from when to when it
 * has watched, and why not for longer.
 */
json_t *watch_conclude(struct traffic *traffic, const struct order *order);

#endif
