/* SPDX-License-Identifier: GPL-2.0-only */
/* A file as rules for triage, as the lists that they refer to, and as the Snort configuration that
 * the DAQ module looks into. */
#include <string.h>

#include "daq-scap/snort_conf.h"
#include "lib/triage/protection.h"
#include "lib/triage/settings.h"
#include "tests/fuzz/fuzz.h"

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
	struct scap_statement_reader reader = { .statement = take_statement };
	struct scap_paths settings = { 0 };
	struct scap_error error;

	for (size_t i = 0; i < SCAP_COUNT_OF(pairs); i++)
		REQUIRE(scap_settings_add(&settings, pairs[i][0], pairs[i][1], &error));
	reader.context = scap_protector_create(&settings, (struct scap_listener){ .hear = hear });
	scap_statements_read(&path, 1, &reader);
	scap_protector_destroy(reader.context);
	scap_paths_free(&settings);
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
			   strcasestr(text, "ate") || memchr(data, 0, size);

	/* An include or a dataset must not roam the machine. */
	for (size_t i = 0; may_include && i < size; i++)
		if (text[i] && strchr("/*?[", text[i]))
			text[i] = '_';
	path = fuzz_file(text, size);
	read_rules(path);
	REQUIRE(scap_snort_conf_read(path, &conf));
	scap_paths_free(&rules);
	free(text);
	return 0;
}
