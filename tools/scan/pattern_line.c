/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads one line of a pattern file: [NAME] "literal" or /regex/, flags, then scope words. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "tools/scan/pattern.h"

#define BLANKS " \t"
#define SPELLED_BYTE "\\xff"

/* Functions move the cursor past what they read, and return NULL or what is wrong. */
struct cursor {
	const char *at;
	char *regex_end;
};

static void put_byte(struct cursor *cursor, unsigned char byte)
{
	if (isalnum(byte))
		*cursor->regex_end++ = (char)byte;
	else
		cursor->regex_end +=
			snprintf(cursor->regex_end, sizeof(SPELLED_BYTE), "\\x%02x", byte);
}

static bool read_hex_byte(struct cursor *cursor)
{
	char digits[3] = "";

	if (!isxdigit((unsigned char)cursor->at[0]) || !isxdigit((unsigned char)cursor->at[1]))
		return false;
	memcpy(digits, cursor->at, 2);
	put_byte(cursor, (unsigned char)strtoul(digits, NULL, 16));
	cursor->at += 2;
	return true;
}

static const char *read_hex_run(struct cursor *cursor)
{
	do {
		cursor->at += strspn(cursor->at, BLANKS);
		if (!read_hex_byte(cursor))
			return "expected pairs of hex digits between bars, as in |0d 0a|; write \\| for a bar";
		cursor->at += strspn(cursor->at, BLANKS);
	} while (*cursor->at != '|');
	cursor->at++;
	return NULL;
}

static const char *read_escape(struct cursor *cursor)
{
	static const char letters[] = "rnt", meanings[] = "\r\n\t";
	char next = *cursor->at;
	const char *letter = next ? strchr(letters, next) : NULL;

	if (next != 'x' && !letter && !ispunct((unsigned char)next))
		return "unknown escape; a literal has \\r, \\n, \\t and \\xHH, and \\\\ for a backslash";
	cursor->at++;
	if (next == 'x')
		return read_hex_byte(cursor) ? NULL : "\\x needs two hex digits";
	put_byte(cursor, (unsigned char)(letter ? meanings[letter - letters] : next));
	return NULL;
}

static const char *read_literal(struct cursor *cursor)
{
	const char *problem = NULL;

	while (!problem && *cursor->at != '"') {
		char next = *cursor->at++;

		if (!next)
			return "the closing \" is missing";
		if (next == '|')
			problem = read_hex_run(cursor);
		else if (next == '\\')
			problem = read_escape(cursor);
		else
			put_byte(cursor, (unsigned char)next);
	}
	return problem;
}

static const char *read_regex(struct cursor *cursor)
{
	while (*cursor->at != '/') {
		if (*cursor->at == '\\')
			*cursor->regex_end++ = *cursor->at++;
		if (!*cursor->at)
			return "the closing / is missing";
		*cursor->regex_end++ = *cursor->at++;
	}
	return NULL;
}

static const char *read_flags(struct cursor *cursor, struct pattern *pattern)
{
	for (; *cursor->at && !strchr(BLANKS, *cursor->at); cursor->at++) {
		if (*cursor->at == 'i')
			pattern->flags |= PATTERN_CASELESS;
		else if (pattern->literal)
			return "only the flag i can follow a literal; write \\\" for a quote inside it";
		else if (*cursor->at == 's')
			pattern->flags |= PATTERN_DOTALL;
		else if (*cursor->at == 'm')
			pattern->flags |= PATTERN_MULTILINE;
		else
			return "only the flags i, s and m can follow a regex; write \\/ for a slash inside it";
	}
	return NULL;
}

static const char *read_scope(struct cursor *cursor, struct pattern *pattern)
{
	/* In the order of enum pattern_scope. */
	static const char *const words[] = { "tcp", "udp", "to_server", "to_client", "nocase" };

	for (;;) {
		size_t len, i = 0;

		cursor->at += strspn(cursor->at, BLANKS ",");
		if (!*cursor->at || *cursor->at == '#')
			return NULL;
		len = strcspn(cursor->at, BLANKS ",#");
		while (i < SCAP_COUNT_OF(words) &&
		       (strlen(words[i]) != len || strncasecmp(cursor->at, words[i], len) != 0))
			i++;
		if (i == SCAP_COUNT_OF(words))
			return "only nocase, tcp, udp, to_server, to_client or a # comment can follow the pattern";
		if (1U << i > PATTERN_TO_CLIENT)
			pattern->flags |= PATTERN_CASELESS;
		else
			pattern->scope |= 1U << i;
		cursor->at += len;
	}
}

const char *pattern_parse_line(const char *line, struct pattern *pattern)
{
	char regex[PATTERN_MAX_LINE * (sizeof(SPELLED_BYTE) - 1) + 1];
	size_t name_len = *line == '"' || *line == '/' ? 0 : strcspn(line, BLANKS);
	const char *opening = line + name_len + strspn(line + name_len, BLANKS);
	struct cursor cursor = { .at = opening + 1, .regex_end = regex };
	const char *problem;

	if (*opening != '"' && *opening != '/')
		return "expected a one-word name, then \"literal\" in straight quotes or /regex/";
	pattern->literal = *opening == '"';
	problem = pattern->literal ? read_literal(&cursor) : read_regex(&cursor);
	if (problem)
		return problem;
	if (cursor.regex_end == regex)
		return "the pattern is empty; comments start with #";
	cursor.at++;
	pattern->name = strndup(line, name_len ? name_len : (size_t)(cursor.at - line));
	pattern->regex = strndup(regex, (size_t)(cursor.regex_end - regex));
	if (!pattern->name || !pattern->regex)
		return "out of memory";
	problem = read_flags(&cursor, pattern);
	return problem ? problem : read_scope(&cursor, pattern);
}
