/* SPDX-License-Identifier: GPL-2.0-only */
/* PCRE2 with bounded work, for the patterns that Hyperscan can only approximate. */
#ifndef SCAP_TOOLS_CONFIRM_H
#define SCAP_TOOLS_CONFIRM_H

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "tools/scan/pattern.h"

/* One for each worker. */
struct confirmer;

enum confirm_ending {
	CONFIRM_MORE_FOLLOWS,
	CONFIRM_CUT_SHORT, /* nothing more will be seen, though the stream went on */
	CONFIRM_STREAM_ENDS,
};

enum confirm_result {
	CONFIRM_NO,
	CONFIRM_YES,
	CONFIRM_UNDECIDED, /* it depends on bytes to come */
	CONFIRM_TOO_COSTLY,
};

struct confirm_search {
	const char *subject;
	size_t len;
	size_t start,
		end; /* start says where to begin; both are set to a match, or a partial one */
};

/* Returns NULL, and says why, if the pattern is wrong. */
pcre2_code *confirm_compile(const struct pattern *pattern, bool for_searching);

struct confirmer *confirmer_create(void);
void confirmer_free(struct confirmer *confirmer);

/* Sets the work that the next searches may do together, in proportion to their subject. */
void confirmer_grant(struct confirmer *confirmer, size_t subject_len);
enum confirm_result confirm(struct confirmer *confirmer, const pcre2_code *code,
			    struct confirm_search *search, enum confirm_ending ending);

#endif
