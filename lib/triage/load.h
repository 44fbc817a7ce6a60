/* SPDX-License-Identifier: GPL-2.0-only */
/* Makes a set of literals from rule files, and logs what it could not use. */
#ifndef SCAP_TRIAGE_LOAD_H
#define SCAP_TRIAGE_LOAD_H

#include "lib/triage/literal_set.h"
#include "lib/triage/watch.h"

struct scap_load_tally {
	uint32_t files, rules;
	uint32_t by_coverage[SCAP_COVERAGES];
	bool has_decoder_rules;
};

/* again says that there are earlier literals, which a failure keeps. Returns NULL on failure. */
struct scap_literal_set *scap_triage_load(const struct scap_triage_config *config, bool again,
					  struct scap_watch *watch, struct scap_load_tally *tally,
					  struct scap_error *error);

#endif
