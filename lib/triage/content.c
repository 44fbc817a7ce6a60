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

static int hex_value(int digit)
{
	return isdigit(digit) ? digit - '0' : tolower(digit) - 'a' + 10;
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
		value = (value << 4 | hex_value(digit)) & 0xff;
		if (++digits % 2 == 0)
			append(content, value, false);
	}
	if (*at == end)
		return "a content has no closing bar";
	return digits % 2 ? "a content has an odd number of hex digits" : NULL;
}

/* Empties the content and moves to the opening quote. Returns the closing one, or NULL. */
static const char *begin(const char **text, struct scap_content *content)
{
	const char *end;

	content->len = content->fast_offset = content->fast_len = 0;
	content->nocase = content->ends_buffer = false;
	content->negated = **text == '!';
	*text += content->negated;
	*text += strspn(*text, SCAP_SPACE);
	end = strrchr(*text, '"');
	return **text != '"' || end == *text || end[1] ? NULL : end;
}

const char *scap_content_parse(const char *text, struct scap_content *content)
{
	const char *end = begin(&text, content), *problem = NULL;

	if (!end)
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

/* Returns the next byte of a string and moves past it, or -1 where the line ends. */
static int unescape(const char **at)
{
	static const char letters[] = "abfnrtv", controls[] = "\a\b\f\n\r\t\v";
	bool is_escaped = **at == '\\';
	int byte = (unsigned char)(*at)[is_escaped], value = 0;

	*at += 1 + is_escaped;
	if (byte == '\r')
		return -1;
	if (is_escaped && byte == 'x' && !isxdigit((unsigned char)**at))
		return (unsigned char)*(*at)++;
	if (is_escaped && byte == 'x') {
		for (int i = 0; i < 2 && isxdigit((unsigned char)**at); i++)
			value = value << 4 | hex_value((unsigned char)*(*at)++);
		return value;
	}
	return is_escaped && strchr(letters, byte) ? controls[strchr(letters, byte) - letters] :
						     byte;
}

const char *scap_content_parse_snort3(const char *text, struct scap_content *content)
{
	const char *end = begin(&text, content);
	int value = 0, digits = 0;
	bool is_hex = false;

	if (!end)
		return "a content must be in double quotes, with a comma or a semicolon after them";
	for (text++; text < end;) {
		int byte = *text == '"' ? 0 : unescape(&text);

		if (!byte || text > end)
			return "a content has a stray double quote, or a zero outside bars";
		if (!is_hex && byte != '|') {
			/* Snort drops a line feed there, but keeps a carriage return. */
			append(content, byte, byte < 0);
		} else if (byte >= 0 && isxdigit(byte)) {
			value = (value << 4 | hex_value(byte)) & 0xff;
			digits++;
		} else if (byte >= 0 && byte != '|' && !isspace(byte)) {
			return "a content has something other than hex digits between its bars";
		}
		/* A lone digit is a byte too. */
		if (digits == 2 || (digits && byte >= 0 && !isxdigit(byte))) {
			append(content, value, false);
			value = digits = 0;
		}
		is_hex ^= byte == '|';
	}
	return content->len ? NULL : "a content is empty";
}

void scap_content_widen(struct scap_content *content, size_t width, bool is_little_endian)
{
	size_t len = SCAP_MIN(content->len, SCAP_MAX_CONTENT / width);

	for (size_t i = len; i--;) {
		uint8_t byte = content->bytes[i];

		memset(content->uncertain + i * width, content->uncertain[i], width);
		memset(content->bytes + i * width, 0, width);
		content->bytes[i * width + (is_little_endian ? 0 : width - 1)] = byte;
	}
	content->len = len * width;
	content->fast_offset *= width;
	content->fast_len *= width;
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
static void spell_in_utf16(struct scap_content *content)
{
	for (size_t i = 0; i < content->len; i++)
		content->uncertain[i] |= content->bytes[i] > 0x7f;
	scap_content_widen(content, 2, true);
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
		spell_in_utf16(content);
	for (size_t i = 0; i < content->len; i++) {
		uint8_t byte = content->bytes[i];

		/* A client has to encode these. */
		if (form == SCAP_FORM_URI && (byte <= ' ' || byte >= 0x7f))
			content->uncertain[i] = true;
		if (form == SCAP_FORM_HEADER_NAMES && (byte == '\r' || byte == '\n'))
			content->uncertain[i] = true;
	}
}
