/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/reinspect/suricata_outputs.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/quantity.h"
#include "tools/ctl/record.h"

#define KEY_SIZE 256

/* A second engine must not rewrite the live one's datasets, or take its socket. */
static const char *const fixed_settings[] = { "unix-command.enabled=no", "stats.enabled=no",
					      "datasets.rules.allow-write=false",
					      "pcap-file.delete-when-done=false" };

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

static bool add_setting(struct scap_paths *command, const char *prefix, const char *name,
			const char *value)
{
	struct scap_error error = { "out of memory" };
	char *setting = NULL;
	bool ok = asprintf(&setting, "%s%s%s%s", prefix, name, *value ? "=" : "", value) >= 0 &&
		  scap_paths_add(command, "--set", &error) &&
		  scap_paths_add(command, setting, &error);

	free(setting);
	return ok || ctl_say("%s", error.text);
}

static const char *after(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

static bool copy_format(json_t *settings, const char *log, const char *alert,
			struct scap_paths *command)
{
	const char *key, *name;
	bool ok = true;
	json_t *value;

	json_object_foreach (settings, key, value) {
		if ((name = after(key, alert)) && strcmp(name, "tagged-packets") != 0)
			ok = ok && add_setting(command, "outputs.0.eve-log.types.0.alert.", name,
					       json_string_value(value));
		for (size_t i = 0; (name = after(key, log)) && i < SCAP_COUNT_OF(format_keys); i++)
			if (after(name, format_keys[i]))
				ok = ok && add_setting(command, "outputs.0.eve-log.", name,
						       json_string_value(value));
	}
	return ok;
}

bool suricata_outputs_replace(FILE *dump, const char *name, FILE *yaml, struct scap_paths *command,
			      char live[PATH_MAX], bool *is_eve)
{
	json_t *settings = read_dump(dump);
	char log[KEY_SIZE], alert[KEY_SIZE], fast[KEY_SIZE];
	bool has_eve = find_eve(settings, log, alert);
	bool has_fast = find_entry(settings, "outputs.", "fast", false, &(int){ 0 }, fast);
	bool reads_eve = has_eve && is_plain_file(settings, log);
	const char *filename =
		reads_eve || has_fast ? lookup(settings, reads_eve ? log : fast, "filename") : "";
	bool ok = !has_eve || copy_format(settings, log, alert, command);

	snprintf(live, PATH_MAX, "%s",
		 *filename ? filename :
		 reads_eve ? "eve.json" :
		 has_fast  ? "fast.log" :
			     "");
	*is_eve = has_eve || !has_fast;
	fprintf(yaml,
		"%%YAML 1.1\n---\nlogging: {outputs: [{console: {enabled: yes}}]}\n"
		"outputs: [{%s: {enabled: yes, filename: %s, types: [{alert: {enabled: yes}}]}}]\n",
		*is_eve ? "eve-log" : "fast", name);
	for (size_t i = 0; i < SCAP_COUNT_OF(fixed_settings); i++)
		ok = ok && add_setting(command, "", fixed_settings[i], "");
	json_decref(settings);
	return ok;
}
