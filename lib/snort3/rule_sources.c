/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/snort3/rule_sources.h"

#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/triage/settings.h"

#define NETS "ips.variables.nets."
#define PATHS "ips.variables.paths."
#define IN_WORKING_DIRECTORY "./"

struct sources {
	struct scap_paths *settings;
	struct scap_error *error;
	const char *file;     /* of the configuration */
	const char *includer; /* Snort keeps it for the next policy, unless that has its own */
	bool is_top;
};

static bool add(const struct sources *sources, const char *key, const char *value)
{
	return scap_paths_print(sources->settings, sources->error, "%s=%s", key, value);
}

/* Snort takes every file in and below it, whatever the ending, but none that is hidden. */
static bool add_directory(const struct sources *sources, const char *directory)
{
	FTS *tree =
		fts_open((char *[]){ (char *)directory, NULL }, FTS_LOGICAL | FTS_NOCHDIR, NULL);
	bool ok = true;

	for (FTSENT *entry; ok && tree && (entry = fts_read(tree));) {
		if (entry->fts_level && *entry->fts_name == '.')
			fts_set(tree, entry, FTS_SKIP);
		else if (entry->fts_level && entry->fts_info == FTS_F)
			ok = add(sources, SCAP_SNORT3_INCLUDE, entry->fts_path);
	}
	if (tree)
		fts_close(tree);
	return ok;
}

static bool add_options(const struct sources *sources, const struct scap_paths *options)
{
	bool ok = add(sources, SCAP_SNORT3_INCLUDER, IN_WORKING_DIRECTORY);

	for (size_t i = 0; ok && i < options->count; i++) {
		const char *option = options->list[i], *value;

		if ((value = scap_settings_value(option, "-R")))
			ok = add(sources, SCAP_SNORT3_INCLUDE, value);
		else if (scap_settings_value(option, "--rule"))
			ok = add(sources, SCAP_SNORT3_TEXT, option);
		else if ((value = scap_settings_value(option, "--rule-path")))
			ok = add_directory(sources, value);
		else if (scap_settings_value(option, "--stdin-rules"))
			ok = add(sources, SCAP_SNORT3_INCLUDE, "/dev/stdin");
	}
	return ok;
}

static bool add_fact(struct sources *sources, const char *fact)
{
	const char *value;

	if (strncmp(fact, NETS, strlen(NETS)) == 0)
		return scap_paths_print(sources->settings, sources->error, "%s%s",
					sources->is_top ? SCAP_ADDRESS_GROUPS : SCAP_SNORT3_NET "=",
					fact + strlen(NETS));
	if (strncmp(fact, PATHS, strlen(PATHS)) == 0)
		return add(sources, SCAP_SNORT3_PATH, fact + strlen(PATHS));
	if (strcmp(fact, "ips.enable_builtin_rules=true") == 0)
		return add(sources, SCAP_SNORT3_BUILTIN, "");
	if ((value = scap_settings_value(fact, "ips.includer")))
		sources->includer = value;
	if ((value = scap_settings_value(fact, "ips.include")) && *value)
		return add(sources, SCAP_SNORT3_INCLUDER, sources->includer ?: sources->file) &&
		       add(sources, SCAP_SNORT3_INCLUDE, value);
	if (scap_settings_value(fact, "ips.rules") || scap_settings_value(fact, "ips.states"))
		return add(sources, SCAP_SNORT3_INCLUDER,
			   sources->includer ?: IN_WORKING_DIRECTORY) &&
		       add(sources, SCAP_SNORT3_TEXT, fact);
	return true;
}

/* Triage would make the name absolute, and then not know it again. */
static bool add_absolute(struct scap_paths *found, const char *file, struct scap_error *error)
{
	char *directory = *file == '/' ? NULL : getcwd(NULL, 0);
	bool ok = scap_paths_print(found, error, "%s%s%s", directory ?: "", directory ? "/" : "",
				   file);

	free(directory);
	return ok;
}

bool scap_snort3_rule_sources(const struct scap_snort3_config *config, struct scap_paths *found,
			      struct scap_paths *settings, struct scap_error *error)
{
	struct sources sources = { settings, error, scap_snort3_option(config, "-c"), NULL, true };
	const char *include_path = scap_snort3_option(config, "--include-path");
	bool ok;

	/* Snort then inspects nothing. */
	if (!config->facts.count)
		return add(&sources, SCAP_SNORT3_CONFIG, "");
	ok = add_absolute(found, sources.file, error) &&
	     add(&sources, SCAP_SNORT3_CONFIG, found->list[found->count - 1]) &&
	     (!include_path || add(&sources, SCAP_SNORT3_INCLUDE_PATH, include_path));
	for (size_t i = 1; ok && i < config->facts.count; i++) {
		const char *policy = scap_settings_value(config->facts.list[i], "policy");

		/* The rules of the command line belong to the top policy. */
		if (policy && sources.is_top)
			ok = add_options(&sources, &config->options);
		sources.is_top &= !policy;
		ok = ok && (policy ? add(&sources, SCAP_SNORT3_POLICY, policy) :
				     add_fact(&sources, config->facts.list[i]));
	}
	return ok && (!sources.is_top || add_options(&sources, &config->options));
}
