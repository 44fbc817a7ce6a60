/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/reputation.h"

#include <limits.h>
#include <stdio.h>

#include "lib/base/quantity.h"
#include "lib/triage/growth.h"
#include "lib/triage/words.h"

#define HIGHEST_SCORE 127

struct scap_reputation_row {
	struct scap_address_range range;
	uint8_t score;
};

static struct scap_reputation_category *numbered(struct scap_reputation *reputation,
						 const char *text)
{
	uint64_t number;

	return scap_parse_count(text, &number) && number < SCAP_REPUTATION_CATEGORIES ?
		       &reputation->categories[number] :
		       NULL;
}

static enum scap_row take_category(char *row, void *context)
{
	struct scap_reputation_category *category = numbered(context, scap_next_field(&row));
	const char *name = scap_next_field(&row);

	if (!category || !*name)
		return SCAP_ROW_MALFORMED;
	snprintf(category->name, sizeof(category->name), "%s", name);
	return SCAP_ROW_TAKEN;
}

static enum scap_row take_address(char *text, void *context)
{
	struct scap_reputation *reputation = context;
	const char *address = scap_next_field(&text);
	struct scap_reputation_category *category = numbered(reputation, scap_next_field(&text));
	struct scap_address_range range;
	struct scap_reputation_row *rows;
	uint64_t score;

	/* Suricata allows this title. */
	if (scap_is_one_of(address, "ip"))
		return SCAP_ROW_TAKEN;
	if (!category || !scap_address_range_parse(address, strlen(address), &range) ||
	    !scap_parse_count(scap_next_field(&text), &score) || score > HIGHEST_SCORE)
		return SCAP_ROW_MALFORMED;
	if (reputation->count == SCAP_MAX_NETWORKS ||
	    !(rows = scap_grow(category->rows, category->count, &category->capacity,
			       sizeof(*rows))))
		return SCAP_ROW_TOO_MANY;
	category->rows = rows;
	rows[category->count++] = (struct scap_reputation_row){ range, (uint8_t)score };
	reputation->count++;
	return SCAP_ROW_TAKEN;
}

static void read_files(struct scap_reputation *reputation)
{
	const struct scap_paths *settings = reputation->settings;
	const char *categories = scap_settings_get(settings, "reputation-categories-file");
	const char *directory = scap_settings_get(settings, "default-reputation-path");
	struct scap_list_reader reader = { take_category, reputation,
					   "a number below 60 and a category's name",
					   reputation->listener };

	reputation->is_read = true;
	if (!categories) {
		scap_tell(reputation->listener, SCAP_LOG_NOTICE,
			  "the addresses of iprep are not known without Suricata's setting "
			  "reputation-categories-file");
		return;
	}
	scap_list_file_read(categories, &reader);
	reader.take = take_address;
	reader.expected = "an address, a category's number and a score up to 127";
	for (size_t i = 0; i < settings->count && !reputation->is_too_long; i++) {
		const char *name = scap_settings_item(settings->list[i], "reputation-files");
		char path[PATH_MAX];

		if (!name)
			continue;
		scap_list_file_locate(path, directory, name);
		reputation->is_too_long = scap_list_file_read(path, &reader) == SCAP_ROW_TOO_MANY;
	}
}

static const struct scap_reputation_category *named(const struct scap_reputation *reputation,
						    const char *name)
{
	for (int i = 0; *name && i < SCAP_REPUTATION_CATEGORIES; i++)
		if (strcmp(reputation->categories[i].name, name) == 0)
			return &reputation->categories[i];
	return NULL;
}

enum scap_listing scap_reputation_add(struct scap_reputation *reputation, char *option,
				      const struct scap_scope *scope,
				      struct scap_network_table *table)
{
	const char *side = scap_next_field(&option), *name = scap_next_field(&option);
	const char *symbol = scap_next_field(&option);
	struct scap_comparison scores = scap_comparison_parse(symbol, scap_next_field(&option));
	uint8_t sides = scap_is_one_of(side, "src") ? SCAP_SOURCE :
			scap_is_one_of(side, "dst") ? SCAP_DESTINATION :
						      SCAP_BOTH_SIDES;
	const struct scap_reputation_category *category;
	size_t count = table->count;

	if (scap_is_one_of(symbol, "isnotset"))
		return SCAP_NOT_LISTED;
	if (!reputation->is_read)
		read_files(reputation);
	if (reputation->is_too_long)
		return SCAP_LIST_TOO_LONG;
	category = named(reputation, name);
	for (size_t i = 0; category && i < category->count; i++) {
		if (scap_comparison_admits(&scores, category->rows[i].score) &&
		    !scap_network_table_add(table, category->rows[i].range, sides, false)) {
			table->count = count;
			return SCAP_LIST_TOO_LONG;
		}
	}
	if (table->count == count)
		return SCAP_NOT_LISTED;
	scap_network_table_commit(table, scope, sides, !scap_is_one_of(side, "both"));
	return SCAP_LISTED;
}

void scap_reputation_free(struct scap_reputation *reputation)
{
	for (int i = 0; i < SCAP_REPUTATION_CATEGORIES; i++)
		free(reputation->categories[i].rows);
}
