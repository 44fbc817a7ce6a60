/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/base/json.h"

#include <string.h>

static void put(struct scap_json *json, const void *bytes, size_t len)
{
	if (len > json->size - json->len) {
		json->overflowed = true;
		return;
	}
	memcpy(json->text + json->len, bytes, len);
	json->len += len;
}

static void put_text(struct scap_json *json, const char *text)
{
	put(json, text, strlen(text));
}

static void put_digits(struct scap_json *json, uint64_t value, size_t at_least)
{
	char digits[20];
	size_t count = 0;

	for (; value || count < at_least; value /= 10)
		digits[sizeof(digits) - ++count] = (char)('0' + value % 10);
	put(json, digits + sizeof(digits) - count, count);
}

static void begin_value(struct scap_json *json, const char *key)
{
	if (json->needs_comma)
		put_text(json, ",");
	json->needs_comma = true;
	if (key) {
		put_text(json, "\"");
		put_text(json, key);
		put_text(json, "\":");
	}
}

void scap_json_open(struct scap_json *json, const char *key, char bracket)
{
	begin_value(json, key);
	put(json, &bracket, 1);
	json->needs_comma = false;
}

void scap_json_close(struct scap_json *json, char bracket)
{
	put(json, &bracket, 1);
	json->needs_comma = true;
}

/* The length of the well-formed UTF-8 sequence of two or more bytes at the start, or 0. */
static size_t utf8_sequence(const uint8_t *at, size_t left, uint32_t *code_point)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	size_t len = at[0] >= 0xf0 ? 4 : 2 + (at[0] >= 0xe0);
	uint32_t value = at[0] & (0x7fU >> len);

	if (at[0] < 0xc2 || at[0] > 0xf4 || len > left)
		return 0;
	for (size_t i = 1; i < len; i++) {
		if ((at[i] & 0xc0) != 0x80)
			return 0;
		value = value << 6 | (at[i] & 0x3fU);
	}
	if (value < least[len] || value > 0x10ffff || (value >= 0xd800 && value < 0xe000))
		return 0;
	*code_point = value;
	return len;
}

static void put_escape(struct scap_json *json, uint32_t code_point)
{
	static const char hex[] = "0123456789abcdef";
	char escape[6] = { '\\', 'u' };

	for (int i = 0; i < 4; i++)
		escape[5 - i] = hex[code_point >> (4 * i) & 15];
	put(json, escape, sizeof(escape));
}

void scap_json_bytes(struct scap_json *json, const char *key, const void *bytes, size_t len)
{
	const uint8_t *at = bytes, *end = at + len;

	begin_value(json, key);
	put_text(json, "\"");
	while (at < end) {
		uint32_t code_point = *at;
		size_t sequence = utf8_sequence(at, (size_t)(end - at), &code_point);
		/* Some readers end a line at U+2028 and U+2029. */
		bool printable = sequence ? code_point >= 0xa0 && (code_point | 1) != 0x2029 :
					    code_point >= 0x20 && code_point < 0x7f;

		sequence = SCAP_MAX(sequence, 1);
		if (code_point == '"' || code_point == '\\')
			put_text(json, "\\");
		if (printable)
			put(json, at, sequence);
		else
			put_escape(json, code_point);
		at += sequence;
	}
	put_text(json, "\"");
}

void scap_json_string(struct scap_json *json, const char *key, const char *text)
{
	scap_json_bytes(json, key, text, strlen(text));
}

void scap_json_number(struct scap_json *json, const char *key, uint64_t value)
{
	begin_value(json, key);
	put_digits(json, value, 1);
}

void scap_json_bool(struct scap_json *json, const char *key, bool value)
{
	begin_value(json, key);
	put_text(json, value ? "true" : "false");
}

void scap_json_null(struct scap_json *json, const char *key)
{
	begin_value(json, key);
	put_text(json, "null");
}

void scap_json_time(struct scap_json *json, const char *key, uint64_t ns)
{
	scap_json_number(json, key, ns / SCAP_NS_PER_S);
	put_text(json, ".");
	put_digits(json, ns % SCAP_NS_PER_S / 1000, 6);
}

void scap_json_finish(struct scap_json *json)
{
	put_text(json, "}\n");
}
