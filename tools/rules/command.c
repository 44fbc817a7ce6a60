/* SPDX-License-Identifier: GPL-2.0-only */
/* The command line of scapctl rules. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/triage/settings.h"
#include "lib/triage/statements.h"
#include "tools/ctl/commands.h"
#include "tools/ctl/text.h"
#include "tools/rules/report.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum { SET = 's', SETTINGS = 'S' };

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

static int run(int argc, char **argv, struct scap_paths *settings)
{
	static const struct option options[] = {
		{ "each", no_argument, NULL, RULES_EACH },
		{ "json", no_argument, NULL, RULES_JSON },
		{ "set", required_argument, NULL, SET },
		{ "settings", required_argument, NULL, SETTINGS },
		{ 0 },
	};
	enum rules_format format = RULES_SUMMARY;
	int option;

	while ((option = flags_next(argc, argv, "", options, ctl_say)) != -1) {
		if (option == '?' ||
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
	return rules_report(argv + optind, (size_t)(argc - optind), settings, format) ?
		       EXIT_SUCCESS :
		       EXIT_FAILURE;
}

int rules_command(int argc, char **argv)
{
	struct scap_paths settings = { 0 };
	int status = run(argc, argv, &settings);

	scap_paths_free(&settings);
	return status;
}
