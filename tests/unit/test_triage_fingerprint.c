/* SPDX-License-Identifier: GPL-2.0-only */
#include "core/port.h"
#include "lib/triage/fingerprint.h"
#include "tests/unit/triage_fixture.h"

#define RANDOM "7272727272727272727272727272727272727272727272727272727272727272"
#define JA3 "a51c0d633ba5d2782bcbbe7afa341150"
#define JA4 "t13d0307h1_54093f43ad55_fe8cc3d6dde6"
#define TLS(options) "alert tls any any -> any any (" options ")\n"

/* The fingerprints are those that Suricata 8 logs for these hellos. */
static const struct {
	const char *hex, *fingerprints;
} hellos[] = {
	/* It has GREASE among its ciphers, extensions, groups and versions. */
	{ "160301008a010000860303" RANDOM "0000081a1ac02f1301002f010000552a2a00000000000e000c0000"
	  "09612e6578616d706c65ff01000100000a000800063a3a001d0017000b00030200010010000e000c0868"
	  "7474702f312e31026832000d0006000408040403002b0007064a4a03040303",
	  JA3 " " JA4 " " },
	/* It has no extensions. */
	{ "160301002f0100002b0301" RANDOM "000004003500050100",
	  "d18f86522af6e62809a076de2e771d45 t10i020000_936baddc611c_d2e2adf7177b " },
	/* The name of its protocol is no text. */
	{ "160301003c010000380303" RANDOM "00000200350100000d0017000000100005000302abcd",
	  "0ee7550647d74ee88380a3a8a2f53232 t12i0102ad_692296a295db_4bc33739f15d " },
};

static uint8_t hello[1024];

static size_t decode(const char *hex)
{
	size_t len = 0;

	for (; *hex; hex += 2)
		hello[len++] = (uint8_t)strtoul((char[]){ hex[0], hex[1], 0 }, NULL, 16);
	return len;
}

static enum scap_hit scan_hello(int index)
{
	return scap_scanner_scan(scanner, &request, hello, decode(hellos[index].hex), 0);
}

TEST(fingerprints_are_spelled_as_by_suricata)
{
	for (size_t i = 0; i < SCAP_COUNT_OF(hellos); i++) {
		size_t len = decode(hellos[i].hex);
		char text[SCAP_FINGERPRINTS_SIZE];

		assert_int_equal(scap_fingerprints(hello, len, SCAP_JA3 | SCAP_JA4, text),
				 strlen(hellos[i].fingerprints));
		assert_string_equal(text, hellos[i].fingerprints);
		while (len--)
			assert_int_equal(scap_fingerprints(hello, len, SCAP_JA3, text), 0);
	}
}

TEST(an_unknown_version_is_passed_over)
{
	size_t len = decode(hellos[0].hex);
	char text[SCAP_FINGERPRINTS_SIZE];

	/* This takes the place of TLS 1.3, before TLS 1.2. */
	hello[len - 4] = 0x7f;
	hello[len - 3] = 0x0e;
	assert_true(scap_fingerprints(hello, len, SCAP_JA4, text));
	assert_memory_equal(text, "t12d", 4);
}

TEST(a_hello_with_too_long_a_list_has_none)
{
	char text[SCAP_FINGERPRINTS_SIZE];

	for (size_t ciphers = 127; ciphers <= 129; ciphers++) {
		size_t start = decode("1603010100010001000303" RANDOM "000000");

		memset(hello + start, 0xff, 2 * ciphers);
		hello[start + 2 * ciphers] = 0;
		hello[start - 2] = (uint8_t)(2 * ciphers >> 8);
		hello[start - 1] = (uint8_t)(2 * ciphers);
		hello[4] = (uint8_t)(start + 2 * ciphers + 1 - 5);
		hello[8] = hello[4] - 4;
		assert_int_equal(scap_fingerprints(hello, 512, SCAP_JA3 | SCAP_JA4, text) > 0,
				 ciphers <= 128);
	}
}

TEST(a_scan_finds_the_fingerprint_that_a_rule_asks_for)
{
	static const char *const rules[] = {
		TLS("ja3.hash; content:\"" JA3 "\";"),
		TLS("ja3_hash; content:\"" JA3 "\"; flowbits:set,a; noalert;"),
		TLS("ja4.hash; content:\"" JA4 "\";"),
		TLS("ja4.hash; content:\"_54093f43ad55_\";"),
		TLS("ja3.hash; dataset:isset,a,type string,load ja3.lst;"),
	};

	save("ja3.lst", "YTUxYzBkNjMzYmE1ZDI3ODJiY2JiZTdhZmEzNDExNTA=\n");
	for (size_t i = 0; i < SCAP_COUNT_OF(rules); i++) {
		unload();
		load(rules[i]);
		assert_int_equal(scan_hello(1), SCAP_HIT_NONE);
		assert_int_equal(scan_hello(0), SCAP_HIT_RARE);
		assert_int_equal(scap_scanner_scan_after(scanner, &request,
							 (const uint8_t *)"STARTTLS\r\n", 10, hello,
							 decode(hellos[0].hex)),
				 SCAP_HIT_RARE);
		/* A hello may be divided into segments, and then only the engine can tell. */
		assert_true(scap_scanner_needs(scanner, SCAP_MESSAGE_TLS_HELLO));
	}
}

TEST(a_negated_or_foreign_fingerprint_is_not_sought)
{
	load(TLS("ja3.hash; content:!\"" JA3 "\";")
		     TLS("ja3s.hash; content:\"" JA3
			 "\";") "alert quic any any -> any any (ja4.hash; content:\"" JA4 "\";)\n");
	assert_int_equal(scan_hello(0), SCAP_HIT_NONE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_DIRECTORY(fingerprints_are_spelled_as_by_suricata),
		IN_DIRECTORY(an_unknown_version_is_passed_over),
		IN_DIRECTORY(a_hello_with_too_long_a_list_has_none),
		IN_DIRECTORY(a_scan_finds_the_fingerprint_that_a_rule_asks_for),
		IN_DIRECTORY(a_negated_or_foreign_fingerprint_is_not_sought),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
