/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/address_list.h"

#include <strings.h>

#include "lib/triage/words.h"

#define MAX_NESTING 32
#define MAX_NAME 64

/* Variables that repeat each other can stand for any number of items. */
#define MAX_STEPS (1U << 18)

struct reader {
	struct scap_network_table *table;
	const struct scap_address_variables *variables;
	uint8_t side;
	const char *at;
	/* Brackets and variables that are open. */
	struct {
		const char *resume; /* after the variable; NULL for a bracket */
		int negations;
	} levels[MAX_NESTING];
	int depth, pending_negations;
	bool includes;
};

static const char *look_up(const struct scap_address_variables *variables, const char *name)
{
	const char *value =
		variables->of_snort ? scap_variables_get(variables->of_snort, name) : NULL;

	return value ?: scap_settings_get(variables->settings, SCAP_ADDRESS_GROUPS "%s", name);
}

/* Nearly every flow has an end in the home network, so to name that says nothing: it gives NULL. */
static const char *value_of(const struct scap_address_variables *variables, const char *text,
			    size_t len)
{
	bool parenthesized = len > 2 && text[1] == '(' && text[len - 1] == ')';
	const char *value, *home;
	char name[MAX_NAME];

	if (len >= sizeof(name))
		return NULL;
	len -= parenthesized ? 3 : 1;
	memcpy(name, text + 1 + parenthesized, len);
	name[len] = '\0';
	if (scap_is_one_of(name, "HOME_NET EXTERNAL_NET"))
		return NULL;
	value = look_up(variables, name);
	home = look_up(variables, "HOME_NET");
	return value && home && strcmp(value, home) == 0 ? NULL : value;
}

static enum scap_listing descend(struct reader *reader, const char *resume, int negations)
{
	if (++reader->depth == MAX_NESTING)
		return SCAP_NOT_LISTED;
	reader->levels[reader->depth].resume = resume;
	reader->levels[reader->depth].negations = negations;
	return SCAP_LISTED;
}

static enum scap_listing read_item(struct reader *reader, int negations)
{
	const char *item = reader->at, *value;
	size_t len = strcspn(item, SCAP_SPACE ",]");
	struct scap_address_range range;

	reader->at += len;
	if (*item == '$' && (value = value_of(reader->variables, item, len))) {
		reader->at = value;
		return descend(reader, item + len, negations);
	}
	if (negations > 1)
		return SCAP_NOT_LISTED;
	/* To overlook an exclusion only takes in more. */
	if (!scap_address_range_parse(item, len, &range))
		return negations ? SCAP_LISTED : SCAP_NOT_LISTED;
	/* 0.0.0.0/0 and ::/0 are other words for any. */
	if (!negations && range.first <= SCAP_MAPPED_IPV4 &&
	    range.last >= (SCAP_MAPPED_IPV4 | UINT32_MAX))
		return SCAP_NOT_LISTED;
	reader->includes |= !negations;
	return scap_network_table_add(reader->table, range, reader->side, negations) ?
		       SCAP_LISTED :
		       SCAP_LIST_TOO_LONG;
}

static enum scap_listing step(struct reader *reader)
{
	const char *resume = reader->levels[reader->depth].resume;
	int negations = reader->levels[reader->depth].negations + reader->pending_negations;

	reader->pending_negations = *reader->at == '!' ? reader->pending_negations + 1 : 0;
	switch (*reader->at) {
	case '!':
		reader->at++;
		return SCAP_LISTED;
	case '[':
		reader->at++;
		return descend(reader, NULL, negations);
	case ']':
		reader->at++;
		return !resume && reader->depth-- ? SCAP_LISTED : SCAP_NOT_LISTED;
	case '\0':
		reader->at = resume;
		reader->depth--;
		return resume ? SCAP_LISTED : SCAP_NOT_LISTED;
	default:
		return read_item(reader, negations);
	}
}

enum scap_listing scap_address_list_add(struct scap_network_table *table, const char *text,
					uint8_t side,
					const struct scap_address_variables *variables)
{
	struct reader reader = { .table = table, .variables = variables, .side = side, .at = text };
	enum scap_listing listing = SCAP_LISTED;
	size_t count = table->count;

	for (uint32_t steps = 0; listing == SCAP_LISTED; steps++) {
		reader.at += strspn(reader.at, SCAP_SPACE ",");
		if (!*reader.at && !reader.depth)
			break;
		listing = steps < MAX_STEPS ? step(&reader) : SCAP_LIST_TOO_LONG;
	}
	if (listing == SCAP_LISTED && !reader.includes)
		listing = SCAP_NOT_LISTED;
	if (listing != SCAP_LISTED)
		table->count = count;
	return listing;
}
