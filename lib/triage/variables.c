/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/variables.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "core/port.h"

/* The count if there is none. */
static size_t find(const struct scap_variables *variables, const char *name, size_t len)
{
	size_t i = 0;

	while (i < variables->count && (strlen(variables->list[i].name) != len ||
					strncmp(variables->list[i].name, name, len) != 0))
		i++;
	return i;
}

void scap_variables_set(struct scap_variables *variables, const char *name, const char *value)
{
	size_t index = find(variables, name, strlen(name));
	struct scap_variable variable;

	if (index == SCAP_MAX_VARIABLES || index < variables->fixed)
		return;
	snprintf(variable.name, sizeof(variable.name), "%s", name);
	scap_variables_expand(variables, value, variable.value, sizeof(variable.value));
	variables->list[index] = variable;
	variables->count += index == variables->count;
}

void scap_variables_fix(struct scap_variables *variables, const char *definition)
{
	const char *equals = strchr(definition, '=');
	char name[sizeof(variables->list->name)];

	if (!equals)
		return;
	snprintf(name, sizeof(name), "%.*s", (int)(equals - definition), definition);
	scap_variables_set(variables, name, equals + 1);
	variables->fixed = variables->count;
}

const char *scap_variables_get(const struct scap_variables *variables, const char *name)
{
	size_t index = find(variables, name, strlen(name));

	return index < variables->count ? variables->list[index].value : NULL;
}

void scap_variables_expand(const struct scap_variables *variables, const char *text, char *to,
			   size_t size)
{
	size_t at = 0;

	while (*text && at < size - 1) {
		const char *close = text[1] == '(' ? strchr(text, ')') : NULL;
		const char *name = text + (close ? 2 : 1), *end = name, *value = text;
		size_t index, len;

		if (*text != '$') {
			to[at++] = *text++;
			continue;
		}
		while (isalnum((unsigned char)*end) || *end == '_')
			end++;
		index = find(variables, name, (size_t)(end - name));
		text = close ? close + 1 : end;
		len = (size_t)(text - value);
		if (index < variables->count) {
			value = variables->list[index].value;
			len = strlen(value);
		} else if (close && strncmp(end, ":-", 2) == 0) {
			value = end + 2;
			len = (size_t)(close - value);
		}
		len = SCAP_MIN(len, size - 1 - at);
		memcpy(to + at, value, len);
		at += len;
	}
	to[at] = '\0';
}
