/* SPDX-License-Identifier: GPL-2.0-only */
#include <netinet/in.h>
#include <pcap/pcap.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "core/decode.h"
#include "lib/triage/ciphertext.h"
#include "tests/unit/unit.h"

#define MSS 1448
#define SEGMENTS 1500
#define SIZE ((size_t)MSS * SEGMENTS)
#define FULL_RECORD (16384 + 17)
#define DATAGRAM 1200

static const uint8_t attack[SCAP_CLEAR_RUN] = "zq-4711-attack-x";

static uint8_t stream[SIZE];
static struct scap_ciphertext direction;
static uint64_t seed, origin;

static void randomize(uint8_t *data, size_t len)
{
	for (size_t i = 0; i < len; i++)
		data[i] = (uint8_t)random_below(&seed, 256);
}

static int begin(void **state)
{
	(void)state;
	seed = 1;
	origin = UINT32_MAX - SIZE / 2;
	direction = (struct scap_ciphertext){ 0 };
	randomize(stream, SIZE);
	return 0;
}

/* Writes headers over the stream's bytes. */
static void frame(size_t from, size_t to, uint8_t type, uint16_t record_len)
{
	for (size_t at = from; at + 5 <= to; at += 5 + record_len) {
		stream[at] = type;
		stream[at + 1] = stream[at + 2] = 3;
		scap_put16(stream + at + 3, record_len);
	}
}

/* Returns how many bytes of the payload are skipped. */
static size_t judge(struct scap_ciphertext *state, uint8_t protocol, uint64_t offset,
		    const uint8_t *before, size_t before_len, const uint8_t *payload, size_t len)
{
	struct scap_slice slice = { before, payload, before_len, .left = len };

	if (scap_ciphertext_is_framed(state, protocol, offset, payload, len))
		while (scap_ciphertext_next_to_scan(state, &slice))
			continue;
	return slice.skipped;
}

/* The copy lets the sanitizer see a read past the end. */
static size_t bytes_skipped(uint8_t protocol, size_t offset, size_t len)
{
	uint8_t *copy = memcpy(malloc(len + !len), stream + offset, len);
	size_t skipped = judge(&direction, protocol, origin + offset, stream,
			       protocol == IPPROTO_TCP ? offset : 0, copy, len);

	free(copy);
	return skipped;
}

static bool skips_as(uint8_t protocol, size_t offset, size_t len)
{
	return bytes_skipped(protocol, offset, len) > 0;
}

static bool skips_segment(size_t index)
{
	return skips_as(IPPROTO_TCP, index * MSS, MSS);
}

static size_t percent_skipped(size_t from, size_t to)
{
	size_t skipped = 0;

	for (size_t i = from; i < to; i++)
		skipped += skips_segment(i);
	return (100 * skipped + to - from - 1) / (to - from);
}

TEST(tls_is_recognised_from_any_point)
{
	static const uint16_t lengths[] = { 100, 1400, 4113, FULL_RECORD, 16384 + 2048 };

	for (size_t i = 0; i < SCAP_COUNT_OF(lengths); i++) {
		for (size_t first = 0; first < 13; first++) {
			begin(NULL);
			frame(0, SIZE, 23, lengths[i]);
			assert_false(skips_segment(first));
			assert_in_range(percent_skipped(first + 1, SEGMENTS), i ? 85 : 75, 100);
		}
	}
}

TEST(tls_is_recognised_after_a_long_time_without_it)
{
	frame(SIZE / 3, SIZE, 23, FULL_RECORD);
	assert_int_equal(percent_skipped(0, SEGMENTS / 3), 0);
	assert_in_range(percent_skipped(SEGMENTS / 3, SEGMENTS), 70, 100);
}

TEST(tls_is_followed_through_loss_repeats_and_reordering)
{
	size_t skipped = 0, sent = 0;

	frame(0, SIZE, 23, FULL_RECORD);
	for (size_t i = 20; i + 1 < SEGMENTS; i++) {
		uint32_t fate = random_below(&seed, 30);

		if (fate == 0)
			continue;
		if (fate == 1)
			skips_segment(i - random_below(&seed, 20));
		if (fate == 2)
			skips_segment(i + 1);
		skipped += skips_segment(i);
		sent++;
	}
	assert_in_range(100 * skipped / sent, 80, 100);
}

TEST(tls_is_skipped_as_much_where_offloads_have_joined_its_segments)
{
	for (size_t len = 16384; len <= 65536; len *= 2) {
		size_t skipped = 0, at;

		begin(NULL);
		frame(0, SIZE, 23, FULL_RECORD);
		for (at = 0; at + len <= SIZE; at += len)
			skipped += bytes_skipped(IPPROTO_TCP, at, len);
		assert_in_range(100 * skipped / at, 92, 100);
	}
}

TEST(a_segment_that_repeats_a_byte_is_scanned_and_changes_nothing)
{
	static const size_t distances[] = { 1, MSS, 20 * (size_t)MSS };

	for (int framed = 0; framed < 2; framed++) {
		struct scap_ciphertext settled;

		begin(NULL);
		frame(0, framed ? SIZE : 0, 23, FULL_RECORD);
		percent_skipped(0, 25);
		settled = direction;
		for (size_t i = 0; i < SCAP_COUNT_OF(distances); i++) {
			size_t at = 25 * (size_t)MSS - distances[i];

			frame(at, at + MSS, 23, 100);
			assert_false(skips_as(IPPROTO_TCP, at, MSS));
			assert_memory_equal(&direction, &settled, sizeof(settled));
		}
	}
}

TEST(entropy_alone_is_not_ciphertext)
{
	assert_int_equal(percent_skipped(0, SEGMENTS), 0);
	direction = (struct scap_ciphertext){ 0 };
	for (size_t at = 0; at + DATAGRAM <= SIZE; at += 100)
		assert_false(skips_as(IPPROTO_UDP, at, DATAGRAM));
}

TEST(one_header_is_not_enough)
{
	frame(0, 5, 23, FULL_RECORD);
	assert_int_equal(percent_skipped(0, SEGMENTS), 0);
}

TEST(handshake_records_are_scanned_however_random)
{
	const size_t handshake = 100 * (size_t)MSS;

	frame(0, handshake, 23, MSS - 5);
	frame(handshake, SIZE, 22, FULL_RECORD);
	assert_in_range(percent_skipped(0, 100), 85, 100);
	assert_int_equal(percent_skipped(100, SEGMENTS), 0);
}

TEST(a_download_after_real_ciphertext_is_scanned)
{
	frame(0, 100 * (size_t)MSS, 23, 4 * MSS - 5);
	assert_in_range(percent_skipped(0, 100), 85, 100);
	assert_int_equal(percent_skipped(100, SEGMENTS), 0);
}

TEST(clear_data_in_well_formed_records_is_scanned)
{
	static const uint8_t fillers[] = { 'A', 0, 0x90 };

	for (size_t i = 0; i < SCAP_COUNT_OF(fillers); i++) {
		begin(NULL);
		memset(stream + SIZE / 3, fillers[i], SIZE - SIZE / 3);
		frame(0, SIZE, 23, FULL_RECORD);
		assert_in_range(percent_skipped(0, SEGMENTS / 3), 85, 100);
		assert_int_equal(percent_skipped(SEGMENTS / 3, SEGMENTS), 0);
	}
}

/* The segment that completes the attack is the one whose scan finds it, with the seam. */
TEST(a_short_attack_amid_ciphertext_is_scanned_wherever_it_lies)
{
	struct scap_ciphertext settled;
	uint8_t saved[SCAP_CLEAR_RUN];

	frame(0, SIZE, 23, FULL_RECORD);
	percent_skipped(0, 25);
	settled = direction;
	assert_true(skips_segment(25) && skips_segment(26));
	for (size_t at = 25 * (size_t)MSS; at < 26 * (size_t)MSS; at++) {
		bool first, second;

		memcpy(saved, stream + at, sizeof(saved));
		memcpy(stream + at, attack, sizeof(saved));
		direction = settled;
		first = skips_segment(25);
		second = skips_segment(26);
		assert_false(at + sizeof(saved) <= 26 * (size_t)MSS ? first : second);
		memcpy(stream + at, saved, sizeof(saved));
	}
}

TEST(a_run_in_a_short_segment_has_the_binary_end_of_its_literal_scanned)
{
	size_t at = 25 * (size_t)MSS;

	frame(0, SIZE, 23, FULL_RECORD);
	memcpy(stream + at, attack, sizeof(attack));
	memset(stream + at + sizeof(attack), 0xff, 16);
	percent_skipped(0, 25);
	assert_false(skips_as(IPPROTO_TCP, at, 31));
	assert_false(skips_as(IPPROTO_TCP, at + 31, MSS));
}

TEST(an_attack_in_tiny_segments_is_scanned)
{
	size_t at = 25 * (size_t)MSS;

	frame(0, SIZE, 23, FULL_RECORD);
	memcpy(stream + at - 1, attack, sizeof(attack));
	percent_skipped(0, 25);
	for (int i = 0; i < SCAP_CLEAR_RUN - 2; i++)
		assert_false(skips_as(IPPROTO_TCP, at++, 1));
	assert_false(skips_as(IPPROTO_TCP, at, MSS));
}

TEST(ssh_is_skipped_only_past_its_handshake)
{
	static const uint8_t banner[] = "SSH-2.0-Example\r\n", new_keys[] = { 0, 0, 0, 12, 10, 21 };

	origin = 0;
	memcpy(stream, banner, sizeof(banner));
	assert_int_equal(percent_skipped(0, SEGMENTS), 0);
	memcpy(stream + 3 * (size_t)MSS + 100, new_keys, sizeof(new_keys));
	origin = 1;
	direction = (struct scap_ciphertext){ 0 };
	assert_int_equal(percent_skipped(0, SEGMENTS), 0);
	origin = 0;
	direction = (struct scap_ciphertext){ 0 };
	assert_int_equal(percent_skipped(0, 4), 0);
	assert_in_range(percent_skipped(4, SEGMENTS), 90, 100);
	assert_false(skips_segment(2));
	for (int i = 0; i < 3000; i++) {
		origin += SIZE;
		skips_segment(4);
	}
	assert_in_range(percent_skipped(5, SEGMENTS), 90, 100);
	origin += SIZE;
	memcpy(stream + 500, attack, sizeof(attack));
	assert_false(skips_as(IPPROTO_TCP, 100, MSS));
}

enum datagrams { QUIC, DTLS, WIREGUARD, ESP_IN_UDP, ESP, QUIC_LONG, DTLS_CLEAR, MPEG };

static bool skips_datagram(enum datagrams kind, uint32_t number, bool attacks)
{
	randomize(stream, DATAGRAM);
	if (kind == QUIC || kind == QUIC_LONG) {
		stream[0] = (stream[0] & 0x3f) | (kind == QUIC ? 0x40 : 0xc0);
	} else if (kind == DTLS || kind == DTLS_CLEAR) {
		memset(stream, 0, 21);
		scap_put32(stream, 0x17fefd00);
		stream[4] = kind == DTLS;
		scap_put32(stream + 7, number);
		scap_put16(stream + 11, DATAGRAM - 13);
	} else if (kind == WIREGUARD) {
		memset(stream, 0, 16);
		stream[0] = 4;
	} else if (kind == MPEG) {
		stream[0] = 0x47;
	} else {
		scap_put32(stream, 0x41424344);
		scap_put32(stream + 4, number);
	}
	if (attacks)
		memcpy(stream + 13 + random_below(&seed, DATAGRAM - 28), attack, sizeof(attack));
	return skips_as(kind == ESP ? IPPROTO_ESP : IPPROTO_UDP, 0, DATAGRAM);
}

TEST(encrypted_datagrams_are_skipped_and_attacks_among_them_are_not)
{
	for (enum datagrams kind = QUIC; kind <= MPEG; kind++) {
		int skipped = 0;

		direction = (struct scap_ciphertext){ 0 };
		assert_false(skips_datagram(kind, 0, false));
		for (uint32_t number = 1; number <= 2000; number++) {
			skipped += skips_datagram(kind, number, false);
			if (number > 1000 && number % 10 == 0)
				assert_false(skips_datagram(kind, number + 1, true));
		}
		assert_in_range(skipped, kind <= ESP ? 1700 : 0, kind <= ESP ? 2000 : 0);
	}
}

TEST(text_cannot_hide_in_the_header_of_a_datagram)
{
	static const uint8_t text_from[] = { [DTLS] = 3, [WIREGUARD] = 4, [ESP] = 0 };

	for (enum datagrams kind = DTLS; kind <= ESP; kind++) {
		for (size_t at = text_from[kind]; at < 13; at++) {
			/* DTLS must give its true length, so this one is text too. */
			const size_t len = 13 + 0x0161;
			uint8_t protocol = kind == ESP ? IPPROTO_ESP : IPPROTO_UDP;

			for (uint32_t number = 0; number < 5; number++)
				skips_datagram(kind, number, false);
			memset(stream + at, 'a', SCAP_CLEAR_RUN);
			stream[at + SCAP_CLEAR_RUN] = 0xff;
			if (kind == DTLS)
				scap_put16(stream + 11, len - 13);
			direction = (struct scap_ciphertext){ 0 };
			for (int i = 0; i < 8; i++) {
				stream[7] = (uint8_t)('a' + i);
				assert_false(skips_as(protocol, 0, len));
			}
		}
	}
}

TEST(hostile_payloads_are_never_skipped_with_a_clear_run)
{
	static const uint8_t protocols[] = { IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ESP, IPPROTO_ICMP };

	for (size_t at = 0; at + 5 <= SIZE; at += 5 + random_below(&seed, 60))
		frame(at, at + 5, 23, (uint16_t)random_below(&seed, 200));
	for (int i = 0; i < 200000; i++) {
		size_t at = random_below(&seed, 4000), len = random_below(&seed, 200), run = 0;

		/* Each segment follows on, since one that lies behind is never skipped. */
		origin = direction.payload_end - at;
		if (!skips_as(protocols[i / 1000 % 4], at, len))
			continue;
		for (size_t byte = 13; byte < len; byte++) {
			run = stream[at + byte] < 128 ? run + 1 : 0;
			assert_true(run < SCAP_CLEAR_RUN);
		}
	}
}

struct real_flow {
	union scap_flow_key key;
	struct scap_ciphertext directions[2];
	uint32_t first_seq[2];
	bool has_payload[2];
};

static void *real_flows;
static uint64_t real_bytes[2][UINT16_MAX + 1]; /* scanned and skipped, by the lower port */

static int compare_keys(const void *one, const void *other)
{
	return memcmp(one, other, sizeof(union scap_flow_key));
}

static void judge_real_frame(u_char *unused, const struct pcap_pkthdr *header, const u_char *data)
{
	struct real_flow *flow, **found;
	struct scap_packet packet;
	size_t len, skipped;
	uint16_t port;

	(void)unused;
	scap_decode(&(struct scap_decoder){ .link = SCAP_LINK_ETHERNET }, data, header->caplen,
		    header->len, &packet);
	if (!(packet.flags & SCAP_PACKET_FLOW) || packet.end_at > header->caplen)
		return;
	flow = calloc(1, sizeof(*flow));
	flow->key = packet.key;
	found = tsearch(flow, &real_flows, compare_keys);
	if (*found != flow)
		free(flow);
	len = scap_packet_payload_len(&packet);
	flow = *found;
	if (!flow->has_payload[packet.side])
		flow->first_seq[packet.side] = packet.seq;
	flow->has_payload[packet.side] |= len > 0;
	skipped = judge(&flow->directions[packet.side], packet.key.protocol,
			packet.seq - flow->first_seq[packet.side], data, 0,
			data + packet.payload_at, len);
	port = SCAP_MIN(packet.key.port[0], packet.key.port[1]);
	real_bytes[true][port] += skipped;
	real_bytes[false][port] += len - skipped;
}

static ssize_t read_gzip(void *file, char *buffer, size_t size)
{
	return gzread(file, buffer, (unsigned int)size);
}

TEST(real_sessions_are_skipped_only_where_they_are_encrypted)
{
	static const uint16_t clear_ports[] = { 20, 53, 88, 139, 445, 2049, 5060, 8080 };
	const char *shared = getenv("SCAP_TEST_DATA");
	char path[4096], problem[PCAP_ERRBUF_SIZE];
	pcap_t *capture;
	gzFile file;

	snprintf(path, sizeof(path), "%s/traffic/sessions.pcap.gz", shared ? shared : "../shared");
	file = gzopen(path, "rbe");
	if (!file) {
		puts("SCAP_TEST_DATA does not have the outside data");
		skip();
	}
	capture = pcap_fopen_offline(
		fopencookie(file, "r", (cookie_io_functions_t){ .read = read_gzip }), problem);
	assert_non_null(capture);
	assert_int_equal(pcap_loop(capture, -1, judge_real_frame, NULL), 0);
	pcap_close(capture);
	gzclose(file);
	tdestroy(real_flows, free);
	for (size_t i = 0; i < SCAP_COUNT_OF(clear_ports); i++)
		assert_int_equal(real_bytes[true][clear_ports[i]], 0);
	assert_true(real_bytes[true][443] > real_bytes[false][443]);
	assert_true(real_bytes[true][22] > real_bytes[false][22]);
	/* Among megabytes of HTTP, one short session on its port is SSH. */
	assert_in_range(real_bytes[true][80], 1, 2000);
}

#define FRESH(test) cmocka_unit_test_setup(test, begin)

int main(void)
{
	const struct CMUnitTest tests[] = {
		FRESH(tls_is_recognised_from_any_point),
		FRESH(tls_is_recognised_after_a_long_time_without_it),
		FRESH(tls_is_followed_through_loss_repeats_and_reordering),
		FRESH(tls_is_skipped_as_much_where_offloads_have_joined_its_segments),
		FRESH(a_segment_that_repeats_a_byte_is_scanned_and_changes_nothing),
		FRESH(entropy_alone_is_not_ciphertext),
		FRESH(one_header_is_not_enough),
		FRESH(handshake_records_are_scanned_however_random),
		FRESH(a_download_after_real_ciphertext_is_scanned),
		FRESH(clear_data_in_well_formed_records_is_scanned),
		FRESH(a_short_attack_amid_ciphertext_is_scanned_wherever_it_lies),
		FRESH(a_run_in_a_short_segment_has_the_binary_end_of_its_literal_scanned),
		FRESH(an_attack_in_tiny_segments_is_scanned),
		FRESH(ssh_is_skipped_only_past_its_handshake),
		FRESH(encrypted_datagrams_are_skipped_and_attacks_among_them_are_not),
		FRESH(text_cannot_hide_in_the_header_of_a_datagram),
		FRESH(hostile_payloads_are_never_skipped_with_a_clear_run),
		FRESH(real_sessions_are_skipped_only_where_they_are_encrypted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
