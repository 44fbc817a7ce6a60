/* SPDX-License-Identifier: GPL-2.0-only */
/* A file as rules for triage, as the lists that they refer to, and as the Snort configuration that
 * the DAQ module looks into. For Snort 3 it is also a rule text, and a command line with its facts.
 */
#include <string.h>

#include "daq-scap/snort_conf.h"
#include "lib/snort3/profile.h"
#include "lib/snort3/rule_sources.h"
#include "lib/triage/protection.h"
#include "lib/triage/settings.h"
#include "tests/fuzz/fuzz.h"

#define MOST_FACTS 32

static void hear(enum scap_log_level level, const char *text, void *context)
{
	(void)level, (void)context;
	fuzz_touch(text, strlen(text));
}

static bool take_statement(const struct scap_statement *statement, void *context)
{
	struct scap_protector *protector = context;
	struct scap_rule rule;

	REQUIRE(strlen(statement->text) <= SCAP_MAX_STATEMENT);
	if (!scap_rule_parse(statement, &rule)) {
		scap_protector_note_directive(protector, statement->text);
		return true;
	}
	fuzz_touch(rule.message, strlen(rule.message));
	REQUIRE(rule.literal.len <= sizeof(rule.literal.bytes));
	REQUIRE(scap_protector_add(protector, statement, &rule).kind < SCAP_PROTECTIONS);
	return true;
}

static void read_with(char *path, const struct scap_paths *settings, enum scap_syntax syntax)
{
	struct scap_statement_reader reader = {
		.statement = take_statement,
		.context = scap_protector_create(settings, (struct scap_listener){ .hear = hear }),
		.syntax = syntax,
		.settings = settings,
	};

	scap_statements_read(&path, 1, &reader);
	scap_protector_destroy(reader.context);
}

static void read_rules(char *path)
{
	const char *pairs[][2] = {
		{ "reputation-categories-file", path },
		{ "reputation-files.0", path },
		{ "datasets.s.load", path },
		{ "datasets.s.type", "string" },
		{ "datasets.i.load", path },
		{ "datasets.i.type", "ip" },
	};
	struct scap_paths settings = { 0 };
	struct scap_error error;

	for (size_t i = 0; i < SCAP_COUNT_OF(pairs); i++)
		REQUIRE(scap_settings_add(&settings, pairs[i][0], pairs[i][1], &error));
	read_with(path, &settings, SCAP_SYNTAX_GUESSED);
	scap_paths_free(&settings);
}

static void read_snort3_config(char *path, char *text)
{
	struct scap_paths found = { 0 }, settings = { 0 };
	struct scap_snort3_config config = { 0 };
	struct scap_options options;
	struct scap_error error;

	REQUIRE(scap_paths_add(&config.facts, "policy=", &error) &&
		scap_paths_print(&config.facts, &error, "ips.rules=%s", text));
	for (char *line; config.facts.count < MOST_FACTS && (line = strsep(&text, "\n"));)
		REQUIRE(scap_paths_add(&config.facts, line, &error));
	REQUIRE(scap_snort3_split_options(&config.facts, 2, &config.options, &error) &&
		scap_paths_print(&config.options, &error, "-c=%s", path));
	scap_options_init(&options);
	scap_snort3_profile(&config, &options, &error);
	scap_options_free(&options);
	if (scap_snort3_rule_sources(&config, &found, &settings, &error))
		read_with(path, &settings, SCAP_SYNTAX_SNORT3);
	scap_paths_free(&found);
	scap_paths_free(&settings);
	scap_snort3_config_free(&config);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct scap_paths definitions = { 0 }, rules = { 0 };
	struct scap_error error;
	struct scap_snort_conf conf = { .definitions = &definitions,
					.rules = &rules,
					.error = &error };
	char *text = fuzz_text(data, size), *path;
	bool may_include = strcasestr(text, "inc") || strcasestr(text, "ude") ||
			   strcasestr(text, "dat") || strcasestr(text, "oad") ||
			   strcasestr(text, "ate") || strstr(text, "-R") || strstr(text, "-path") ||
			   strstr(text, "-stdin") || memchr(data, 0, size);

	/* An include or a dataset must not roam the machine. */
	for (size_t i = 0; may_include && i < size; i++)
		if (text[i] && strchr("/*?[", text[i]))
			text[i] = '_';
	path = fuzz_file(text, size);
	read_rules(path);
	REQUIRE(scap_snort_conf_read(path, &conf));
	scap_paths_free(&rules);
	read_snort3_config(path, text);
	free(text);
	return 0;
}
