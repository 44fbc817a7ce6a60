/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/snort3/config.h"

#include <stdlib.h>
#include <string.h>

#include "lib/snort3/probe.h"
#include "lib/triage/settings.h"

#define OPTION_IN_LUA "snort."

const char *scap_snort3_fact(const struct scap_snort3_config *config, const char *key)
{
	const char *value = NULL;

	for (size_t i = 0; i < config->facts.count; i++) {
		if (i && scap_settings_value(config->facts.list[i], "policy"))
			break;
		value = scap_settings_value(config->facts.list[i], key) ?: value;
	}
	return value;
}

bool scap_snort3_is_true(const struct scap_snort3_config *config, const char *key)
{
	return strcmp(scap_snort3_fact(config, key) ?: "", "true") == 0;
}

const char *scap_snort3_option(const struct scap_snort3_config *config, const char *name)
{
	return scap_settings_get(&config->options, "%s", name);
}

/*
 * Snort needs no table to tell an option's value: it is the rest of the word, or else the next
 * word unless that begins with a dash. So switches cannot be joined, as Snort 2's can.
 */
bool scap_snort3_split_options(const struct scap_paths *words, size_t first,
			       struct scap_paths *options, struct scap_error *error)
{
	bool ok = true;

	for (size_t i = first; ok && i < words->count; i++) {
		const char *word = words->list[i], *value;
		size_t len;

		if (word[0] != '-' || !word[1])
			continue;
		len = word[1] == '-' ? strcspn(word, "=") : 2;
		value = word + len + (word[1] == '-' && word[len]);
		if (!word[len] && i + 1 < words->count && *words->list[i + 1] != '-')
			value = words->list[++i];
		ok = scap_paths_print(options, error, "%.*s=%s", (int)len, word, value);
	}
	return ok;
}

static bool bears_on_lua(const char *option)
{
	static const char *const names[] = { "-c",	     "--lua",	       "--tweaks",
					     "--talos",	     "--include-path", "--plugin-path",
					     "--script-path" };

	for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++)
		if (scap_settings_value(option, names[i]))
			return true;
	return false;
}

bool scap_snort3_add_word(struct scap_paths *words, const char *option, struct scap_error *error)
{
	const char *equals = strchrnul(option, '=');
	const char *value = equals + (*equals == '=');

	return scap_paths_print(words, error, "%.*s%s%s", (int)(equals - option), option,
				*value && option[1] == '-' ? "=" : "", value);
}

/* Snort gets no other option, so that it opens no interface, log or pid file. */
static bool evaluate(const struct scap_paths *program, const struct scap_paths *given,
		     struct scap_paths *facts, struct scap_error *error)
{
	struct scap_paths command = { 0 };
	bool ok = scap_settings_copy(&command, program, error);

	for (size_t i = 0; ok && i < given->count; i++)
		if (bears_on_lua(given->list[i]))
			ok = scap_snort3_add_word(&command, given->list[i], error);
	ok = ok &&
	     scap_snort3_probe(&command, scap_settings_get(given, "--lua-sandbox"), facts, error);
	scap_paths_free(&command);
	return ok;
}

bool scap_snort3_config_read(struct scap_snort3_config *config, const struct scap_paths *words,
			     size_t first, struct scap_error *error)
{
	struct scap_paths given = { 0 };
	bool ok = scap_snort3_split_options(words, first, &given, error);
	const char *file = scap_settings_get(&given, "-c");

	/* Without a file, Snort evaluates no Lua at all. */
	if (ok && file && *file)
		ok = evaluate(&(struct scap_paths){ words->list, first }, &given, &config->facts,
			      error);
	for (size_t i = 0; ok && i < config->facts.count; i++)
		if (strncmp(config->facts.list[i], OPTION_IN_LUA, strlen(OPTION_IN_LUA)) == 0)
			ok = scap_paths_add(&config->options,
					    config->facts.list[i] + strlen(OPTION_IN_LUA), error);
	ok = ok && scap_settings_copy(&config->options, &given, error);
	scap_paths_free(&given);
	return ok;
}

void scap_snort3_config_free(struct scap_snort3_config *config)
{
	scap_paths_free(&config->options);
	scap_paths_free(&config->facts);
}
