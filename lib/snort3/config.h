/* SPDX-License-Identifier: GPL-2.0-only */
/* A command line of Snort 3, and the configuration that Snort makes of it. */
#ifndef SCAP_SNORT3_CONFIG_H
#define SCAP_SNORT3_CONFIG_H

#include "lib/base/paths.h"

/* Both are lists of KEY=VALUE. All zeros is a Snort without any option. */
struct scap_snort3_config {
	/* As in -c=snort.lua and --talos=. Those of the table "snort" come first. */
	struct scap_paths options;
	/* As in stream_tcp.session_timeout=180, a policy after another. probe.lua has the keys. */
	struct scap_paths facts;
};

/*
 * Has Snort evaluate the configuration that a command line names. Its options begin at the word
 * first, and the words before that run it. The configuration is the caller's to free even on
 * failure.
 */
bool scap_snort3_config_read(struct scap_snort3_config *config, const struct scap_paths *words,
			     size_t first, struct scap_error *error);
void scap_snort3_config_free(struct scap_snort3_config *config);

/* Adds the options that the words have, and evaluates nothing. */
bool scap_snort3_split_options(const struct scap_paths *words, size_t first,
			       struct scap_paths *options, struct scap_error *error);

/* Returns the last value of the key among the facts of the top policy, or NULL. */
const char *scap_snort3_fact(const struct scap_snort3_config *config, const char *key);
bool scap_snort3_is_true(const struct scap_snort3_config *config, const char *key);

/* Returns the last value of the option, which is empty for a switch; or NULL. */
const char *scap_snort3_option(const struct scap_snort3_config *config, const char *name);

/* Adds one of the options as the word that Snort takes for it. */
bool scap_snort3_add_word(struct scap_paths *words, const char *option, struct scap_error *error);

#endif
