/* SPDX-License-Identifier: GPL-2.0-only */
/* What a scanner says of a new flow, by the rules that have no literal. */
#include "core/port.h"
#include "lib/triage/demotion.h"
#include "tests/unit/triage_fixture.h"

#define HOME "198.18.0.1"
#define FROM(addresses) "alert ip " addresses " any -> any any (sid:1;)\n"

TEST(listed_addresses_are_rare_at_either_end)
{
	load(FROM("[198.19.0.7,198.19.1.0/24, 198.19.2.0/255.255.255.240,198.19.3.5-198.19.4.9]")
		     FROM("[2001:db8:1::7,2001:db8:2::/48,2001:db8:3::5-2001:db8:3::1:0]"));
	static const char *const inside[] = { "198.19.0.7",	 "198.19.1.255",
					      "198.19.2.15",	 "198.19.3.5",
					      "198.19.3.200",	 "198.19.4.9",
					      "2001:db8:1::7",	 "2001:db8:2:ffff::1",
					      "2001:db8:3::ffff" };
	static const char *const outside[] = {
		"198.19.0.6", "198.19.0.8",	 "198.19.2.16",	  "198.19.3.4",	     "198.19.4.10",
		"0.0.0.0",    "255.255.255.255", "2001:db8:1::8", "2001:db8:3::1:1", "::"
	};

	for (size_t i = 0; i < SCAP_COUNT_OF(inside); i++) {
		const char *peer = strchr(inside[i], ':') ? "2001:db8::1" : HOME;

		assert_int_equal(judge(inside[i], peer), SCAP_HIT_RARE);
		assert_int_equal(judge(peer, inside[i]), SCAP_HIT_RARE);
	}
	for (size_t i = 0; i < SCAP_COUNT_OF(outside); i++)
		assert_int_equal(judge(outside[i], outside[i]), SCAP_HIT_NONE);
}

TEST(a_wide_network_is_demoted_and_an_exclusion_is_none)
{
	load(FROM("[198.19.0.0/16,!198.19.5.0/24,![198.19.6.1,198.19.6.2]]") FROM("198.19.5.5")
		     FROM("2001:db8::/32"));
	assert_int_equal(judge("198.19.9.9", HOME), SCAP_HIT_DEMOTED);
	assert_int_equal(judge("198.19.5.6", HOME), SCAP_HIT_NONE);
	assert_int_equal(judge("198.19.6.2", HOME), SCAP_HIT_NONE);
	assert_int_equal(judge("198.19.5.5", HOME), SCAP_HIT_RARE);
	assert_int_equal(judge("2001:db8::1", "2001:db8::2"), SCAP_HIT_DEMOTED);
}

TEST(a_side_that_takes_in_everything_names_nothing)
{
	load(FROM("!198.19.0.7") FROM("[198.19.0.7,any]") FROM("[198.19.0.7,$UNKNOWN]")
		     FROM("0.0.0.0/0") FROM("[198.19.0.7,198.19.0.300]") FROM("198.19.0.7]")
			     FROM("[198.19.0.7,![!198.19.0.8]]"));
	assert_int_equal(judge("198.19.0.7", HOME), SCAP_HIT_NONE);
}

TEST(protocol_ports_direction_and_the_other_side_must_fit)
{
	struct scap_subject datagram = { IPPROTO_UDP, true, true, 40000, 80 };
	struct scap_subject other_port = { IPPROTO_TCP, true, true, 40000, 81 };

	load("alert tcp any any -> 198.19.0.7 80 (flow:to_server;)\n"
	     "alert ip 198.19.0.8 any -> 198.18.0.0/16 any ()\n"
	     "alert tcp 198.19.0.9 any <> any 80 (flow:to_server;)\n");
	assert_int_equal(judge(HOME, "198.19.0.7"), SCAP_HIT_RARE);
	assert_int_equal(judge_as(scap_subject_reversed(&request), "198.19.0.7", HOME),
			 SCAP_HIT_RARE);
	assert_int_equal(judge("198.19.0.7", HOME), SCAP_HIT_NONE);
	assert_int_equal(judge_as(datagram, HOME, "198.19.0.7"), SCAP_HIT_NONE);
	assert_int_equal(judge_as(other_port, HOME, "198.19.0.7"), SCAP_HIT_NONE);
	assert_int_equal(judge(HOME, "198.19.0.8"), SCAP_HIT_RARE);
	assert_int_equal(judge("198.19.0.8", "198.19.0.1"), SCAP_HIT_NONE);
	assert_int_equal(judge(HOME, "198.19.0.1"), SCAP_HIT_NONE);
	assert_int_equal(judge("198.19.0.9", HOME), SCAP_HIT_RARE);
}

TEST(a_rule_with_a_literal_or_without_effect_names_no_address)
{
	load("alert tcp 198.19.0.7 any -> any any (content:\"" ONE "\";)\n"
	     "alert ip 198.19.0.7 any -> any any (flowbits:isnotset,a; noalert;)\n");
	assert_int_equal(judge("198.19.0.7", HOME), SCAP_HIT_NONE);
}

TEST(rules_that_pass_or_change_bits_count_like_any_other)
{
	static const char *const effects[][2] = {
		{ "pass", "" },
		{ "pass", "noalert;" },
		{ "alert", "flowbits:set,a; flowbits:noalert;" },
		{ "alert", "flowbits:unset,a; noalert;" },
		{ "alert", "flowbits:isnotset,a; flowbits: toggle,a; noalert;" },
		{ "alert", "xbits:set,a,track ip_src; xbits:noalert;" },
		{ "alert", "hostbits:unset,a; noalert;" },
		{ "alert", "flowbits:isnotset,a;" },
		{ "alert", "bypass; noalert;" },
	};

	for (size_t i = 0; i < SCAP_COUNT_OF(effects); i++) {
		const char *action = effects[i][0], *options = effects[i][1];
		char rules[512];

		snprintf(rules, sizeof(rules),
			 "%s ip 198.19.0.7 any -> any any (%s)\n"
			 "%s tcp any any -> any any (content:\"" ONE "\"; %s)\n"
			 "%s tls any any -> any any (ja3s.hash; content:\"abcd\"; %s)\n",
			 action, options, action, options, action, options);
		unload();
		load(rules);
		assert_int_equal(judge("198.19.0.7", HOME), SCAP_HIT_RARE);
		assert_int_equal(scan(ONE), SCAP_HIT_RARE);
		assert_true(scap_scanner_needs(scanner, SCAP_MESSAGE_TLS_HELLO));
	}
}

TEST(variables_are_followed_but_not_to_the_home_network)
{
	load("ipvar HOME_NET [198.18.0.0/24]\nipvar WEB $HOME_NET\nipvar LOOP [$LOOP,198.19.0.1]\n"
	     "var OLD 198.19.0.8\nvar ALIAS [198.18.0.0/24]\nipvar BAD [198.19.0.7, $OLD]\n" FROM(
		     "$HOME_NET") FROM("$WEB") FROM("$ALIAS") FROM("$LOOP")
		     FROM("[$(BAD),!$HOME_NET]"));
	assert_int_equal(judge("198.19.0.7", HOME), SCAP_HIT_RARE);
	assert_int_equal(judge("198.19.0.8", HOME), SCAP_HIT_RARE);
	assert_int_equal(judge("198.19.0.1", HOME), SCAP_HIT_NONE);
}

TEST(an_address_that_hits_too_often_is_demoted_and_recovers)
{
	int rare = 0;

	load(FROM("[198.19.0.7,198.19.1.0/24]"));
	for (int i = 0; i < 1000; i++)
		rare += judge_numbered(0xc6130100 + i % 256) == SCAP_HIT_RARE;
	assert_in_range(rare, SCAP_DEMOTION_BURST, SCAP_DEMOTION_BURST + 2);
	assert_int_equal(judge("198.19.1.1", HOME), SCAP_HIT_DEMOTED);
	assert_int_equal(judge("198.19.0.7", HOME), SCAP_HIT_RARE);
	for (int i = 0; i < SCAP_NETWORK_PERIOD * SCAP_DEMOTION_BURST; i++)
		judge(HOME, HOME);
	assert_int_equal(judge("198.19.1.1", HOME), SCAP_HIT_RARE);
}

TEST(a_busy_network_at_one_end_does_not_hide_a_rare_address_at_the_other)
{
	load("pass tcp 198.18.0.0/24 any -> any any (ttl:64;)\n" FROM("198.19.0.7"));
	for (int i = 0; i < 1000; i++)
		judge(HOME, "198.19.9.9");
	assert_int_equal(judge(HOME, "198.19.9.9"), SCAP_HIT_DEMOTED);
	assert_int_equal(judge(HOME, "198.19.0.7"), SCAP_HIT_RARE);
	assert_int_equal(judge("198.19.0.7", HOME), SCAP_HIT_RARE);
}

TEST(a_sender_of_every_listed_address_gets_only_a_share)
{
	FILE *file = fopen("a.rules", "we");
	int rare = 0;

	for (int i = 0; i < 4096; i++)
		fprintf(file, FROM("198.19.%d.%d"), i / 256, i % 256);
	fclose(file);
	assert_true(open_path("a.rules", (struct scap_triage_config){ 0 }));
	for (int i = 0; i < 40960; i++) {
		enum scap_hit hit = judge_numbered(0xc6130000 + i % 4096);

		assert_int_not_equal(hit, SCAP_HIT_NONE);
		rare += hit == SCAP_HIT_RARE;
	}
	assert_in_range(rare, SCAP_SHARE_BURST, 40960 / SCAP_SHARE_PERIOD);
}

TEST(nested_networks_agree_with_a_plain_search)
{
	struct {
		uint32_t first, last;
	} ranges[40];
	FILE *file = fopen("a.rules", "we");
	uint64_t seed = 1;

	for (size_t i = 0; i < SCAP_COUNT_OF(ranges); i++) {
		uint32_t first = ranges[i].first = random_below(&seed, 1 << 17);
		uint32_t last = first + random_below(&seed, 1U << random_below(&seed, 15));

		last = ranges[i].last = SCAP_MIN(last, (1U << 17) - 1);
		fprintf(file, FROM("198.%u.%u.%u-198.%u.%u.%u"), 18 + (first >> 16),
			first >> 8 & 255, first & 255, 18 + (last >> 16), last >> 8 & 255,
			last & 255);
	}
	fclose(file);
	assert_true(open_path("a.rules", (struct scap_triage_config){ 0 }));
	for (uint32_t offset = 0; offset < 1 << 17; offset++) {
		bool listed = false;

		for (size_t i = 0; i < SCAP_COUNT_OF(ranges); i++)
			listed |= offset >= ranges[i].first && offset <= ranges[i].last;
		assert_int_equal(judge_numbered(0xc6120000 + offset) != SCAP_HIT_NONE, listed);
	}
}

static enum scap_hit judge_ports(uint8_t protocol, uint16_t client, uint16_t server)
{
	return judge_as((struct scap_subject){ protocol, true, true, client, server }, HOME, HOME);
}

TEST(a_few_ports_are_demoted_until_they_are_busy)
{
	load("alert tcp any any -> any [7100,7102] (flow:to_server; pcre:\"/a+b/\";)\n"
	     "alert udp any 7200 -> any any (flow:to_client; dsize:7;)\n"
	     "alert tcp any any -> any 1024: (pcre:\"/a+b/\";)\n"
	     "alert http any any -> any 443 (http.method; content:\"GET\";)\n"
	     "alert dcerpc any any -> any any (dcerpc.opnum:15;)\n");
	assert_int_equal(judge_ports(IPPROTO_TCP, 40000, 7100), SCAP_HIT_DEMOTED);
	assert_int_equal(judge_ports(IPPROTO_TCP, 7100, 7101), SCAP_HIT_NONE);
	assert_int_equal(judge_ports(IPPROTO_UDP, 40000, 7100), SCAP_HIT_NONE);
	assert_int_equal(judge_ports(IPPROTO_UDP, 40000, 7200), SCAP_HIT_DEMOTED);
	assert_int_equal(judge_ports(IPPROTO_TCP, 40000, 443), SCAP_HIT_NONE);
	assert_int_equal(judge_ports(IPPROTO_TCP, 40000, 135), SCAP_HIT_DEMOTED);
	for (int i = 0; i < 2 * SCAP_SHARE_BURST; i++)
		judge_ports(IPPROTO_TCP, 40000, 7100);
	assert_int_equal(judge_ports(IPPROTO_TCP, 40000, 7100), SCAP_HIT_NONE);
	assert_int_equal(judge_ports(IPPROTO_TCP, 40000, 7102), SCAP_HIT_DEMOTED);
}

TEST(a_rule_needs_the_message_that_holds_its_fields)
{
#define BIT(kind) (1U << SCAP_MESSAGE_##kind)
	static const struct {
		const char *protocol, *options;
		unsigned int messages;
	} examples[] = {
		{ "tls", "ja3.hash; content:\"abcd\";", BIT(TLS_HELLO) },
		{ "quic", "ja4.hash; content:\"abcd\";", BIT(QUIC_HELLO) },
		{ "ip", "ja4.hash; content:\"abcd\";", BIT(TLS_HELLO) | BIT(QUIC_HELLO) },
		{ "quic", "quic.sni; content:\"" ONE "\";", BIT(QUIC_HELLO) },
		{ "tls", "tls.version:1.0;", BIT(TLS_HELLO) },
		{ "tls", "tls.sni; content:\"" ONE "\";", 0 },
		{ "dns", "dns.query; pcre:\"/^[a-z]{40}/\";", BIT(DNS) },
		{ "ssh", "ssh.hassh; content:\"abcd\";", BIT(SSH_OFFER) },
		{ "tcp", "pcre:\"/a+b/Ui\";", BIT(HTTP_HEADER) },
		{ "tcp", "content:\"/a\"; http_uri;", BIT(HTTP_HEADER) },
		{ "http", "http.uri; content:\"" ONE "\";", BIT(HTTP_HEADER) },
		{ "http", "http.response_body; pcre:\"/a+b/\";", 0 },
		{ "http", "pcre:\"/a+b/\";", 0 },
		{ "http2", "http.uri; content:\"" ONE "\";", 0 },
		{ "tcp", "flags:S;", 0 },
	};

	for (size_t i = 0; i < SCAP_COUNT_OF(examples); i++) {
		char rule[256];

		snprintf(rule, sizeof(rule), "alert %s any any -> any any (%s)\n",
			 examples[i].protocol, examples[i].options);
		unload();
		load(rule);
		for (int kind = 0; kind < SCAP_MESSAGE_KINDS; kind++)
			if (scap_scanner_needs(scanner, kind) != (examples[i].messages >> kind & 1))
				fail_msg("%s is wrong about kind %d", rule, kind);
	}
}

TEST(a_reload_replaces_addresses_and_needs)
{
	load(FROM("198.19.0.7"));
	save("a.rules", FROM("198.19.0.8") "alert dns any any -> any any (dns.opcode:4;)\n");
	assert_true(scap_triage_start(triage, &error));
	scap_triage_reload(triage, NULL, 0, NULL);
	assert_int_equal(sem_wait(&load_ended), 0);
	assert_true(scap_scanner_needs(scanner, SCAP_MESSAGE_DNS));
	assert_int_equal(judge("198.19.0.7", HOME), SCAP_HIT_NONE);
	assert_int_equal(judge("198.19.0.8", HOME), SCAP_HIT_RARE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_DIRECTORY(listed_addresses_are_rare_at_either_end),
		IN_DIRECTORY(a_wide_network_is_demoted_and_an_exclusion_is_none),
		IN_DIRECTORY(a_side_that_takes_in_everything_names_nothing),
		IN_DIRECTORY(protocol_ports_direction_and_the_other_side_must_fit),
		IN_DIRECTORY(a_rule_with_a_literal_or_without_effect_names_no_address),
		IN_DIRECTORY(rules_that_pass_or_change_bits_count_like_any_other),
		IN_DIRECTORY(variables_are_followed_but_not_to_the_home_network),
		IN_DIRECTORY(an_address_that_hits_too_often_is_demoted_and_recovers),
		IN_DIRECTORY(a_busy_network_at_one_end_does_not_hide_a_rare_address_at_the_other),
		IN_DIRECTORY(a_sender_of_every_listed_address_gets_only_a_share),
		IN_DIRECTORY(nested_networks_agree_with_a_plain_search),
		IN_DIRECTORY(a_few_ports_are_demoted_until_they_are_busy),
		IN_DIRECTORY(a_rule_needs_the_message_that_holds_its_fields),
		IN_DIRECTORY(a_reload_replaces_addresses_and_needs),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
