/* SPDX-License-Identifier: GPL-2.0-only */
#include <string.h>

#include "lib/base/json.h"
#include "lib/config/options.h"
#include "tests/unit/unit.h"

TEST(a_list_is_read_as_people_write_it)
{
	struct scap_options options;
	struct scap_error error;

	scap_options_init(&options);
	assert_true(scap_options_parse(
		&options,
		" memory = 1.5G, cutoff=64kb,dry-run,,ledger=\"/a, \\\"b\\\" \","
		"priority=\"2:tcp port 22\",priority=-1:\"udp\",max-delay=1500ms,"
		"backend=AFPACKET,promiscuous=off,",
		&error));
	assert_int_equal(options.memory, 3ULL << 29);
	assert_int_equal(options.cutoff, 65536);
	assert_true(options.dry_run && !options.promiscuous);
	assert_string_equal(options.ledger, "/a, \"b\" ");
	assert_int_equal(options.max_delay_ms, 1500);
	assert_int_equal(options.backend, SCAP_BACKEND_AFPACKET);
	assert_int_equal(options.priorities.count, 2);
	assert_int_equal(options.priorities.list[1].level, -1);
	assert_string_equal(options.priorities.list[0].expression, "tcp port 22");
	scap_options_free(&options);
}

TEST(the_defaults_are_valid)
{
	struct scap_options options;
	struct scap_error error;

	scap_options_init(&options);
	assert_true(scap_options_settle(&options, &error));
	assert_int_equal(options.memory, 128 << 20);
	assert_int_equal(options.head, 16384);
	assert_int_equal(options.cutoff, SCAP_UNLIMITED);
	assert_int_equal(options.flow_timeout_ms, 600000);
	scap_options_free(&options);
}

TEST(each_error_names_its_option)
{
	static const char *const bad[][2] = {
		{ "memroy=1M", "memroy" },
		{ "memory=lots", "memory" },
		{ "memory=-1", "memory" },
		{ "memory=64", "memory" },
		{ "memory", "memory" },
		{ "memory=99999999999999999999", "memory" },
		{ "cutoff=16.384", "cutoff" },
		{ "cutoff=17179869184G", "cutoff" },
		{ "threads=0", "threads" },
		{ "threads=2x", "threads" },
		{ "backend=dpdk", "backend" },
		{ "backend=xdp", "mirror=yes" },
		{ "backend=xdp,mirror,kernel-filter=no", "kernel-filter" },
		{ "dry-run=maybe", "dry-run" },
		{ "priority=tcp", "priority" },
		{ "priority=9:tcp", "priority" },
		{ "priority=1: ", "priority" },
		{ "ledger=\"x", "ledger" },
		{ "ledger=", "ledger" },
		{ "spool-size=1K", "spool-size" },
		{ "threads=64,memory=4M", "memory" },
		{ "\033[2J=1", "?[2J" },
	};

	for (size_t i = 0; i < SCAP_COUNT_OF(bad); i++) {
		struct scap_options options;
		struct scap_error error = { "" };

		scap_options_init(&options);
		if ((scap_options_parse(&options, bad[i][0], &error) &&
		     scap_options_settle(&options, &error)) ||
		    !strstr(error.text, bad[i][1]))
			fail_msg("%s gave \"%s\"", bad[i][0], error.text);
		scap_options_free(&options);
	}
}

TEST(any_bytes_become_valid_json)
{
	char text[128] = "", tiny[8];
	struct scap_json json = SCAP_JSON_ON(text), cramped = SCAP_JSON_ON(tiny);

	scap_json_open(&json, NULL, '{');
	scap_json_string(&json, "a", "\"\\\n\xc3\xa9\xff\xc2\x9b\xed\xa0\x80\xe2\x80\xa8");
	scap_json_time(&json, "t", 1000002003);
	scap_json_finish(&json);
	assert_string_equal(text,
			    "{\"a\":\"\\\"\\\\\\u000a\xc3\xa9\\u00ff\\u009b\\u00ed\\u00a0\\u0080"
			    "\\u2028\",\"t\":1.000002}\n");
	scap_json_string(&cramped, "key", "too long");
	assert_true(cramped.overflowed);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_list_is_read_as_people_write_it),
		cmocka_unit_test(the_defaults_are_valid),
		cmocka_unit_test(each_error_names_its_option),
		cmocka_unit_test(any_bytes_become_valid_json),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
