/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/scan/database.h"

#include <stdlib.h>
#include <string.h>

#include "tools/app/budget.h"

static unsigned hyperscan_flags(const struct database *database, size_t index)
{
	unsigned flags = database->patterns.items[index].flags;
	unsigned mode = database->all_matches ? 0 : HS_FLAG_SINGLEMATCH;

	return (database->compiled[index].code ? HS_FLAG_PREFILTER : mode) |
	       (flags & PATTERN_CASELESS ? HS_FLAG_CASELESS : 0) |
	       (flags & PATTERN_DOTALL ? HS_FLAG_DOTALL : 0) |
	       (flags & PATTERN_MULTILINE ? HS_FLAG_MULTILINE : 0);
}

static bool reject(const struct pattern *pattern, const char *cause)
{
	if (strstr(cause, "HS_FLAG_ALLOWEMPTY"))
		cause = "the pattern must match at least one byte, not counting look-around";
	return app_say("%s:%u: %s", pattern->file, pattern->line, cause);
}

static bool hyperscan_accepts(const struct database *database, size_t index, unsigned *max_width)
{
	hs_compile_error_t *error = NULL;
	hs_expr_info_t *info = NULL;

	if (hs_expression_info(database->patterns.items[index].regex,
			       hyperscan_flags(database, index), &info, &error) != HS_SUCCESS) {
		hs_free_compile_error(error);
		return false;
	}
	*max_width = info->max_width;
	free(info);
	return true;
}

static bool hand_to_pcre(struct database *database, size_t index)
{
	const struct pattern *pattern = &database->patterns.items[index];
	struct compiled_pattern *compiled = &database->compiled[index];
	uint32_t lookbehind = 0;
	unsigned max_width;

	compiled->code = confirm_compile(pattern, true);
	if (!compiled->code)
		return false;
	pcre2_pattern_info(compiled->code, PCRE2_INFO_MAXLOOKBEHIND, &lookbehind);
	/* One byte more, so that ^ and \b do not take the window's edge for the stream's. */
	compiled->context = lookbehind + 1;
	if (compiled->context > database->window / 2)
		return reject(pattern, "its look-behind needs a larger --window");
	compiled->fits_window = hyperscan_accepts(database, index, &max_width) &&
				max_width <= database->window - compiled->context;
	compiled->slot = database->confirmed_count;
	database->confirmed[database->confirmed_count++] = index;
	return true;
}

/* PCRE2 judges the syntax of every regex, so that there is one dialect. */
static bool examine(struct database *database, size_t index)
{
	const struct pattern *pattern = &database->patterns.items[index];
	uint32_t options = 0;
	unsigned max_width;
	pcre2_code *code;

	if (pattern->literal)
		return true;
	code = confirm_compile(pattern, false);
	if (!code)
		return false;
	pcre2_pattern_info(code, PCRE2_INFO_ALLOPTIONS, &options);
	pcre2_code_free(code);
	database->compiled[index].anchored = options & PCRE2_ANCHORED;
	return hyperscan_accepts(database, index, &max_width) || hand_to_pcre(database, index);
}

/* Some patterns prove too large only now. Each gets a second chance as a prefilter. */
static bool recover(struct database *database, const hs_compile_error_t *error)
{
	size_t index = (size_t)error->expression;

	if (error->expression < 0)
		return app_say("cannot compile the patterns: %s", error->message);
	if (database->compiled[index].code)
		return reject(&database->patterns.items[index], error->message);
	return hand_to_pcre(database, index);
}

static bool compile_hyperscan(struct database *database)
{
	unsigned count = (unsigned)database->patterns.count;
	const char **regexes = calloc(count, sizeof(*regexes));
	unsigned *flags = calloc(count, sizeof(*flags)), *ids = calloc(count, sizeof(*ids));
	bool ok = regexes && flags && ids;

	if (!ok)
		app_say("out of memory");
	while (ok && !database->hyperscan) {
		hs_compile_error_t *error = NULL;

		for (unsigned i = 0; i < count; i++) {
			regexes[i] = database->patterns.items[i].regex;
			flags[i] = hyperscan_flags(database, i);
			ids[i] = i;
		}
		if (hs_compile_multi(regexes, flags, ids, count, HS_MODE_STREAM, NULL,
				     &database->hyperscan, &error) != HS_SUCCESS) {
			ok = recover(database, error);
			hs_free_compile_error(error);
		}
	}
	free(regexes);
	free(flags);
	free(ids);
	return ok;
}

static bool equip(const struct database *database, struct scan_worker *worker)
{
	worker->confirmer = confirmer_create();
	worker->subject = malloc(database->window + SCAN_MAX_CHUNK);
	return worker->confirmer && worker->subject &&
	       hs_alloc_scratch(database->hyperscan, &worker->scratch) == HS_SUCCESS;
}

bool database_compile(struct database *database, const struct app_options *options)
{
	size_t count = database->patterns.count;

	if (hs_valid_platform() != HS_SUCCESS)
		return app_say("Hyperscan does not run on this processor");
	hs_set_stream_allocator(budget_alloc, budget_free);
	database->window = (size_t)options->window;
	database->all_matches = options->all_matches;
	database->compiled = calloc(count, sizeof(*database->compiled));
	database->confirmed = calloc(count, sizeof(*database->confirmed));
	database->workers = calloc((size_t)options->workers, sizeof(*database->workers));
	if (!database->compiled || !database->confirmed || !database->workers)
		return app_say("out of memory");
	for (size_t i = 0; i < count; i++)
		if (!examine(database, i))
			return false;
	if (!compile_hyperscan(database))
		return false;
	if (!database->confirmed_count)
		database->window = SCAN_MIN_WINDOW;
	while (database->worker_count < (size_t)options->workers)
		if (!equip(database, &database->workers[database->worker_count++]))
			return app_say("out of memory");
	return true;
}

void database_free(struct database *database)
{
	for (size_t i = 0; i < database->worker_count; i++) {
		hs_free_scratch(database->workers[i].scratch);
		confirmer_free(database->workers[i].confirmer);
		free(database->workers[i].subject);
	}
	for (size_t i = 0; database->compiled && i < database->patterns.count; i++)
		pcre2_code_free(database->compiled[i].code);
	hs_free_database(database->hyperscan);
	free(database->workers);
	free(database->confirmed);
	free(database->compiled);
	pattern_list_free(&database->patterns);
}
