/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/scan/confirm.h"

#include <stdlib.h>

#include "tools/app/app.h"

#define MATCH_LIMIT 1000000
#define STEPS_PER_SEARCH 100000
#define STEPS_PER_BYTE 64
#define BYTES_SKIPPED_PER_STEP 16
#define STACK_KIB 1024

struct confirmer {
	pcre2_match_data *match;
	pcre2_match_context *context;
	pcre2_jit_stack *stack;
	int64_t steps_left;
	size_t position;
};

pcre2_code *confirm_compile(const struct pattern *pattern, bool for_searching)
{
	uint32_t options = PCRE2_NEVER_UTF | PCRE2_NEVER_UCP |
			   (for_searching ? PCRE2_AUTO_CALLOUT : PCRE2_NO_DOTSTAR_ANCHOR) |
			   (pattern->flags & PATTERN_CASELESS ? PCRE2_CASELESS : 0) |
			   (pattern->flags & PATTERN_DOTALL ? PCRE2_DOTALL : 0) |
			   (pattern->flags & PATTERN_MULTILINE ? PCRE2_MULTILINE : 0);
	PCRE2_UCHAR cause[256];
	PCRE2_SIZE offset;
	int error;
	pcre2_code *code = pcre2_compile((PCRE2_SPTR)pattern->regex, PCRE2_ZERO_TERMINATED, options,
					 &error, &offset, NULL);

	if (!code) {
		pcre2_get_error_message(error, cause, sizeof(cause));
		app_say("%s:%u: %s, at offset %zu of the regex", pattern->file, pattern->line,
			(const char *)cause, offset);
	} else if (for_searching) {
		/* Where this fails, the interpreter takes over. */
		pcre2_jit_compile(code, PCRE2_JIT_COMPLETE | PCRE2_JIT_PARTIAL_HARD);
	}
	return code;
}

/* PCRE2's own limit starts afresh at each position of the subject. This one covers a search. */
static int count_step(pcre2_callout_block *step, void *argument)
{
	struct confirmer *confirmer = argument;
	size_t here = step->current_position;
	size_t moved = here > confirmer->position ? here - confirmer->position : 0;

	confirmer->position = here;
	confirmer->steps_left -= (int64_t)(1 + moved / BYTES_SKIPPED_PER_STEP);
	return confirmer->steps_left < 0 ? PCRE2_ERROR_MATCHLIMIT : 0;
}

struct confirmer *confirmer_create(void)
{
	struct confirmer *confirmer = calloc(1, sizeof(*confirmer));

	if (!confirmer)
		return NULL;
	confirmer->match = pcre2_match_data_create(1, NULL);
	confirmer->context = pcre2_match_context_create(NULL);
	if (!confirmer->match || !confirmer->context) {
		confirmer_free(confirmer);
		return NULL;
	}
	confirmer->stack = pcre2_jit_stack_create(32 << 10, STACK_KIB << 10, NULL);
	pcre2_jit_stack_assign(confirmer->context, NULL, confirmer->stack);
	pcre2_set_heap_limit(confirmer->context, STACK_KIB);
	pcre2_set_match_limit(confirmer->context, MATCH_LIMIT);
	pcre2_set_callout(confirmer->context, count_step, confirmer);
	return confirmer;
}

void confirmer_free(struct confirmer *confirmer)
{
	if (!confirmer)
		return;
	pcre2_match_data_free(confirmer->match);
	pcre2_match_context_free(confirmer->context);
	pcre2_jit_stack_free(confirmer->stack);
	free(confirmer);
}

void confirmer_grant(struct confirmer *confirmer, size_t subject_len)
{
	confirmer->steps_left = STEPS_PER_SEARCH + STEPS_PER_BYTE * (int64_t)subject_len;
}

enum confirm_result confirm(struct confirmer *confirmer, const pcre2_code *code,
			    struct confirm_search *search, enum confirm_ending ending)
{
	static const uint32_t options[] = {
		[CONFIRM_MORE_FOLLOWS] = PCRE2_PARTIAL_HARD,
		[CONFIRM_CUT_SHORT] = PCRE2_NOTEOL,
		[CONFIRM_STREAM_ENDS] = 0,
	};
	const PCRE2_SIZE *found = pcre2_get_ovector_pointer(confirmer->match);
	int result;

	confirmer->position = search->start;
	result =
		pcre2_match(code, (PCRE2_SPTR)search->subject, search->len, search->start,
			    options[ending] | PCRE2_NOTEMPTY, confirmer->match, confirmer->context);
	if (result == PCRE2_ERROR_NOMATCH)
		return CONFIRM_NO;
	if (result < 0 && result != PCRE2_ERROR_PARTIAL)
		return CONFIRM_TOO_COSTLY;
	search->start = found[0];
	search->end = found[1];
	return result < 0 ? CONFIRM_UNDECIDED : CONFIRM_YES;
}
