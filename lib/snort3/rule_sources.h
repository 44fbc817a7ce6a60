/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells triage where a configuration of Snort 3 has its rules. */
#ifndef SCAP_SNORT3_RULE_SOURCES_H
#define SCAP_SNORT3_RULE_SOURCES_H

#include "lib/snort3/config.h"

/* Adds the configuration's file, and the settings that it stands for: see lib/triage/settings.h. */
bool scap_snort3_rule_sources(const struct scap_snort3_config *config, struct scap_paths *found,
			      struct scap_paths *settings, struct scap_error *error);

#endif
