/* SPDX-License-Identifier: GPL-2.0-only */
/* The options by which the ledger, an export and a hunt choose traffic. All that are given apply.
 */
#ifndef SCAP_TOOLS_CTL_SELECTION_H
#define SCAP_TOOLS_CTL_SELECTION_H

#include <getopt.h>

#include "lib/base/endpoints.h"
#include "tools/ctl/alert.h"

/* clang-format off */
#define SELECTION_OPTIONS \
	{ "host", required_argument, NULL, 'h' }, \
	{ "port", required_argument, NULL, 'p' }, \
	{ "community-id", required_argument, NULL, 'c' }, \
	{ "alert", no_argument, NULL, 'a' }, \
	{ "source", required_argument, NULL, 's' }, \
	{ "from", required_argument, NULL, 'f' }, \
	{ "until", required_argument, NULL, 'u' }
/* clang-format on */

/* All zeros chooses everything. */
struct selection {
	struct scap_endpoints hosts, ports;
	const char *community_id, *source;
	double from, until;
	bool has_from, has_until;
	bool has_alert;
	struct alert alert; /* from standard input */
};

/* Takes one of those options, and ignores any other. It says what is wrong. */
bool selection_take(struct selection *selection, int option, const char *value);

/* Says so if it ends before it begins. */
bool selection_check_times(const struct selection *selection);

/* Is for after the last option. It reads the alert, and says what is wrong. */
bool selection_finish(struct selection *selection);

/* Judges by the addresses, ports and protocol. Ports of 0 are those of a lone fragment. */
bool selection_has_flow(const struct selection *selection, const union scap_flow_key *key);

#endif
