/* SPDX-License-Identifier: GPL-2.0-only */
/* The command line of scapctl rules. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/snort3/rule_sources.h"
#include "lib/triage/settings.h"
#include "lib/triage/statements.h"
#include "tools/ctl/commands.h"
#include "tools/ctl/text.h"
#include "tools/rules/report.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { SET = 's', SETTINGS = 'S', ENGINE = 'E' };

/* Changes the text, which has an equals sign. Suricata prints (null) for a key without a value. */
static bool add_setting(struct scap_paths *settings, char *text)
{
	char *value = strchr(text, '=');
	struct scap_error error;

	*value++ = '\0';
	value = scap_trim(value);
	return strcmp(value, "(null)") == 0 ||
	       scap_settings_add(settings, scap_trim(text), value, &error) ||
	       ctl_say("%s", error.text);
}

static bool is_setting(const char *line)
{
	const char *key = line + strspn(line, SCAP_SPACE);
	const char *after = key + strcspn(key, SCAP_SPACE "=");

	return *key != '#' && after[strspn(after, SCAP_SPACE)] == '=';
}

/* Suricata's log may come before its settings, so a line that is none is passed over. */
static bool read_lines(struct scap_paths *settings, FILE *file, const char *path)
{
	static char text[SCAP_MAX_STATEMENT];
	bool found = false;

	while (fgets(text, sizeof(text), file)) {
		char *rest = text + strspn(text, BYTE_ORDER_MARK), *line;

		if (strlen(text) == sizeof(text) - 1)
			return ctl_say("%s has a line that is longer than 64 KiB", path);
		while ((line = strsep(&rest, "\r"))) {
			if (!is_setting(line))
				continue;
			found = true;
			if (!add_setting(settings, line))
				return false;
		}
	}
	if (ferror(file))
		return ctl_say("cannot read %s: %m", path);
	return found ||
	       ctl_say("%s has no settings; it should be what suricata --dump-config prints", path);
}

static bool read_settings(struct scap_paths *settings, const char *path)
{
	FILE *file;
	bool ok;

	if (strcmp(path, "-") == 0)
		return read_lines(settings, stdin, "the standard input");
	file = fopen(path, "re");
	if (!file)
		return ctl_say("cannot read %s: %m", path);
	ok = read_lines(settings, file, path);
	fclose(file);
	return ok;
}

static bool read_engine(const char *name, enum scap_syntax *syntax)
{
	*syntax = strcmp(name, "snort3") == 0 ? SCAP_SYNTAX_SNORT3 : SCAP_SYNTAX_SNORT2;
	return *syntax == SCAP_SYNTAX_SNORT3 || strcmp(name, "snort") == 0 ||
	       strcmp(name, "suricata") == 0 || ctl_say("--engine takes snort, snort3 or suricata");
}

static bool is_lua(const char *path)
{
	return strcmp(strrchr(path, '.') ?: "", ".lua") == 0;
}

static bool add_snort3_config(const char *path, struct scap_paths *paths,
			      struct scap_paths *settings)
{
	const char *named = getenv("SNORT3"), *program = named && *named ? named : "snort";
	struct scap_snort3_config config = { 0 };
	struct scap_paths words = { 0 };
	struct scap_error error;
	bool ok;

	if (scap_settings_get(settings, SCAP_SNORT3_CONFIG))
		return ctl_say("only one configuration of Snort 3 can be read at a time");
	if (access(path, R_OK) != 0)
		return ctl_say("cannot read %s: %m", path);
	ok = scap_paths_add(&words, program, &error) &&
	     scap_paths_print(&words, &error, "-c%s", path) &&
	     scap_snort3_config_read(&config, &words, 1, &error) &&
	     scap_snort3_rule_sources(&config, paths, settings, &error);
	scap_snort3_config_free(&config);
	scap_paths_free(&words);
	return ok ||
	       ctl_say("%s%s", error.text,
		       program == named ? "" : "; SNORT3 names a Snort 3 that is not in PATH");
}

static bool add_operand(const char *path, struct scap_paths *paths, struct scap_paths *settings)
{
	struct scap_error error;

	if (is_lua(path))
		return add_snort3_config(path, paths, settings);
	return scap_paths_add(paths, path, &error) || ctl_say("%s", error.text);
}

static int run(int argc, char **argv, struct scap_paths *paths, struct scap_paths *settings)
{
	static const struct option options[] = {
		{ "each", no_argument, NULL, RULES_EACH },
		{ "engine", required_argument, NULL, ENGINE },
		{ "json", no_argument, NULL, RULES_JSON },
		{ "set", required_argument, NULL, SET },
		{ "settings", required_argument, NULL, SETTINGS },
		{ 0 },
	};
	enum rules_format format = RULES_SUMMARY;
	enum scap_syntax syntax = SCAP_SYNTAX_GUESSED;
	int option;

	while ((option = flags_next(argc, argv, "", options, ctl_say)) != -1) {
		if (option == '?' || (option == ENGINE && !read_engine(optarg, &syntax)) ||
		    (option == SET && !strchr(optarg, '=') && !ctl_say("--set takes KEY=VALUE")))
			return ctl_misuse();
		if ((option == SET && !add_setting(settings, optarg)) ||
		    (option == SETTINGS && !read_settings(settings, optarg)))
			return EXIT_FAILURE;
		/* JSON has each rule anyway. */
		if ((option == RULES_EACH || option == RULES_JSON) && format != RULES_JSON)
			format = option;
	}
	if (!flags_check_operands(argc, argv, 1, INT_MAX, "a rule file or directory", ctl_say))
		return ctl_misuse();
	for (int i = optind; i < argc; i++)
		if (!add_operand(argv[i], paths, settings))
			return EXIT_FAILURE;
	return rules_report(paths->list, paths->count, settings, syntax, format) ? EXIT_SUCCESS :
										   EXIT_FAILURE;
}

int rules_command(int argc, char **argv)
{
	struct scap_paths paths = { 0 }, settings = { 0 };
	int status = run(argc, argv, &paths, &settings);

	scap_paths_free(&paths);
	scap_paths_free(&settings);
	return status;
}
