/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/ctl/flags.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define MOST_SHORTS 64
#define MOST_SHOWN 80

static int count_completions(const struct option *longs, const char *name, size_t len)
{
	int count = 0;

	for (; longs->name; longs++)
		count += strncmp(longs->name, name, len) == 0;
	return count;
}

/* An option's name is printable ASCII, and anything else must not reach a terminal. */
static char printable(int byte)
{
	return (char)(isascii(byte) && isprint(byte) ? byte : '?');
}

static void explain_long(const char *word, bool lacks_value, const struct option *longs,
			 flags_say_fn *say)
{
	size_t len = strcspn(word, "=");
	char name[MOST_SHOWN + 1] = "";

	for (size_t i = 0; i < len && i < MOST_SHOWN; i++)
		name[i] = printable(word[i]);
	if (lacks_value)
		say("%s needs a value", name);
	else if (optopt)
		say("%s takes no value", name);
	else if (count_completions(longs, word + 2, len - 2) > 1)
		say("%s is short for more than one option", name);
	else
		say("unknown option %s", name);
}

int flags_next(int argc, char **argv, const char *shorts, const struct option *longs,
	       flags_say_fn *say)
{
	static const struct option none[] = { { 0 } };
	char quiet[MOST_SHORTS];
	int before = optind, key;

	/* The colon silences getopt, and has it tell a missing value from an unknown option. */
	snprintf(quiet, sizeof(quiet), ":%s", shorts);
	key = getopt_long(argc, argv, quiet, longs ?: none, NULL);
	if (key != '?' && key != ':')
		return key;
	/* Within a group of short options, optind has not moved past the word yet. */
	if (optind > before && strncmp(argv[optind - 1], "--", 2) == 0)
		explain_long(argv[optind - 1], key == ':', longs ?: none, say);
	else if (key == ':')
		say("-%c needs a value", optopt);
	else
		say("unknown option -%c", printable(optopt));
	return '?';
}

bool flags_check_operands(int argc, char **argv, int least, int most, const char *needed,
			  flags_say_fn *say)
{
	if (argc - optind < least)
		return say("%s needs %s", argv[0], needed);
	return argc - optind <= most ||
	       say("unexpected argument \"%.*s\"", MOST_SHOWN, argv[optind + most]);
}

bool flags_check_only_operands(int argc, char **argv, int least, int most, const char *needed,
			       flags_say_fn *say)
{
	return flags_next(argc, argv, "", NULL, say) == -1 &&
	       flags_check_operands(argc, argv, least, most, needed, say);
}

bool flags_join_expression(char *text, size_t size, char *const *words, flags_say_fn *say)
{
	*text = '\0';
	for (size_t len = 0; *words; words++) {
		len += (size_t)snprintf(text + len, size - len, "%s%s", len ? " " : "", *words);
		if (len >= size)
			return say("the BPF expression is longer than %zu bytes", size - 1);
	}
	return true;
}
