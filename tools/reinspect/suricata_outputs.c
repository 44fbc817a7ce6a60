/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/reinspect/suricata_outputs.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/quantity.h"
#include "tools/ctl/record.h"

#define KEY_SIZE 256

/* Of an eve-log's own settings, those that say what an event looks like. */
static const char *const format_keys[] = { "community-id", "xff.",  "metadata",
					   "ethernet",	   "json.", "suricata-version" };

static json_t *read_dump(FILE *dump)
{
	json_t *settings = json_object();
	char *line = NULL, *equals;
	size_t size = 0;

	while (getline(&line, &size, dump) > 0) {
		line[strcspn(line, "\n")] = '\0';
		equals = strstr(line, " = ");
		if (!equals || strcmp(equals, " = (null)") == 0)
			continue;
		*equals = '\0';
		json_object_set_new_nocheck(settings, line, json_string_nocheck(equals + 3));
	}
	free(line);
	return settings;
}

static const char *lookup(const json_t *settings, const char *prefix, const char *name)
{
	char key[2 * KEY_SIZE];

	snprintf(key, sizeof(key), "%s%s", prefix, name);
	return record_text(settings, key);
}

static bool is_on(const json_t *settings, const char *prefix, const char *name, bool by_default)
{
	bool on;

	return scap_parse_switch(lookup(settings, prefix, name), &on) ? on : by_default;
}

/* Sets the prefix of the keys in the first enabled entry of a list, from *number on. */
static bool find_entry(const json_t *settings, const char *list, const char *kind, bool by_default,
		       int *number, char prefix[KEY_SIZE])
{
	for (;; ++*number) {
		snprintf(prefix, KEY_SIZE, "%.128s%d", list, *number);
		if (!json_object_get(settings, prefix))
			return false;
		if (strcmp(record_text(settings, prefix), kind) != 0)
			continue;
		snprintf(prefix, KEY_SIZE, "%.128s%d.%s.", list, *number, kind);
		if (is_on(settings, prefix, "enabled", by_default))
			return true;
	}
}

static bool is_plain_file(const json_t *settings, const char *prefix)
{
	const char *type = lookup(settings, prefix, "filetype");

	return (!*type || strcmp(type, "regular") == 0) &&
	       !is_on(settings, prefix, "threaded", false);
}

/* Of several that have alerts, it takes the first that is a plain file, and otherwise the last. */
static bool find_eve(const json_t *settings, char log[KEY_SIZE], char alert[KEY_SIZE])
{
	char output[KEY_SIZE], types[2 * KEY_SIZE], type[KEY_SIZE];
	bool found = false;

	for (int i = 0; !(found && is_plain_file(settings, log)) &&
			find_entry(settings, "outputs.", "eve-log", false, &i, output);
	     i++) {
		snprintf(types, sizeof(types), "%stypes.", output);
		if (!find_entry(settings, types, "alert", true, &(int){ 0 }, type))
			continue;
		memcpy(log, output, KEY_SIZE);
		memcpy(alert, type, KEY_SIZE);
		found = true;
	}
	return found;
}

/* The dots of a key lead into objects. */
static void put_nested(json_t *object, const char *key, json_t *value)
{
	for (const char *dot; object && (dot = strchr(key, '.')); key = dot + 1) {
		size_t len = (size_t)(dot - key);

		if (!json_is_object(json_object_getn(object, key, len)))
			json_object_setn_new(object, key, len, json_object());
		object = json_object_getn(object, key, len);
	}
	json_object_set(object, key, value);
}

static const char *after(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static json_t *make_eve(json_t *settings, const char *log, const char *alert)
{
	json_t *eve = json_pack("{s[{s{ss}}]}", "types", "alert", "enabled", "yes"), *value;
	json_t *type = json_object_get(json_array_get(json_object_get(eve, "types"), 0), "alert");
	const char *key, *name;

	json_object_foreach (settings, key, value) {
		if (*alert && (name = after(key, alert)) && strcmp(name, "tagged-packets") != 0)
			put_nested(type, name, value);
		for (size_t i = 0;
		     *log && (name = after(key, log)) && i < SCAP_COUNT_OF(format_keys); i++)
			if (after(name, format_keys[i]))
				put_nested(eve, name, value);
	}
	return eve;
}

/* A dataset's state is loaded, but the live engine's file is not written. */
static json_t *make_datasets(json_t *settings)
{
	json_t *datasets = json_object(), *value, *set, *no = json_string("no");
	const char *key, *name;

	json_object_foreach (settings, key, value)
		if ((name = after(key, "datasets.")))
			put_nested(datasets, name, value);
	json_object_foreach (datasets, key, set) {
		if (json_object_get(set, "state"))
			json_object_set(set, "load", json_object_get(set, "state"));
		json_object_del(set, "state");
		json_object_del(set, "save");
	}
	put_nested(datasets, "rules.allow-write", no);
	json_decref(no);
	return datasets;
}

/* JSON is YAML too. At the level info, Suricata says how many rules it has loaded. */
static void write_outputs(FILE *yaml, const char *kind, json_t *output, const char *name,
			  json_t *datasets)
{
	json_t *document;

	json_object_update_new(output, json_pack("{ss,ss}", "enabled", "yes", "filename", name));
	document = json_pack("{s{ss,s[{s{ss}}]},s[{so}],so}", "logging", "default-log-level",
			     "info", "outputs", "console", "enabled", "yes", "outputs", kind,
			     output, "datasets", datasets);
	fputs("%YAML 1.1\n---\n", yaml);
	json_dumpf(document, yaml, JSON_INDENT(2));
	json_decref(document);
}

static void name_log(char live[PATH_MAX], const char *filename, const char *usual)
{
	snprintf(live, PATH_MAX, "%s", *filename ? filename : usual);
}

void suricata_outputs_replace(FILE *dump, const char *name, FILE *yaml,
			      struct suricata_findings *found)
{
	json_t *settings = read_dump(dump);
	char log[KEY_SIZE] = "", alert[KEY_SIZE] = "", fast[KEY_SIZE];
	bool has_eve = find_eve(settings, log, alert);
	bool has_fast = find_entry(settings, "outputs.", "fast", false, &(int){ 0 }, fast);
	bool is_eve = has_eve || !has_fast;

	*found = (struct suricata_findings){ .is_eve = is_eve };
	snprintf(found->user, sizeof(found->user), "%s", record_text(settings, "run-as.user"));
	if (has_eve && is_plain_file(settings, log))
		name_log(found->live_alerts, lookup(settings, log, "filename"), "eve.json");
	else if (has_fast)
		name_log(found->live_alerts, lookup(settings, fast, "filename"), "fast.log");
	write_outputs(yaml, is_eve ? "eve-log" : "fast",
		      is_eve ? make_eve(settings, log, alert) : json_object(), name,
		      make_datasets(settings));
	json_decref(settings);
}
