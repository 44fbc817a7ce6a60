/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/words.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

bool scap_is_one_of(const char *text, const char *list)
{
	size_t len = strcspn(text, SCAP_SPACE ":");

	while (*list) {
		const char *end = strchrnul(list, ' ');

		if ((size_t)(end - list) == len && strncasecmp(text, list, len) == 0)
			return true;
		list = end + (*end == ' ');
	}
	return false;
}

char *scap_trim(char *text)
{
	size_t len = strlen(text += strspn(text, SCAP_SPACE));

	while (len && isspace((unsigned char)text[len - 1]))
		len--;
	text[len] = '\0';
	return text;
}

char *scap_next_field(char **text)
{
	char *field = *text, *end = strchrnul(field, ',');

	*text = end + (*end == ',');
	*end = '\0';
	return scap_trim(field);
}
