/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/broker/subjects.h"

#include <stdio.h>
#include <string.h>

static const char *const right_names[RIGHTS] = { "status", "measure", "packets" };

const char *right_name(enum right right)
{
	return right_names[right];
}

enum right right_of_name(const char *name)
{
	enum right right = 0;

	while (right < RIGHTS && strcmp(right_names[right], name) != 0)
		right++;
	return right;
}

bool rights_parse(const char *text, unsigned int *rights, struct scap_error *error)
{
	char list[SUBJECT_SIZE], *rest = list;

	snprintf(list, sizeof(list), "%s", text);
	for (*rights = 0; rest;) {
		const char *name = strsep(&rest, ",");

		if (strcmp(name, "all") == 0)
			*rights = ALL_RIGHTS;
		else if (right_of_name(name) < RIGHTS)
			*rights |= 1U << right_of_name(name);
		else
			return scap_fail(
				error,
				"\"%.80s\" is no right: expected status, measure, packets or all",
				name);
	}
	return true;
}

bool subject_is_name(const char *text)
{
	size_t len = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_-");

	return len && len < FLEET_NAME_SIZE && !text[len] && *text != '-';
}

bool subject_split(char *text, char **tokens, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		tokens[i] = strsep(&text, ".");
		if (!tokens[i])
			return false;
	}
	return !text;
}
