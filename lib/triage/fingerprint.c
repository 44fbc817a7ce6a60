/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/fingerprint.h"

#include "lib/triage/message.h"

#include <md5.h>
#include <sha2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/port.h"
#include "lib/triage/surprise.h"

#define TLS_CLIENT_HELLO 1
#define TLS_RANDOM 32
#define SSL_3 0x0300
#define TLS_1_3 0x0304
#define TLS_1_3_DRAFT_16 0x7f10
#define TLS_1_3_DRAFT_28 0x7f1c

#define MAX_ITEMS 128
#define JA4_DIGITS 12
#define JA4_HIGHEST_COUNT 99

enum extension {
	SERVER_NAME = 0,
	GROUPS = 10,
	POINT_FORMATS = 11,
	SIGNATURE_ALGORITHMS = 13,
	ALPN = 16,
	VERSIONS = 43,
};

struct list {
	uint16_t items[MAX_ITEMS];
	unsigned int count;
};

struct hello {
	uint16_t version;
	struct list ciphers, extensions, groups, point_formats, signature_algorithms, versions;
	bool has_server_name;
	const uint8_t *protocol; /* the first of ALPN */
	size_t protocol_len;
};

/* To read past its end gives zeros and sets the flag, which its parts share. */
struct cursor {
	const uint8_t *at;
	size_t left;
	bool *failed;
};

/* No item takes more than six characters. */
struct text {
	char bytes[4 * 6 * MAX_ITEMS + 16];
	size_t len;
};

static struct cursor take(struct cursor *cursor, size_t len)
{
	struct cursor part = { cursor->at, SCAP_MIN(len, cursor->left), cursor->failed };

	*cursor->failed |= part.left < len;
	cursor->at += part.left;
	cursor->left -= part.left;
	return part;
}

static uint32_t take_number(struct cursor *cursor, size_t width)
{
	struct cursor part = take(cursor, width);
	uint32_t number = 0;

	for (size_t i = 0; i < part.left; i++)
		number = number << 8 | part.at[i];
	return number;
}

/* A length of this width, and as many bytes. */
static struct cursor take_counted(struct cursor *cursor, size_t width)
{
	return take(cursor, take_number(cursor, width));
}

/* Clients scatter these values at random (RFC 8701), so they are no part of a fingerprint. */
static bool is_grease(uint32_t value)
{
	return (value & 0x0f0f) == 0x0a0a && value >> 8 == (value & 0xff);
}

static void add(struct list *list, uint32_t value, bool *failed)
{
	if (list->count == MAX_ITEMS)
		*failed = true;
	else if (!is_grease(value))
		list->items[list->count++] = (uint16_t)value;
}

static void read_list(struct cursor cursor, size_t width, struct list *list)
{
	while (cursor.left && !*cursor.failed)
		add(list, take_number(&cursor, width), cursor.failed);
}

static void read_extension(struct hello *hello, uint32_t type, struct cursor body)
{
	hello->has_server_name |= type == SERVER_NAME;
	if (!body.left)
		return;
	if (type == GROUPS) {
		read_list(take_counted(&body, 2), 2, &hello->groups);
	} else if (type == POINT_FORMATS) {
		read_list(take_counted(&body, 1), 1, &hello->point_formats);
	} else if (type == SIGNATURE_ALGORITHMS) {
		read_list(take_counted(&body, 2), 2, &hello->signature_algorithms);
	} else if (type == VERSIONS) {
		read_list(take_counted(&body, 1), 2, &hello->versions);
	} else if (type == ALPN) {
		body = take_counted(&body, 2);
		body = take_counted(&body, 1);
		hello->protocol = body.at;
		hello->protocol_len = body.left;
	}
}

static bool read_hello(const uint8_t *payload, size_t len, struct hello *hello)
{
	bool failed = false;
	struct cursor cursor = { payload, len, &failed };

	take(&cursor, 3);
	cursor = take_counted(&cursor, 2);
	if (take_number(&cursor, 1) != TLS_CLIENT_HELLO)
		return false;
	cursor = take_counted(&cursor, 3);
	*hello = (struct hello){ .version = (uint16_t)take_number(&cursor, 2) };
	take(&cursor, TLS_RANDOM);
	take_counted(&cursor, 1); /* the session */
	read_list(take_counted(&cursor, 2), 2, &hello->ciphers);
	take_counted(&cursor, 1); /* the methods of compression */
	if (cursor.left)
		cursor = take_counted(&cursor, 2);
	while (cursor.left && !failed) {
		uint32_t type = take_number(&cursor, 2);

		add(&hello->extensions, type, &failed);
		read_extension(hello, type, take_counted(&cursor, 2));
	}
	return !failed;
}

/* These are faster than printf(), which would take most of the time. */
static void put_decimal(struct text *text, unsigned int value)
{
	text->len += 1 + (value > 9) + (value > 99) + (value > 999) + (value > 9999);
	for (char *at = text->bytes + text->len; *--at = (char)('0' + value % 10), value /= 10;)
		continue;
}

static char hex_digit(unsigned int value)
{
	return "0123456789abcdef"[value & 15];
}

static void put_hex_list(struct text *text, const struct list *list)
{
	for (unsigned int i = 0; i < list->count; i++) {
		if (i)
			text->bytes[text->len++] = ',';
		for (int shift = 12; shift >= 0; shift -= 4)
			text->bytes[text->len++] = hex_digit(list->items[i] >> shift);
	}
}

static size_t write_ja3(const struct hello *hello, char *to)
{
	const struct list *lists[] = { &hello->ciphers, &hello->extensions, &hello->groups,
				       &hello->point_formats };
	char digest[MD5_DIGEST_STRING_LENGTH];
	struct text text = { .len = 0 };

	put_decimal(&text, hello->version);
	for (size_t list = 0; list < SCAP_COUNT_OF(lists); list++) {
		text.bytes[text.len++] = ',';
		for (unsigned int i = 0; i < lists[list]->count; i++) {
			if (i)
				text.bytes[text.len++] = '-';
			put_decimal(&text, lists[list]->items[i]);
		}
	}
	return (size_t)sprintf(to, "%s ", MD5Data((uint8_t *)text.bytes, text.len, digest));
}

static int compare_items(const void *one, const void *other)
{
	return *(const uint16_t *)one - *(const uint16_t *)other;
}

/* The first list is sorted, and the second, which may be NULL, keeps its order. */
static void hash_lists(struct list *first, const struct list *second, char *digest)
{
	struct text text = { .len = 0 };

	qsort(first->items, first->count, sizeof(*first->items), compare_items);
	put_hex_list(&text, first);
	if (second) {
		text.bytes[text.len++] = '_';
		put_hex_list(&text, second);
	}
	SHA256Data((uint8_t *)text.bytes, text.len, digest);
}

/* Suricata takes the first that it knows of the versions that the client offers. */
static unsigned int preferred_version(const struct list *versions)
{
	for (unsigned int i = 0; i < versions->count; i++) {
		uint16_t version = versions->items[i];

		if ((version >= SSL_3 && version <= TLS_1_3) ||
		    (version >= TLS_1_3_DRAFT_16 && version <= TLS_1_3_DRAFT_28))
			return version;
	}
	return 0;
}

static const char *version_of(const struct hello *hello)
{
	static const char *const names[] = { "s3", "10", "11", "12", "13" };
	unsigned int preferred = preferred_version(&hello->versions);
	unsigned int highest = SCAP_MAX(hello->version, preferred);

	return highest - SSL_3 < SCAP_COUNT_OF(names) ? names[highest - SSL_3] : "00";
}

static bool is_alphanumeric(uint8_t byte)
{
	return scap_is_letter(byte) || (byte >= '0' && byte <= '9');
}

static void name_protocol(const struct hello *hello, char *name)
{
	uint8_t first = hello->protocol_len ? hello->protocol[0] : '0';
	uint8_t last = hello->protocol_len ? hello->protocol[hello->protocol_len - 1] : '0';
	bool is_text;

	if (hello->protocol_len == 2 && is_grease(first << 8 | last))
		first = last = '0';
	is_text = is_alphanumeric(first) && is_alphanumeric(last);
	name[0] = (char)(is_text ? first : hex_digit(first >> 4));
	name[1] = (char)(is_text ? last : hex_digit(last));
}

static size_t write_ja4(struct hello *hello, char *to)
{
	char ciphers[SHA256_DIGEST_STRING_LENGTH], rest[SHA256_DIGEST_STRING_LENGTH], protocol[2];
	struct list extensions = { .count = 0 };

	for (unsigned int i = 0; i < hello->extensions.count; i++)
		if (hello->extensions.items[i] != SERVER_NAME && hello->extensions.items[i] != ALPN)
			extensions.items[extensions.count++] = hello->extensions.items[i];
	hash_lists(&hello->ciphers, NULL, ciphers);
	hash_lists(&extensions, &hello->signature_algorithms, rest);
	name_protocol(hello, protocol);
	return (size_t)sprintf(to, "t%s%c%02u%02u%.2s_%.*s_%.*s ", version_of(hello),
			       hello->has_server_name ? 'd' : 'i',
			       SCAP_MIN(hello->ciphers.count, JA4_HIGHEST_COUNT),
			       SCAP_MIN(hello->extensions.count, JA4_HIGHEST_COUNT), protocol,
			       JA4_DIGITS, ciphers, JA4_DIGITS, rest);
}

size_t scap_fingerprints(const uint8_t *payload, size_t len, unsigned int wanted,
			 char text[SCAP_FINGERPRINTS_SIZE])
{
	struct hello hello;
	size_t written = 0;

	if (len < 2 || payload[0] != SCAP_TLS_HANDSHAKE || payload[1] != SSL_3 >> 8 ||
	    !read_hello(payload, len, &hello))
		return 0;
	if (wanted & SCAP_JA3)
		written += write_ja3(&hello, text);
	/* This comes last, since it sorts the ciphers. */
	if (wanted & SCAP_JA4)
		written += write_ja4(&hello, text + written);
	return written;
}
