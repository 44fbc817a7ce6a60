/* SPDX-License-Identifier: GPL-2.0-only */
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "core/port.h"
#include "lib/triage/message.h"
#include "tests/unit/unit.h"

static const struct scap_subject tcp = { IPPROTO_TCP, true, true, 40000, 7777 };
static const struct scap_subject udp = { IPPROTO_UDP, true, true, 40000, 7777 };

static uint8_t stream[4 * SCAP_MAX_MESSAGE];
static size_t stream_len;

static void put(const void *bytes, size_t len)
{
	memcpy(stream + stream_len, bytes, len);
	stream_len += len;
}

static void fill(int byte, size_t len)
{
	memset(stream + stream_len, byte, len);
	stream_len += len;
}

static size_t begin_with(const char *text)
{
	stream_len = 0;
	put(text, strlen(text));
	return stream_len;
}

static void put_record_header(uint8_t type, size_t len)
{
	put((uint8_t[]){ type, 3, 3, len >> 8, len & 0xff }, 5);
}

static void put_handshake_header(uint8_t type, size_t len)
{
	put((uint8_t[]){ type, len >> 16, len >> 8 & 0xff, len & 0xff }, 4);
}

/* Its body is full of what looks like a record's type. */
static void put_handshake_record(uint8_t type, size_t len)
{
	put_record_header(22, 4 + len);
	put_handshake_header(type, len);
	fill(22, len);
}

/* The copy has no spare room, so that the sanitizer sees any overrun. */
static bool offer(struct scap_message *message, struct scap_subject subject, const void *payload,
		  size_t len)
{
	uint8_t *copy = memcpy(malloc(len), payload, len);
	bool continues = scap_message_continues(message, &subject, copy, len);

	free(copy);
	return continues;
}

/* With any size of segment, exactly those that begin before the end are part of the message. */
static void check_end(struct scap_subject subject, size_t end, enum scap_message_kind kind)
{
	for (size_t size = 1; size <= 1460; size += size < 40 ? 1 : 71) {
		struct scap_message message = { 0 };

		for (size_t at = 0; at < stream_len; at += size)
			if (offer(&message, subject, stream + at,
				  SCAP_MIN(size, stream_len - at)) != (at < end))
				fail_msg("byte %zu in segments of %zu, with the end at %zu", at,
					 size, end);
		assert_int_equal(message.kind, kind);
	}
}

TEST(an_http_header_ends_with_its_empty_line)
{
	static const char *const headers[] = {
		"GET /a HTTP/1.1\r\nHost: a.example\r\nAccept: */*\r\n\r\n",
		"\r\nM-SEARCH * HTTP/1.1\r\nA: b\r\n\r\n",
		"SEARCH /HTTHTTP HTTP/1.0\nA: b\n\n",
		"HEAD / HTTP/1.0\r\n\r\n",
		"HTTP/1.1 200 OK\r\nA: b\r\n \r\nC: d\r\n\r\n",
	};

	for (size_t i = 0; i < SCAP_COUNT_OF(headers); i++) {
		size_t end = begin_with(headers[i]);

		put(headers[0], strlen(headers[0]));
		fill('x', 3000);
		check_end(tcp, end, SCAP_MESSAGE_HTTP_HEADER);
	}
}

TEST(a_client_hello_ends_by_its_length_in_any_number_of_records)
{
	size_t end;

	begin_with("");
	put_handshake_record(1, 1800);
	end = stream_len;
	put_handshake_record(16, 2000);
	check_end(tcp, end, SCAP_MESSAGE_TLS_HELLO);

	begin_with("");
	put_record_header(22, 2);
	put("\x01\x00", 2);
	put_record_header(22, 0);
	put_record_header(22, 102);
	put("\x01\x00", 2);
	fill(0, 100);
	put_record_header(22, 156);
	fill(0, 156);
	end = stream_len;
	put_handshake_record(16, 2000);
	check_end(tcp, end, SCAP_MESSAGE_TLS_HELLO);
}

TEST(a_servers_flight_ends_with_what_is_in_the_clear)
{
	size_t end;

	begin_with("");
	put_handshake_record(2, 80);
	put_record_header(22, 4 + 3500 + 4 + 300);
	put_handshake_header(11, 3500);
	fill(14, 3500);
	put_handshake_header(12, 300);
	fill(14, 300);
	put_handshake_record(14, 0);
	end = stream_len;
	put_handshake_record(4, 2000);
	check_end(tcp, end, SCAP_MESSAGE_TLS_HELLO);

	begin_with("");
	put_handshake_record(2, 1200);
	end = stream_len;
	put_record_header(23, 3000);
	fill(22, 3000);
	check_end(tcp, end, SCAP_MESSAGE_TLS_HELLO);
}

TEST(an_ssh_banner_is_followed_by_one_packet)
{
	size_t end;

	begin_with("SSH-2.0-Example_1.0\r\n");
	put("\x00\x00\x06\x04", 4);
	fill('\n', 0x604);
	end = stream_len;
	fill(0, 2000);
	check_end(tcp, end, SCAP_MESSAGE_SSH_OFFER);
}

TEST(dns_is_told_by_its_port)
{
	struct scap_message message = { 0 };
	struct scap_subject answer = { IPPROTO_UDP, false, true, 53, 40000 };

	assert_true(offer(&message, answer, "GET / HTTP/1.1", 14));
	assert_false(offer(&message, answer, "more", 4));
	assert_int_equal(message.kind, SCAP_MESSAGE_DNS);

	begin_with("\x07\x01");
	fill(1, 0x701 + 2000);
	answer.protocol = IPPROTO_TCP;
	check_end(answer, 2 + 0x701, SCAP_MESSAGE_DNS);
}

TEST(quic_goes_on_while_datagrams_begin_with_an_initial)
{
	static const uint8_t openings[][2][7] = {
		{ { 0xc3, 0, 0, 0, 1, 8 }, { 0xe3, 0, 0, 0, 1, 8 } },
		{ { 0xf0, 0, 0, 0, 1, 0 }, { 0x43, 0, 0, 0, 1, 8 } },
		{ { 0xd3, 0x6b, 0x33, 0x43, 0xcf, 8 }, { 0xf3, 0x6b, 0x33, 0x43, 0xcf, 8 } },
		{ { 0x83, 0xff, 0, 0, 29, 20 }, { 0xc3, 0xff, 0, 0, 29, 21 } },
		{ { 0xc3, 'Q', '0', '4', '6', 0x50 }, { 0xc3, 1, 2, 3, 4, 8 } },
	};

	for (size_t i = 0; i < SCAP_COUNT_OF(openings); i++) {
		struct scap_message message = { 0 }, other = { 0 };

		assert_true(offer(&message, udp, openings[i][0], 7));
		assert_true(offer(&message, udp, openings[i][0], 7));
		assert_false(offer(&message, udp, openings[i][1], 7));
		assert_false(offer(&message, udp, openings[i][0], 7));
		assert_int_equal(message.kind, SCAP_MESSAGE_QUIC_HELLO);
		assert_true(offer(&other, udp, openings[i][1], 7));
		assert_int_equal(other.kind, SCAP_MESSAGE_OTHER);
	}
}

TEST(anything_else_is_its_first_payload)
{
	static const char *const openings[] = {
		"USER anonymous\r\n", "220 mail.example\r\n",
		"PRI * HTTP/2.0\r\n", "\x16\x07",
		"\x17\x03\x03",	      "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA",
		"GET \x01",	      "\xffSMB",
	};

	for (size_t i = 0; i < SCAP_COUNT_OF(openings); i++) {
		struct scap_message message = { 0 };

		assert_true(offer(&message, tcp, openings[i], strlen(openings[i])));
		assert_int_equal(message.kind, SCAP_MESSAGE_OTHER);
		assert_false(offer(&message, tcp, "GET / HTTP/1.1\r\n", 16));
	}
}

TEST(an_empty_payload_changes_nothing)
{
	struct scap_message message = { 0 };

	assert_true(scap_message_continues(&message, &tcp, NULL, 0));
	assert_true(offer(&message, tcp, "GET / HTTP/1.1\r\n", 16));
	assert_true(scap_message_continues(&message, &tcp, NULL, 0));
	assert_true(offer(&message, tcp, "\r\n", 2));
	assert_false(scap_message_continues(&message, &tcp, NULL, 0));
}

TEST(no_message_is_longer_than_the_limit)
{
	static const char *const openings[] = { "GET / HTTP/1.1\r\nA: ", "GET /", "SSH-2.0-a\n",
						"\x16\x03\x01\xff\xff\x01\xff\xff\xff" };

	for (size_t i = 0; i < SCAP_COUNT_OF(openings); i++) {
		struct scap_message message = { 0 }, at_once = { 0 };
		size_t taken = 0;

		begin_with(openings[i]);
		fill('a', 2 * SCAP_MAX_MESSAGE);
		while (offer(&message, tcp, stream + taken, 1000))
			taken += 1000;
		assert_int_equal(taken, 8000);
		assert_false(offer(&message, tcp, "a", 1));
		assert_true(offer(&at_once, tcp, stream, stream_len));
		assert_false(offer(&at_once, tcp, "a", 1));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_http_header_ends_with_its_empty_line),
		cmocka_unit_test(a_client_hello_ends_by_its_length_in_any_number_of_records),
		cmocka_unit_test(a_servers_flight_ends_with_what_is_in_the_clear),
		cmocka_unit_test(an_ssh_banner_is_followed_by_one_packet),
		cmocka_unit_test(dns_is_told_by_its_port),
		cmocka_unit_test(quic_goes_on_while_datagrams_begin_with_an_initial),
		cmocka_unit_test(anything_else_is_its_first_payload),
		cmocka_unit_test(an_empty_payload_changes_nothing),
		cmocka_unit_test(no_message_is_longer_than_the_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
