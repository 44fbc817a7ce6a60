/* SPDX-License-Identifier: GPL-2.0-only */
/* How a configuration of Snort 3 decodes, tracks and forgets flows. */
#ifndef SCAP_SNORT3_PROFILE_H
#define SCAP_SNORT3_PROFILE_H

#include "lib/config/options.h"
#include "lib/snort3/config.h"

/* Does all that scap_snort3_follow() does but find the rules. */
bool scap_snort3_profile(const struct scap_snort3_config *config, struct scap_options *options,
			 struct scap_error *error);

#endif
