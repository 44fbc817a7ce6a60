/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The work that a request asks for. A task runs in a process of its own. What it prints is sent in
 * parts, and what it says on standard error becomes the remarks of the ending.
 */
#ifndef SCAP_TOOLS_AGENT_TASK_H
#define SCAP_TOOLS_AGENT_TASK_H

#include "tools/broker/request.h"
#include "tools/broker/subjects.h"

struct order {
	const json_t *request;	/* from the network */
	const json_t *stats;	/* of the capture that it names */
	const json_t *captures; /* of this host; see captures.h */
};

/* Each returns its result, or says why not and returns NULL. */
json_t *task_ledger(const struct order *order);
json_t *task_export(const struct order *order);
json_t *task_measure(const struct order *order);
json_t *task_count_flows(const struct order *order);

#endif
