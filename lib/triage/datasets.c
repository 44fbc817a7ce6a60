/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/datasets.h"

#include <libgen.h>
#include <limits.h>
#include <resolv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/quantity.h"

/* A member is NULL if it is not given. */
struct definition {
	const char *type, *load, *state, *format;
};

struct reading {
	const struct scap_dataset_use *use;
	scap_dataset_value_fn *take;
	void *context;
};

static struct definition parse_definition(char *text)
{
	struct definition definition = { 0 };

	while (*text) {
		char *key = scap_next_field(&text);
		const char *value = scap_trim(key + strcspn(key, SCAP_SPACE));

		if (scap_is_one_of(key, "type"))
			definition.type = value;
		else if (scap_is_one_of(key, "load"))
			definition.load = value;
		else if (scap_is_one_of(key, "state"))
			definition.state = value;
		else if (scap_is_one_of(key, "format"))
			definition.format = value;
	}
	return definition;
}

/* Suricata looks in the first directory and then in the second. A message should name the first. */
static void search(char *path, const char *name, const char *first, const char *second)
{
	scap_list_file_locate(path, second, name);
	if (access(path, F_OK) == 0) {
		char preferred[PATH_MAX];

		scap_list_file_locate(preferred, first, name);
		if (access(preferred, F_OK) != 0)
			return;
	}
	scap_list_file_locate(path, first, name);
}

/* rule_file is NULL for a definition in the settings. */
static void define(const struct scap_datasets *datasets, struct scap_dataset *set,
		   struct definition definition, const char *rule_file)
{
	const char *data = scap_settings_get(datasets->settings, "default-data-dir");
	char path[PATH_MAX], copy[PATH_MAX];

	if (definition.type && scap_is_one_of(definition.type, "string"))
		set->type = SCAP_SET_OF_STRINGS;
	else if (definition.type && scap_is_one_of(definition.type, "ip ipv4 ipv6"))
		set->type = SCAP_SET_OF_ADDRESSES;
	if (set->path || set->was_read || (!definition.state && !definition.load) ||
	    (definition.format && !scap_is_one_of(definition.format, "csv")))
		return;
	if (definition.state) {
		set->grows = true;
		scap_list_file_locate(path, data, definition.state);
		/* The engine makes this file if there is none. */
		if (access(path, F_OK) != 0)
			return;
	} else if (rule_file) {
		snprintf(copy, sizeof(copy), "%s", rule_file);
		search(path, definition.load, dirname(copy),
		       scap_settings_get(datasets->settings, "default-rule-path"));
	} else {
		search(path, definition.load, data, NULL);
	}
	set->path = strdup(path);
}

static struct scap_dataset *find(struct scap_datasets *datasets, const char *name)
{
	const struct scap_paths *settings = datasets->settings;
	struct scap_dataset *set = datasets->list;

	for (; set < datasets->list + datasets->count; set++)
		if (strcmp(set->name, name) == 0)
			return set;
	if (datasets->count == SCAP_MAX_DATASETS || strlen(name) >= sizeof(set->name))
		return NULL;
	datasets->count++;
	snprintf(set->name, sizeof(set->name), "%s", name);
	define(datasets, set,
	       (struct definition){
		       .type = scap_settings_get(settings, "datasets.%s.type", name),
		       .load = scap_settings_get(settings, "datasets.%s.load", name),
		       .state = scap_settings_get(settings, "datasets.%s.state", name) },
	       NULL);
	return set;
}

struct scap_dataset_use scap_datasets_resolve(struct scap_datasets *datasets,
					      const struct scap_set_option *option,
					      const char *rule_file)
{
	char *text = option->text;
	const char *command = option->has_reputation ? "isset" : scap_next_field(&text);
	struct scap_dataset_use use = { .set = find(datasets, scap_next_field(&text)),
					.tests = scap_is_one_of(command, "isset") };

	if (!use.set)
		return use;
	if (option->has_reputation) {
		const char *symbol = scap_next_field(&text);

		use.reputations = scap_comparison_parse(symbol, scap_next_field(&text));
	}
	use.set->grows |= scap_is_one_of(command, "set");
	define(datasets, use.set, parse_definition(text), rule_file);
	return use;
}

static enum scap_row take_row(char *row, void *context)
{
	const struct reading *reading = context;
	const char *value = scap_next_field(&row), *reputation = scap_next_field(&row);
	uint8_t decoded[SCAP_MAX_STATEMENT];
	uint64_t number;
	int len;

	if (*reputation && !scap_parse_count(reputation, &number))
		return SCAP_ROW_MALFORMED;
	if (*reputation && !scap_comparison_admits(&reading->use->reputations, number))
		return SCAP_ROW_TAKEN;
	if (reading->use->set->type == SCAP_SET_OF_ADDRESSES)
		return reading->take((const uint8_t *)value, strlen(value), reading->context);
	len = b64_pton(value, decoded, sizeof(decoded));
	return len > 0 ? reading->take(decoded, (size_t)len, reading->context) : SCAP_ROW_MALFORMED;
}

enum scap_row scap_datasets_read(const struct scap_datasets *datasets,
				 const struct scap_dataset_use *use, scap_dataset_value_fn *take,
				 void *context)
{
	struct scap_dataset *set = use->set;
	struct reading reading = { use, take, context };
	struct scap_list_reader reader = {
		.take = take_row,
		.context = &reading,
		.expected = set->type == SCAP_SET_OF_STRINGS ? "a string in base64" : "an address",
		.listener = set->was_read ? NULL : datasets->listener,
	};
	enum scap_row worst = scap_list_file_read(set->path, &reader);

	set->was_read = true;
	if (worst == SCAP_ROW_TOO_MANY) {
		free(set->path);
		set->path = NULL;
	}
	return worst;
}

void scap_datasets_free(struct scap_datasets *datasets)
{
	while (datasets->count)
		free(datasets->list[--datasets->count].path);
}
