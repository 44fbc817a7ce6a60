/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/literal_set.h"

#include <stdlib.h>
#include <string.h>

/* Bounds the work for one hit. Further conditions widen the last. */
#define MAX_CONDITIONS 16

static int compare_uses(const void *one, const void *other)
{
	return memcmp(one, other, sizeof(struct scap_literal_use));
}

static void add_condition(struct scap_literal_set *set, struct scap_set_entry *entry,
			  const struct scap_condition *condition)
{
	struct scap_condition *last;

	if (entry->condition_count < MAX_CONDITIONS) {
		set->conditions[entry->first_condition + entry->condition_count++] = *condition;
		return;
	}
	last = &set->conditions[entry->first_condition + MAX_CONDITIONS - 1];
	*last = (struct scap_condition){ .scope = last->scope };
	if (memcmp(&last->scope, &condition->scope, sizeof(last->scope)) != 0)
		last->scope = (struct scap_scope){
			.protocols = last->scope.protocols | condition->scope.protocols,
			.directions = last->scope.directions | condition->scope.directions,
		};
}

static void gather(struct scap_literal_set *set, const struct scap_literal_use *uses, size_t count)
{
	struct scap_set_entry *entry = NULL;

	for (size_t i = 0; i < count; i++) {
		if (i && compare_uses(&uses[i - 1], &uses[i]) == 0)
			continue;
		if (!entry ||
		    memcmp(&entry->literal, &uses[i].literal, sizeof(entry->literal)) != 0) {
			uint32_t first =
				entry ? entry->first_condition + entry->condition_count : 0;

			entry = &set->entries[set->count++];
			*entry = (struct scap_set_entry){ uses[i].literal, first, 0 };
		}
		add_condition(set, entry, &uses[i].condition);
	}
}

static bool belongs(const struct scap_literal_set *set, const struct scap_set_entry *entry,
		    enum scap_database database)
{
	int direction = database == SCAP_TCP_TO_SERVER ? SCAP_TO_SERVER : SCAP_TO_CLIENT;

	for (uint32_t i = 0; i < entry->condition_count; i++) {
		const struct scap_scope *scope = &set->conditions[entry->first_condition + i].scope;

		if (database == SCAP_NOT_TCP ?
			    scope->protocols != SCAP_OVER_TCP :
			    scope->protocols & SCAP_OVER_TCP && scope->directions & direction)
			return true;
	}
	return false;
}

static bool compile(struct scap_literal_set *set, enum scap_database database,
		    struct scap_error *error)
{
	const char **bytes = calloc(set->count + 1, sizeof(*bytes));
	unsigned int *flags = calloc(set->count + 1, sizeof(*flags));
	unsigned int *ids = calloc(set->count + 1, sizeof(*ids));
	size_t *lengths = calloc(set->count + 1, sizeof(*lengths));
	bool ok = bytes && flags && ids && lengths;
	hs_compile_error_t *failure = NULL;
	unsigned int count = 0;

	for (uint32_t id = 0; ok && id < set->count; id++) {
		const struct scap_literal *literal = &set->entries[id].literal;

		if (!belongs(set, &set->entries[id], database))
			continue;
		bytes[count] = (const char *)literal->bytes;
		flags[count] = HS_FLAG_SINGLEMATCH | (literal->nocase ? HS_FLAG_CASELESS : 0);
		lengths[count] = literal->len;
		ids[count++] = id;
	}
	if (ok && count)
		ok = hs_compile_lit_multi(bytes, flags, ids, lengths, count, HS_MODE_BLOCK, NULL,
					  &set->databases[database], &failure) == HS_SUCCESS &&
		     hs_alloc_scratch(set->databases[database], &set->scratch) == HS_SUCCESS;
	if (!ok)
		scap_fail(error, "cannot compile the literals of the rules: %s",
			  failure ? failure->message : "out of memory");
	hs_free_compile_error(failure);
	free(lengths);
	free(ids);
	free(flags);
	free(bytes);
	return ok;
}

struct scap_literal_set *scap_literal_set_compile(struct scap_literal_use *uses, size_t count,
						  struct scap_error *error)
{
	struct scap_literal_set *set = calloc(1, sizeof(*set));

	if (set) {
		atomic_init(&set->references, 1);
		set->entries = calloc(count + 1, sizeof(*set->entries));
		set->conditions = calloc(count + 1, sizeof(*set->conditions));
	}
	if (!set || !set->entries || !set->conditions) {
		scap_fail(error, "out of memory");
		goto fail;
	}
	if (count && hs_valid_platform() != HS_SUCCESS) {
		scap_fail(error, "Hyperscan cannot run on this processor; set triage=no");
		goto fail;
	}
	if (count)
		qsort(uses, count, sizeof(*uses), compare_uses);
	gather(set, uses, count);
	for (int database = 0; database < SCAP_DATABASES; database++)
		if (!compile(set, database, error))
			goto fail;
	return set;

fail:
	scap_literal_set_put(set);
	return NULL;
}

void scap_literal_set_put(struct scap_literal_set *set)
{
	if (!set || atomic_fetch_sub(&set->references, 1) > 1)
		return;
	hs_free_scratch(set->scratch);
	for (int database = 0; database < SCAP_DATABASES; database++)
		hs_free_database(set->databases[database]);
	free(set->conditions);
	free(set->entries);
	free(set);
}
