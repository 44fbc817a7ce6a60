/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/syntax.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "core/port.h"
#include "lib/triage/lines.h"

#define MOST_LINES 2000

/* These are sought in a line without its spaces and with empty strings. */
static const char *const of_snort3[] = {
	"content:\"\",", "content:!\"\",", ";service:", ";regex:",   ";sd_pattern:",
	";bufferlen:",	 ";rem:",	   ";enable:",	";js_data;", ";vba_data;",
	";http_param:",	 ";http_header:",  ";/*",
};
static const char *const of_others[] = {
	";nocase;", ";depth:", ";offset:", ";distance:", ";within:",	 ";fast_pattern",
	";http.",   ";tls.",   ";dns.",	   ";urilen:",	 ";uricontent:", ";threshold:",
};
/* They come before their content in Snort 3, and after it elsewhere. */
static const char *const buffers[] = { ";http_uri;",	";http_raw_uri;",    ";http_header;",
				       ";http_method;", ";http_raw_header;", ";http_client_body;",
				       ";http_cookie;", ";http_stat_code;" };

static void make_skeleton(const char *text, char *to)
{
	bool is_quoted = false;

	for (*to++ = ';'; *text; text++) {
		is_quoted ^= *text == '"';
		if (*text == '\\' && text[1])
			text++;
		else if (*text == '"' || (!is_quoted && !isspace((unsigned char)*text)))
			*to++ = (char)(*text == '(' ? ';' : *text);
	}
	*to = '\0';
}

static bool has_any(const char *skeleton, const char *const *marks, size_t count)
{
	while (count--)
		if (strstr(skeleton, marks[count]))
			return true;
	return false;
}

/* As in "alert http (", which has neither addresses nor ports. */
static bool has_short_header(const char *text)
{
	const char *protocol = text + strcspn(text, SCAP_SPACE "(");
	size_t len = strcspn(protocol += strspn(protocol, SCAP_SPACE), SCAP_SPACE "(");

	return len && protocol[len + strspn(protocol + len, SCAP_SPACE)] == '(' &&
	       scap_is_one_of(text, "alert block drop log pass react reject rewrite");
}

/* Returns 1 for Snort 3, -1 for the others, or 0. */
static int vote(const char *text, char *skeleton)
{
	const char *first;

	make_skeleton(text, skeleton);
	if (has_any(skeleton, of_snort3, SCAP_COUNT_OF(of_snort3)) || has_short_header(text))
		return 1;
	if (has_any(skeleton, of_others, SCAP_COUNT_OF(of_others)))
		return -1;
	first = strstr(skeleton, ";content:");
	for (size_t i = 0; first && i < SCAP_COUNT_OF(buffers); i++) {
		const char *buffer = strstr(skeleton, buffers[i]);

		if (buffer && (buffer < first || !strstr(buffer, ";content:")))
			return buffer < first ? 1 : -1;
	}
	/* The rule goes on without a backslash. */
	return strcmp(text, "(") == 0 || strcmp(text, ")") == 0;
}

bool scap_syntax_looks_like_snort3(const char *path, bool fallback)
{
	struct scap_statement line = { .text = malloc(2 * SCAP_MAX_STATEMENT + 1) };
	struct scap_lines lines;
	int votes = 0;

	if (line.text && scap_lines_open(&lines, path) == 0) {
		for (int i = 0; i < MOST_LINES && scap_lines_next(&lines, &line); i++)
			votes += vote(line.text, line.text + SCAP_MAX_STATEMENT);
		scap_lines_close(&lines);
	}
	free(line.text);
	return votes ? votes > 0 : fallback;
}
