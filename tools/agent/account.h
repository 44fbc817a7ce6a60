/* SPDX-License-Identifier: GPL-2.0-only */
/* What a sensor's own account says of a watch, and neither an archive nor a ring shows. */
#ifndef SCAP_TOOLS_AGENT_ACCOUNT_H
#define SCAP_TOOLS_AGENT_ACCOUNT_H

#include "tools/agent/traffic.h"
#include "tools/ctl/record.h"

/*
 * Is for after the watch. It tells the sink when the link was down. Returns true if the sensor's
 * BPF filter has rejected packets in that time.
 */
bool account_review(struct traffic *traffic, const json_t *stats);

#endif
