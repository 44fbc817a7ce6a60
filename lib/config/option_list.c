/* SPDX-License-Identifier: GPL-2.0-only */
/* Splits the one-line form of the options: name=value,name="value, quoted",switch */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "lib/config/options.h"

/*
 * Copies up to the first unquoted character of stop, without quotes or the unquoted
 * space around it. Returns where it stopped, or NULL if a quote is left open.
 */
static const char *read_token(const char *at, const char *stop, char *token)
{
	char *end = token, *kept = token;
	bool quoted = false;

	while (isspace((unsigned char)*at))
		at++;
	for (; *at && (quoted || !strchr(stop, *at)); at++) {
		if (*at == '"') {
			quoted = !quoted;
			continue;
		}
		if (quoted && *at == '\\' && (at[1] == '"' || at[1] == '\\'))
			at++;
		*end++ = *at;
		if (quoted || !isspace((unsigned char)*at))
			kept = end;
	}
	*kept = '\0';
	return quoted ? NULL : at;
}

bool scap_options_parse(struct scap_options *options, const char *text, struct scap_error *error)
{
	size_t size = strlen(text) + 1;
	char *name = malloc(2 * size), *value;
	bool ok = true;

	if (!name)
		return scap_fail(error, "out of memory");
	value = name + size;
	while (ok && *text) {
		bool has_value;

		text = read_token(text, "=,", name);
		has_value = text && *text == '=';
		if (has_value)
			text = read_token(text + 1, ",", value);
		if (!text) {
			ok = scap_fail(error, "option %.80s has an unclosed quote", name);
			break;
		}
		if (*name || has_value)
			ok = scap_options_set(options, name, has_value ? value : NULL, error);
		text += *text == ',';
	}
	free(name);
	return ok;
}
