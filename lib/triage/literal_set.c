/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/literal_set.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/triage/growth.h"

/* Bounds the work for one hit. Further conditions widen the last. */
#define MAX_CONDITIONS 16

/*
 * A port group repeats the literals that are for any port. Those beyond group 0 hold at most this
 * many for one kind of traffic, which is about 0.7 s of compiling and 4 MB.
 */
#define MAX_REPEATED 32768

void scap_literal_uses_add(struct scap_literal_uses *uses, const struct scap_literal *literal,
			   const struct scap_condition *condition)
{
	struct scap_literal_use *list =
		scap_grow(uses->list, uses->count, &uses->capacity, sizeof(*list));

	if (!list) {
		uses->out_of_memory = true;
		return;
	}
	uses->list = list;
	list[uses->count++] = (struct scap_literal_use){ *literal, *condition };
}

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

static bool applies(const struct scap_scope *scope, enum scap_traffic traffic)
{
	if (traffic == SCAP_UDP || traffic == SCAP_PORTLESS)
		return scope->protocols & (traffic == SCAP_UDP ? SCAP_OVER_UDP : SCAP_OVER_OTHER);
	return scope->protocols & SCAP_OVER_TCP &&
	       scope->directions &
		       (traffic == SCAP_TCP_TO_SERVER ? SCAP_TO_SERVER : SCAP_TO_CLIENT);
}

static const struct scap_scope *scope_of(const struct scap_literal_set *set, uint32_t id,
					 uint32_t index)
{
	return &set->conditions[set->entries[id].first_condition + index].scope;
}

static bool choose_groups(struct scap_literal_set *set, enum scap_traffic traffic,
			  struct scap_error *error)
{
	struct scap_port_census *census = calloc(1, sizeof(*census));
	uint32_t literals = 0;

	if (!census)
		return scap_fail(error, "out of memory");
	for (uint32_t id = 0; id < set->count; id++) {
		bool used = false;

		for (uint32_t i = 0; i < set->entries[id].condition_count; i++) {
			if (applies(scope_of(set, id, i), traffic)) {
				scap_port_census_add(census, scope_of(set, id, i));
				used = true;
			}
		}
		literals += used;
	}
	if (literals && traffic != SCAP_PORTLESS)
		scap_port_groups_choose(&set->databases[traffic].groups, census,
					MAX_REPEATED / literals);
	free(census);
	return true;
}

static bool belongs(const struct scap_literal_set *set, uint32_t id, enum scap_traffic traffic,
		    int group)
{
	for (uint32_t i = 0; i < set->entries[id].condition_count; i++) {
		const struct scap_scope *scope = scope_of(set, id, i);

		if (applies(scope, traffic) &&
		    scap_port_groups_needing(&set->databases[traffic].groups, scope) >> group & 1)
			return true;
	}
	return false;
}

static char *as_expression(const char *bytes, size_t len)
{
	char *expression = calloc(len + 1, 4);

	for (size_t i = 0; expression && i < len; i++)
		snprintf(expression + 4 * i, 5, "\\x%02x", (uint8_t)bytes[i]);
	return expression;
}

/* Hyperscan 5.4.2 takes a literal that begins with a zero for empty, but not such an expression. */
static bool compile_literals(const char **bytes, const size_t *lengths, const unsigned int *flags,
			     const unsigned int *ids, unsigned int count, hs_database_t **database,
			     hs_compile_error_t **failure)
{
	char **expressions;
	bool ok;

	if (hs_compile_lit_multi(bytes, flags, ids, lengths, count, HS_MODE_BLOCK, NULL, database,
				 failure) == HS_SUCCESS)
		return true;
	hs_free_compile_error(*failure);
	*failure = NULL;
	expressions = calloc(count, sizeof(*expressions));
	ok = expressions;
	for (unsigned int i = 0; ok && i < count; i++) {
		expressions[i] = as_expression(bytes[i], lengths[i]);
		ok = expressions[i];
	}
	ok = ok && hs_compile_multi((const char *const *)expressions, flags, ids, count,
				    HS_MODE_BLOCK, NULL, database, failure) == HS_SUCCESS;
	for (unsigned int i = 0; expressions && i < count; i++)
		free(expressions[i]);
	free(expressions);
	return ok;
}

static bool compile(struct scap_literal_set *set, enum scap_traffic traffic, int group,
		    struct scap_error *error)
{
	hs_database_t **database = &set->databases[traffic].of_group[group];
	const char **bytes = calloc(set->count + 1, sizeof(*bytes));
	unsigned int *flags = calloc(set->count + 1, sizeof(*flags));
	unsigned int *ids = calloc(set->count + 1, sizeof(*ids));
	size_t *lengths = calloc(set->count + 1, sizeof(*lengths));
	bool ok = bytes && flags && ids && lengths;
	hs_compile_error_t *failure = NULL;
	unsigned int count = 0;

	for (uint32_t id = 0; ok && id < set->count; id++) {
		const struct scap_literal *literal = &set->entries[id].literal;

		if (!belongs(set, id, traffic, group))
			continue;
		bytes[count] = (const char *)literal->bytes;
		flags[count] = HS_FLAG_SINGLEMATCH | (literal->nocase ? HS_FLAG_CASELESS : 0);
		lengths[count] = literal->len;
		ids[count++] = id;
	}
	if (ok && count)
		ok = compile_literals(bytes, lengths, flags, ids, count, database, &failure) &&
		     hs_alloc_scratch(*database, &set->scratch) == HS_SUCCESS;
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
	for (int traffic = 0; traffic < SCAP_TRAFFIC_KINDS; traffic++) {
		if (!choose_groups(set, traffic, error))
			goto fail;
		for (int group = 0; group <= set->databases[traffic].groups.last; group++)
			if (!compile(set, traffic, group, error))
				goto fail;
	}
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
	for (int traffic = 0; traffic < SCAP_TRAFFIC_KINDS; traffic++)
		for (int group = 0; group < SCAP_MAX_PORT_GROUPS; group++)
			hs_free_database(set->databases[traffic].of_group[group]);
	scap_network_table_free(&set->tables.networks);
	free(set->conditions);
	free(set->entries);
	free(set);
}
