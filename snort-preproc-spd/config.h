/* SPDX-License-Identifier: GPL-2.0-only */
/* The options of "preprocessor spd". */
#ifndef SCAP_SPD_CONFIG_H
#define SCAP_SPD_CONFIG_H

#include <limits.h>

#include "lib/base/endpoints.h"

struct spd_config {
	uint32_t limit; /* 0 to adapt */
	uint32_t allowance;
	uint32_t interval;
	bool triage;
	double high, low;
	struct scap_endpoints never_cut;
	char stats_file[PATH_MAX];
};

/* text may be NULL. */
bool spd_config_parse(struct spd_config *config, const char *text, struct scap_error *error);

#endif
