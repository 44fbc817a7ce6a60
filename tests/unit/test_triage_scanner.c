/* SPDX-License-Identifier: GPL-2.0-only */
/* What a scanner finds, and what each hit is worth. */
#include "lib/triage/demotion.h"
#include "lib/triage/port_groups.h"
#include "tests/unit/triage_fixture.h"

/* No literal applies to ICMP here, so this is quick. */
static void let_pass(uint64_t bytes)
{
	static const uint8_t nothing[1 << 20];

	for (; bytes >= sizeof(nothing); bytes -= sizeof(nothing))
		scap_scanner_scan(scanner, &(struct scap_subject){ .protocol = IPPROTO_ICMP },
				  nothing, sizeof(nothing), 0);
}

TEST(literals_hit_as_their_rules_say)
{
	static const uint8_t binary[] = { 1, 0xde, 0, 0xad, 0, 0xbe, 0xef };

	load(RULE(ONE) RULE(ONE) RULE("|de 00 ad 00 be ef|") RULE(
		"a.*b[c]+") "alert tcp any any -> any any (content:\"Zq-4711-Two\"; nocase;)");
	assert_int_equal(scap_triage_literals(triage), 4);
	assert_int_equal(scan("..." ONE "..."), SCAP_HIT_RARE);
	assert_int_equal(scan("ZQ-4711-ONE"), SCAP_HIT_NONE);
	assert_int_equal(scan("zQ-4711-tWO"), SCAP_HIT_RARE);
	assert_int_equal(scan("a.*b[c]+"), SCAP_HIT_RARE);
	assert_int_equal(scan("axxbcc"), SCAP_HIT_NONE);
	assert_int_equal(scan(""), SCAP_HIT_NONE);
	assert_int_equal(scap_scanner_scan(scanner, &request, binary, sizeof(binary), 0),
			 SCAP_HIT_RARE);
}

TEST(a_literal_may_begin_with_a_zero)
{
	static const uint8_t binary[] = { 1, 0, 0xde, 0xc7, 0xad, 0x91, 0xbe, 0xef };

	load(RULE("|00 de c7 ad 91 be ef|") RULE(
		"a.*b[c]+") "alert tcp any any -> any any (content:\"Zq-4711-Two\"; nocase;)");
	assert_int_equal(scap_scanner_scan(scanner, &request, binary, sizeof(binary), 0),
			 SCAP_HIT_RARE);
	assert_int_equal(scan("zQ-4711-tWO"), SCAP_HIT_RARE);
	assert_int_equal(scan("a.*b[c]+"), SCAP_HIT_RARE);
	assert_int_equal(scan("A.*b[c]+ axxbcc"), SCAP_HIT_NONE);
}

TEST(a_hit_must_fit_one_of_its_rules)
{
	static const struct {
		struct scap_subject subject;
		const char *text;
		bool hits;
	} examples[] = {
		{ { IPPROTO_TCP, true, true, 999, 80 }, ONE, true },
		{ { IPPROTO_TCP, true, true, 999, 81 }, ONE, false },
		{ { IPPROTO_TCP, false, true, 999, 80 }, ONE, false },
		{ { IPPROTO_TCP, false, false, 999, 80 }, ONE, true },
		{ { IPPROTO_UDP, true, true, 999, 80 }, ONE, false },
		{ { IPPROTO_UDP, true, true, 999, 53 }, ONE, true },
		{ { IPPROTO_UDP, false, true, 53, 999 }, ONE, true },
		{ { IPPROTO_TCP, true, true, 1, 2 }, TWO, true },
		{ { IPPROTO_TCP, false, true, 1, 2 }, TWO, false },
		{ { IPPROTO_ICMP, false, false, 0, 0 }, LONGEST, true },
		{ { IPPROTO_TCP, false, true, 1, 2 }, LONGEST, true },
	};

	load("alert tcp any any -> any 80 (flow:established,to_server; content:\"" ONE "\";)\n"
	     "alert udp any any <> any 53 (content:\"" ONE "\";)\n"
	     "alert http any any -> any $HTTP_PORTS (http.uri; content:\"" TWO "\";)\n"
	     "alert ip any any -> any any (content:\"" LONGEST "\";)\n");
	for (size_t i = 0; i < sizeof(examples) / sizeof(*examples); i++)
		if ((scan_as(examples[i].subject, examples[i].text, 0) == SCAP_HIT_RARE) !=
		    examples[i].hits)
			fail_msg("example %zu", i);
}

TEST(a_literal_of_many_rules_fits_each)
{
	char rules[8192];
	int len = 0;

	for (int port = 1; port <= 80; port++)
		len += sprintf(rules + len, "alert tcp any any -> any %d (content:\"" ONE "\";)\n",
			       port);
	load(rules);
	assert_int_equal(scan(ONE), SCAP_HIT_RARE);
}

TEST(a_dns_query_is_not_sought_in_what_a_server_sends)
{
	load("alert dns any any -> any any (dns.query; content:\"" ONE "\";)\n");
	assert_int_equal(scan(ONE), SCAP_HIT_RARE);
	assert_int_equal(
		scan_as((struct scap_subject){ IPPROTO_TCP, false, true, 80, 999 }, ONE, 0),
		SCAP_HIT_NONE);
	assert_int_equal(
		scan_as((struct scap_subject){ IPPROTO_UDP, false, false, 53, 999 }, ONE, 0),
		SCAP_HIT_RARE);
}

TEST(the_most_named_ports_get_the_groups)
{
	static struct scap_port_census census;
	static struct scap_port_groups groups;
	struct scap_scope scope = { 0 };

	for (int port = 1; port <= 100; port++)
		census.rules[port] = port;
	scap_port_groups_choose(&groups, &census, 3);
	assert_int_equal(groups.last, 3);
	assert_memory_equal(groups.of_port + 97, "\3\3\2\1\0", 5);
	assert_int_equal(groups.of_port[1], 0);
	assert_int_equal(scap_port_groups_needing(&groups, &scope), 0xf);
	assert_true(scap_ports_parse("[99,100]", &scope.source));
	assert_int_equal(scap_port_groups_needing(&groups, &scope), 0x6);
	assert_true(scap_ports_parse("[1,100]", &scope.source));
	assert_int_equal(scap_port_groups_needing(&groups, &scope), 0xf);
}

/* Low ports are drawn more often, so that some get a group, some share one and some have none. */
static uint16_t draw_port(uint64_t *seed)
{
	return (uint16_t)(1 + random_below(seed, 1 + random_below(seed, 30)));
}

static void draw_ports(uint64_t *seed, char text[32], struct scap_ports *ports)
{
	int one = draw_port(seed), other = one + draw_port(seed) / 4;
	uint32_t form = random_below(seed, 10);

	if (form < 4)
		snprintf(text, 32, "any");
	else if (form < 7)
		snprintf(text, 32, "%s%d%s", form == 4 ? "!" : "", one, other % 8 ? "" : ":");
	else
		snprintf(text, 32, "[%d%c%d]", one, form == 7 ? ':' : ',', other);
	assert_true(scap_ports_parse(text, ports));
}

/* The reference tries each rule's scope by itself, with no database. */
TEST(port_groups_and_seams_lose_no_hit_and_add_none)
{
	enum { LITERALS = 3000, RULES_EACH = 2 };
	static const struct {
		const char *name;
		uint8_t number, bits;
	} protocols[] = { { "tcp", IPPROTO_TCP, SCAP_OVER_TCP },
			  { "udp", IPPROTO_UDP, SCAP_OVER_UDP },
			  { "ip", IPPROTO_ICMP, SCAP_OVER_ANY } };
	static const char *const flows[] = { NULL, "to_server", "to_client", "established" };
	static struct scap_scope scopes[LITERALS][RULES_EACH];
	static char rules[LITERALS * RULES_EACH * 128];
	uint64_t seed = 5;
	int used = 0, hits = 0;

	for (int i = 0; i < LITERALS * RULES_EACH; i++) {
		struct scap_scope *scope = &scopes[i / RULES_EACH][i % RULES_EACH];
		uint32_t protocol = random_below(&seed, 3);
		char source[32], destination[32];

		draw_ports(&seed, source, &scope->source);
		draw_ports(&seed, destination, &scope->destination);
		scope->protocols = protocols[protocol].bits;
		scope->directions = (uint8_t)(1 + random_below(&seed, 3));
		scope->reversible = !random_below(&seed, 4);
		used += sprintf(rules + used,
				"alert %s any %s %s any %s (flow:%s; content:\"zq-%04d-q7x\";)\n",
				protocols[protocol].name, source, scope->reversible ? "<>" : "->",
				destination, flows[scope->directions], i / RULES_EACH);
	}
	load(rules);
	for (int i = 0; i < 100 * LITERALS; i++) {
		struct scap_subject subject = { .protocol = protocols[i / LITERALS % 3].number };
		const struct scap_scope *scope = scopes[i % LITERALS];
		uint8_t text[64];
		size_t len = (size_t)sprintf((char *)text, "....zq-%04d-q7x....", i % LITERALS);
		size_t cut = random_below(&seed, (uint32_t)len);
		bool expected;

		subject.from_client = random_below(&seed, 2);
		subject.client_is_known = random_below(&seed, 4);
		subject.source_port = draw_port(&seed);
		subject.destination_port = draw_port(&seed);
		expected = cut < len - 4 && (scap_scope_fits(&scope[0], &subject) ||
					     scap_scope_fits(&scope[1], &subject));
		assert_int_equal(scap_scanner_scan_after(scanner, &subject, text, cut, text + cut,
							 len - cut) != SCAP_HIT_NONE,
				 expected);
		hits += expected;
	}
	assert_in_range(hits, 10 * LITERALS, 90 * LITERALS);
}

TEST(a_payload_of_any_size_is_scanned_with_its_seam)
{
	static uint8_t payload[UINT16_MAX + 100];

	load(RULE(LONGEST));
	for (size_t at = UINT16_MAX - 40; at < UINT16_MAX + 10; at++) {
		memset(payload, '.', sizeof(payload));
		memcpy(payload + at, LONGEST, sizeof(LONGEST));
		assert_int_equal(scap_scanner_scan_after(scanner, &request, payload, 100, payload,
							 sizeof(payload)),
				 SCAP_HIT_RARE);
	}
}

TEST(an_ordinary_literal_needs_its_companion_to_be_rare)
{
	load("alert tcp any any -> any any (content:\"jokers\"; content:\"Wxyz\"; nocase; "
	     "content:\"wxyq\"; http_cookie;)\n"
	     "alert tcp any any -> any any (content:\"" LONGEST "\"; content:\"wxyz\";)\n");
	for (int flow = 0; flow < 1000; flow++)
		assert_int_equal(scan_in_flow(flow, "a jokers alone"), SCAP_HIT_DEMOTED);
	assert_int_equal(scan("a jokers and WXYZ"), SCAP_HIT_RARE);
	assert_int_equal(scan("wxyz"), SCAP_HIT_NONE);
	assert_int_equal(scan(LONGEST), SCAP_HIT_RARE);
}

TEST(an_ordinary_literal_is_rare_only_in_its_protocol)
{
	static const uint8_t rest[] = "kers?a-query-that-reaches-past-the-seam=1 HTTP/1.1";

	load("alert http any any -> any any (http.uri; content:\"jokers\";)\n"
	     "alert ftp any any -> any any (content:\"MKDIR\";)\n"
	     "alert ftp any any -> any any (content:\"" LONGEST "\";)\n");
	assert_int_equal(scan("GET /jokers HTTP/1.1"), SCAP_HIT_RARE);
	assert_int_equal(scan("two jokers"), SCAP_HIT_DEMOTED);
	assert_int_equal(scap_scanner_scan_after(scanner, &request, (const uint8_t *)"GET /jo", 7,
						 rest, sizeof(rest) - 1),
			 SCAP_HIT_RARE);
	assert_int_equal(
		scan_as((struct scap_subject){ IPPROTO_TCP, true, true, 999, 21 }, "MKDIR", 0),
		SCAP_HIT_RARE);
	assert_int_equal(scan("MKDIR"), SCAP_HIT_DEMOTED);
	assert_int_equal(scan(LONGEST), SCAP_HIT_RARE);
}

TEST(only_hits_past_the_known_bytes_count)
{
	load(RULE(LONGEST) "alert tcp any any -> any any (content:\"" ONE "\"; nocase;)");
	for (size_t known = 0; known <= SCAP_TRIAGE_SEAM; known++)
		assert_int_equal(scan_as(request, "....." LONGEST, 5 + known), SCAP_HIT_RARE);
	assert_int_equal(scan_as(request, LONGEST ".", strlen(LONGEST)), SCAP_HIT_NONE);
	assert_int_equal(scan_as(request, ONE ".", strlen(ONE)), SCAP_HIT_NONE);
	assert_int_equal(scan_as(request, ONE "ZQ-4711-ONE", strlen(ONE) + 3), SCAP_HIT_RARE);
	assert_int_equal(scan_as(request, ONE, 500), SCAP_HIT_NONE);
}

TEST(literals_of_any_length_are_found_wherever_they_lie)
{
	enum { LITERALS = 290, SIZE = 100 };
	static char literals[LITERALS][SCAP_TRIAGE_SEAM + 2], rules[LITERALS * 128];
	uint64_t seed = 3;
	int used = 0;

	for (int i = 0; i < LITERALS; i++) {
		for (int at = 0; at < 4 + i % 29; at++)
			literals[i][at] = (char)(at % 2 ? 'a' + random_below(&seed, 26) :
							  128 + random_below(&seed, 127));
		used += sprintf(rules + used, "alert tcp any any -> any any (content:\"%s\"; %s)\n",
				literals[i], i % 2 ? "nocase;" : "");
	}
	load(rules);
	for (int i = 0; i < LITERALS; i++) {
		size_t len = strlen(literals[i]);

		for (size_t start = 0; start + len <= SIZE; start++) {
			char text[SIZE + 1] = { 0 };

			memset(text, '.', SIZE);
			for (size_t at = 0; at < len; at++)
				text[start + at] =
					(char)(literals[i][at] - (i % 2 && at % 2 ? 'a' - 'A' : 0));
			assert_int_not_equal(scan(text), SCAP_HIT_NONE);
			assert_int_not_equal(scan_as(request, text, start + len - 1),
					     SCAP_HIT_NONE);
			assert_int_equal(scan_as(request, text, start + len), SCAP_HIT_NONE);
		}
	}
}

TEST(a_frequent_literal_is_demoted_and_recovers)
{
	int rare = 0;

	load(RULE(ONE) RULE(TWO));
	for (int flow = 0; flow < 5000; flow++)
		rare += scan_in_flow(flow, ONE ONE ONE) == SCAP_HIT_RARE;
	assert_int_equal(rare, SCAP_DEMOTION_BURST);
	assert_int_equal(scap_scanner_demoted(scanner), 1);
	assert_int_equal(scan(ONE), SCAP_HIT_DEMOTED);
	assert_int_equal(scan(ONE TWO ONE), SCAP_HIT_RARE);
	let_pass(SCAP_DEMOTION_BURST * SCAP_DEMOTION_PERIOD);
	assert_int_equal(scap_scanner_demoted(scanner), 0);
	assert_int_equal(scan(ONE), SCAP_HIT_RARE);
}

TEST(an_attack_that_keeps_coming_now_and_then_stays_rare)
{
	load(RULE(ONE));
	for (int round = 0; round < 20; round++) {
		for (int i = 0; i < 60; i++)
			assert_int_equal(scan_in_flow(round % 2 * i, ONE), SCAP_HIT_RARE);
		let_pass(200 << 20);
	}
}

TEST(one_flow_cannot_demote_a_literal_for_the_others)
{
	load(RULE(ONE));
	for (int i = 0; i < 5000; i++)
		scan_in_flow(0, ONE);
	assert_int_equal(scan_in_flow(0, ONE), SCAP_HIT_DEMOTED);
	assert_int_equal(scan_in_flow(1, ONE), SCAP_HIT_RARE);
}

TEST(a_literal_counts_once_in_a_call)
{
	int rare = 0;

	load(RULE(ONE));
	for (int flow = 0; flow < 100; flow++) {
		struct scap_subject subject = { IPPROTO_TCP, .source_port = flow };

		rare += scan_as(subject, ONE ONE, 0) == SCAP_HIT_RARE;
		if (flow == SCAP_DEMOTION_BURST) {
			let_pass(2 * SCAP_DEMOTION_PERIOD);
			assert_int_equal(scan(ONE), SCAP_HIT_RARE);
		}
	}
	assert_int_equal(rare, SCAP_DEMOTION_BURST);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_DIRECTORY(literals_hit_as_their_rules_say),
		IN_DIRECTORY(a_literal_may_begin_with_a_zero),
		IN_DIRECTORY(a_hit_must_fit_one_of_its_rules),
		IN_DIRECTORY(a_literal_of_many_rules_fits_each),
		IN_DIRECTORY(a_dns_query_is_not_sought_in_what_a_server_sends),
		IN_DIRECTORY(the_most_named_ports_get_the_groups),
		IN_DIRECTORY(port_groups_and_seams_lose_no_hit_and_add_none),
		IN_DIRECTORY(a_payload_of_any_size_is_scanned_with_its_seam),
		IN_DIRECTORY(an_ordinary_literal_needs_its_companion_to_be_rare),
		IN_DIRECTORY(an_ordinary_literal_is_rare_only_in_its_protocol),
		IN_DIRECTORY(only_hits_past_the_known_bytes_count),
		IN_DIRECTORY(literals_of_any_length_are_found_wherever_they_lie),
		IN_DIRECTORY(a_frequent_literal_is_demoted_and_recovers),
		IN_DIRECTORY(an_attack_that_keeps_coming_now_and_then_stays_rare),
		IN_DIRECTORY(one_flow_cannot_demote_a_literal_for_the_others),
		IN_DIRECTORY(a_literal_counts_once_in_a_call),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
