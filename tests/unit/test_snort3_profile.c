/* SPDX-License-Identifier: GPL-2.0-only */
#include <string.h>

#include "core/frame.h"
#include "lib/snort3/profile.h"
#include "tests/unit/unit.h"

#define LIST(...) ((const char *[]){ __VA_ARGS__, NULL })

static struct scap_options options;
static struct scap_error error;

static struct scap_paths paths_of(const char *const *list)
{
	struct scap_paths paths = { 0 };

	for (; *list; list++)
		assert_true(scap_paths_add(&paths, *list, &error));
	return paths;
}

static bool follow(const char *own, const char *const *words, const char *const *facts)
{
	struct scap_snort3_config config = { .facts = paths_of(facts) };
	struct scap_paths command = paths_of(words);
	bool ok;

	scap_options_free(&options);
	scap_options_init(&options);
	assert_true(scap_options_parse(&options, own, &error));
	assert_true(scap_snort3_split_options(&command, 1, &config.options, &error));
	ok = scap_snort3_profile(&config, &options, &error);
	scap_snort3_config_free(&config);
	scap_paths_free(&command);
	return ok;
}

static uint64_t timeout_ms(const char *own, const char *const *facts)
{
	assert_true(follow(own, LIST("snort"), facts));
	return options.engine_timeout_ms;
}

TEST(the_shortest_timeout_of_any_policy_counts)
{
	assert_int_equal(timeout_ms("interface=a", LIST("policy=", "stream_tcp=")), 180000);
	assert_true(options.host.flushes_by_twos);
	assert_int_equal(timeout_ms("interface=a", LIST("policy=", "stream_tcp=",
							"stream_tcp.session_timeout=900")),
			 900000);
	assert_int_equal(timeout_ms("interface=a",
				    LIST("policy=", "stream_tcp=", "stream_tcp.session_timeout=900",
					 "policy=b", "stream_tcp=")),
			 180000);
	assert_int_equal(timeout_ms("interface=a",
				    LIST("policy=", "stream_tcp=", "stream_tcp.idle_timeout=20")),
			 20000);
	assert_int_equal(
		timeout_ms("interface=a,engine-timeout=7s", LIST("policy=", "stream_tcp=")), 7000);
	assert_int_equal(timeout_ms("interface=a", LIST("policy=")), 30000);
	assert_false(options.host.flushes_by_twos);
}

TEST(the_command_line_wins)
{
	const char *const *facts =
		LIST("policy=", "output.logdir=/a", "network.checksum_eval=notcp", "policy=b",
		     "output.logdir=/b", "network.checksum_eval=noip");

	assert_true(follow("interface=a", LIST("snort", "--lua=-T", "-i", "a"), facts));
	assert_string_equal(options.host.log_dir, "/a");
	assert_int_equal(options.host.ignored_checksums,
			 SCAP_FRAME_ANY_TCP_CHECKSUM | SCAP_FRAME_ANY_IP_CHECKSUM);
	assert_false(options.host.checks_only);
	assert_true(
		follow("interface=a", LIST("snort", "-l", "/c", "-T", "-l/d", "-k", "all"), facts));
	assert_string_equal(options.host.log_dir, "/d");
	assert_int_equal(options.host.ignored_checksums, 0);
	assert_true(options.host.checks_only);
}

static uint16_t tunnels_on(uint16_t port)
{
	uint16_t tunnels = 0;

	for (int i = 0; i < SCAP_MAX_TUNNEL_PORTS; i++) {
		const struct scap_tunnel_ports *range = &options.host.dialect.ports[i];

		tunnels |= range->first <= port && port <= range->last ? range->tunnel : 0;
	}
	return tunnels;
}

TEST(tunnels_are_on_the_configured_ports)
{
	assert_true(follow("interface=a", LIST("snort"), LIST("policy=")));
	assert_int_equal(tunnels_on(SCAP_PORT_GTP_0), SCAP_UDP_GTP);
	assert_int_equal(tunnels_on(SCAP_PORT_GENEVE), SCAP_UDP_GENEVE);
	assert_int_equal(tunnels_on(SCAP_PORT_LINUX_VXLAN), 0);
	assert_true(options.vlan_tracking);
	assert_true(follow("interface=a", LIST("snort"),
			   LIST("policy=", "udp.gtp_ports=", "udp.vxlan_ports=1 2 30 9 8472 40",
				"packets.vlan_agnostic=true", "udp.deep_teredo_inspection=true")));
	assert_int_equal(tunnels_on(SCAP_PORT_GTP) & SCAP_UDP_GTP, 0);
	assert_int_equal(tunnels_on(9), SCAP_UDP_VXLAN | SCAP_UDP_TEREDO);
	assert_int_equal(tunnels_on(SCAP_PORT_LINUX_VXLAN), SCAP_UDP_VXLAN | SCAP_UDP_TEREDO);
	assert_false(options.vlan_tracking);
}

TEST(an_inline_sensor_is_refused_but_may_read_a_file)
{
	const char *const *inline_policy = LIST("policy=", "policy=b", "ips.mode=inline");

	assert_false(follow("interface=a", LIST("snort", "-Q"), LIST("policy=")));
	assert_false(follow("interface=a", LIST("snort"), LIST("policy=", "daq.modules.name=nfq")));
	assert_false(follow("interface=a", LIST("snort"), inline_policy));
	assert_non_null(strstr(error.text, "ips.mode = inline"));
	assert_true(follow("interface=a", LIST("snort", "--enable-inline-test"), inline_policy));
	assert_true(follow("interface=file:a", LIST("snort"), inline_policy));
	assert_true(follow("interface=a", LIST("snort"), LIST("policy=", "ips.mode=inline-test")));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_shortest_timeout_of_any_policy_counts),
		cmocka_unit_test(the_command_line_wins),
		cmocka_unit_test(tunnels_are_on_the_configured_ports),
		cmocka_unit_test(an_inline_sensor_is_refused_but_may_read_a_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
