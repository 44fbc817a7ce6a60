/* SPDX-License-Identifier: GPL-2.0-only */
/* The options that several commands of the fleet share. Each function says what is wrong. */
#ifndef SCAP_TOOLS_FLEET_OPTIONS_H
#define SCAP_TOOLS_FLEET_OPTIONS_H

#include "tools/broker/request.h"

/* clang-format off */
#define FLEET_OPTIONS \
	{ "credentials", required_argument, NULL, 'C' }, \
	{ "scope", required_argument, NULL, 'O' }, \
	{ "timeout", required_argument, NULL, 'T' }, \
	{ "lease", required_argument, NULL, 'L' }, \
	{ "json", no_argument, NULL, 'j' }

#define WATCH_OPTIONS \
	{ "for", required_argument, NULL, 'F' }, \
	{ "from", required_argument, NULL, 'f' }, \
	{ "until", required_argument, NULL, 'u' }, \
	{ "budget", required_argument, NULL, 'B' }
/* clang-format on */

/* A request must hold it and all else, even if each byte needs escaping. */
#define FLEET_MOST_EXPRESSION 4096

/* All zeros are the defaults. */
struct fleet_options {
	const char *credentials, *scope;
	uint64_t timeout_ms, lease_ms;
	bool json;
	struct selection selection; /* a watch has only its times */
	uint64_t for_ms, budget_ms;
	char expression[FLEET_MOST_EXPRESSION];
};

/* Takes one of those options or of a selection's, with optarg, and ignores any other. */
bool fleet_options_take(struct fleet_options *options, int option);

bool fleet_options_take_duration(const char *flag, uint64_t least_ms, uint64_t most_ms,
				 uint64_t *ms);

/* Takes the words of a BPF expression. */
bool fleet_options_take_expression(struct fleet_options *options, char *const *words);

/* Is for after the last option of a watch, which lasts this long unless they say otherwise. */
bool fleet_options_settle_watch(struct fleet_options *options, uint64_t default_ms);

/* Adds the watch to a request that is about to be sent. */
void fleet_options_add_watch(const struct fleet_options *options, json_t *request);

#endif
