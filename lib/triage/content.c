/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/content.h"

#include <ctype.h>
#include <string.h>

#include "core/port.h"
#include "lib/triage/statements.h"

#define MAX_LABEL 63

static void append(struct scap_content *content, int byte, bool uncertain)
{
	if (content->len == SCAP_MAX_CONTENT)
		return;
	content->uncertain[content->len] = uncertain;
	content->bytes[content->len++] = (uint8_t)byte;
}

/* Moves to the closing bar. */
static const char *read_hex(const char **at, const char *end, struct scap_content *content)
{
	int value = 0, digits = 0;

	for (++*at; *at < end && **at != '|'; ++*at) {
		int digit = tolower((unsigned char)**at);

		if (isspace(digit) || digit == ',')
			continue;
		if (!isxdigit(digit))
			return "a content has something other than hex digits between its bars";
		value = (value << 4 | (isdigit(digit) ? digit - '0' : digit - 'a' + 10)) & 0xff;
		if (++digits % 2 == 0)
			append(content, value, false);
	}
	if (*at == end)
		return "a content has no closing bar";
	return digits % 2 ? "a content has an odd number of hex digits" : NULL;
}

const char *scap_content_parse(const char *text, struct scap_content *content)
{
	const char *end, *problem = NULL;

	content->len = content->fast_offset = content->fast_len = 0;
	content->nocase = content->ends_buffer = false;
	content->negated = *text == '!';
	text += content->negated;
	text += strspn(text, SCAP_SPACE);
	end = strrchr(text, '"');
	if (*text != '"' || end == text || end[1])
		return "a content must be in double quotes, with a semicolon after them";
	for (text++; text < end && !problem; text++) {
		if (*text == '|')
			problem = read_hex(&text, end, content);
		else if (*text == '"')
			problem = "a content has a double quote without a backslash before it";
		else if (*text == '\\' && ++text == end)
			problem = "a content ends in a backslash";
		else
			append(content, *text, *text == '\n');
	}
	return problem || content->len ? problem : "a content is empty";
}

/* On the wire, a dot is the length of the label after it. */
static void restore_labels(struct scap_content *content)
{
	bool end_is_known = content->ends_buffer;
	size_t end = content->len;

	for (size_t i = content->len; i--;) {
		if (content->bytes[i] != '.')
			continue;
		content->uncertain[i] = !end_is_known || end - i - 1 > MAX_LABEL;
		content->bytes[i] = (uint8_t)(end - i - 1);
		end_is_known = true;
		end = i;
	}
}

/* Of "C=US, O=Example", a certificate holds only the values as text. */
static void mark_attributes(struct scap_content *content)
{
	const uint8_t *bytes = content->bytes;

	for (size_t i = 0; i < content->len; i++) {
		size_t start = i;

		if (bytes[i] != '=' && bytes[i] != ',' && bytes[i] != '/')
			continue;
		while (bytes[i] == '=' && start && isalpha(bytes[start - 1]))
			start--;
		while (start && bytes[start - 1] == ' ')
			start--;
		memset(content->uncertain + start, true, i + 1 - start);
	}
}

/* SMB sends its names in UTF-16, in which a character of ASCII has a zero after it. */
static void widen(struct scap_content *content)
{
	size_t len = SCAP_MIN(content->len, SCAP_MAX_CONTENT / 2);

	for (size_t i = len; i--;) {
		bool uncertain = content->uncertain[i] || content->bytes[i] > 0x7f;

		content->uncertain[2 * i] = content->uncertain[2 * i + 1] = uncertain;
		content->bytes[2 * i] = content->bytes[i];
		content->bytes[2 * i + 1] = 0;
	}
	content->len = 2 * len;
	content->fast_offset *= 2;
	content->fast_len *= 2;
}

void scap_content_to_wire(struct scap_content *content)
{
	enum scap_form form = content->buffer.form;
	bool has_labels = form == SCAP_FORM_DNS_NAME || form == SCAP_FORM_COMPRESSED_DNS_NAME;

	content->nocase |= content->buffer.folds_case;
	if (content->buffer.adds_dot && content->bytes[0] == '.' && !has_labels)
		content->uncertain[0] = true;
	if (has_labels)
		restore_labels(content);
	if (form == SCAP_FORM_DISTINGUISHED_NAME)
		mark_attributes(content);
	if (form == SCAP_FORM_UTF16)
		widen(content);
	for (size_t i = 0; i < content->len; i++) {
		uint8_t byte = content->bytes[i];

		/* A client has to encode these. */
		if (form == SCAP_FORM_URI && (byte <= ' ' || byte >= 0x7f))
			content->uncertain[i] = true;
		if (form == SCAP_FORM_HEADER_NAMES && (byte == '\r' || byte == '\n'))
			content->uncertain[i] = true;
	}
}
