/* SPDX-License-Identifier: GPL-2.0-only */
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/port.h"
#include "lib/triage/rule.h"
#include "lib/triage/snort3_lines.h"
#include "tests/unit/unit.h"

#define HEADER "alert tcp any any -> any any "
#define RARE "zq-4711-xkcd-jump"
#define CONTENT "content:\"" RARE "\""
#define MOST_RULES 8

struct example {
	const char *options, *literal;
	size_t len;
	enum scap_reason reason;
	bool nocase;
};

static struct {
	struct scap_rule list[MOST_RULES];
	uint32_t lines[MOST_RULES];
	size_t count;
} rules;

static const struct scap_rule *parse(const char *text)
{
	static char buffer[SCAP_MAX_STATEMENT];
	struct scap_lines lines = { .file = fmemopen((char *)text, strlen(text), "r") };
	struct scap_statement statement = { .text = buffer, .is_snort3 = true };

	memset(&rules, 0, sizeof(rules));
	while (rules.count < MOST_RULES && scap_snort3_lines_next(&lines, &statement)) {
		rules.lines[rules.count] = statement.line;
		rules.count += scap_rule_parse(&statement, &rules.list[rules.count]);
	}
	assert_int_equal(scap_lines_close(&lines), 0);
	return rules.list;
}

static void check(const struct example *examples, size_t count)
{
	for (const struct example *example = examples; count--; example++) {
		const struct scap_rule *rule;
		char text[4096];

		snprintf(text, sizeof(text), HEADER "(%s sid:7;)", example->options);
		rule = parse(text);
		if (rules.count != 1 || rule->reason != example->reason ||
		    (rule->sid != 7 && rule->reason != SCAP_REASON_SYNTAX) ||
		    rule->literal.nocase != example->nocase || rule->literal.len != example->len ||
		    memcmp(rule->literal.bytes, example->literal, example->len) != 0)
			fail_msg("%s gave %s, \"%.*s\"", example->options,
				 scap_coverage_explain(rule->reason)->name, rule->literal.len,
				 rule->literal.bytes);
	}
}

#define GIVES(options, reason, literal)                                            \
	{                                                                          \
		options, literal, sizeof(literal) - 1, SCAP_REASON_##reason, false \
	}
#define ANY_CASE(options, literal)                                               \
	{                                                                        \
		options, literal, sizeof(literal) - 1, SCAP_REASON_ON_WIRE, true \
	}

TEST(a_content_has_its_options_after_commas)
{
	static const struct example examples[] = {
		GIVES(CONTENT ",depth 40,offset 2;", ON_WIRE, RARE),
		ANY_CASE("content:\"ZQ-4711-xkcd-jump\", within 90 ,\n nocase ;", RARE),
		GIVES("content:\"zq,nocase;4711)\";", ON_WIRE, "zq,nocase;4711)"),
		GIVES("content:\"other-zq-4711-long-and-rare\"; " CONTENT ",fast_pattern;", ON_WIRE,
		      RARE),
		GIVES("content:\"ab" RARE "cd\",fast_pattern_offset 2,fast_pattern_length 17;",
		      ON_WIRE, RARE),
		GIVES("content:\"ab" RARE "\",fast_pattern_offset 2;", ON_WIRE, RARE),
		GIVES("content:!\"" RARE "\",nocase;", NEGATED, ""),
		GIVES("content:\"zq47xk\",width 16;", ON_WIRE, "\0z\0q\0004\0007\0x\0k"),
		GIVES("content:\"zq47xk\",endian little,width 16;", ON_WIRE,
		      "z\0q\0004\0007\0x\0k\0"),
		GIVES("content:\"ab\",width 32; " CONTENT ";", ON_WIRE, RARE),
		GIVES(CONTENT ",width 12;", SYNTAX, ""),
	};

	check(examples, SCAP_COUNT_OF(examples));
}

TEST(escapes_are_resolved_before_bars)
{
	static const struct example examples[] = {
		GIVES("content:\"zq\\r\\n\\t47\\x31\\x7-\\\"\\\\\\;\";", ON_WIRE,
		      "zq\r\n\t471\a-\"\\;"),
		GIVES("content:\"zq-4711\\|41\\|\";", ON_WIRE, "zq-4711A"),
		GIVES("content:\"zq-4711|1 4142 f|\";", ON_WIRE, "zq-4711\001AB\017"),
		GIVES("content:\"zq-4711\\\\\";", ON_WIRE, "zq-4711\\"),
		GIVES("content:\"ab\r\n" RARE "\";", ON_WIRE, RARE),
		GIVES("content:\"zq-4711|4g|\";", SYNTAX, ""),
		GIVES("content:\"zq-4711\\x00\";", SYNTAX, ""),
		GIVES("content:\"\";", SYNTAX, ""),
		GIVES("content:zq-4711;", SYNTAX, ""),
	};

	check(examples, SCAP_COUNT_OF(examples));
}

TEST(a_buffer_comes_before_its_contents)
{
	static const struct example examples[] = {
		GIVES("http_uri; " CONTENT ";", URI, RARE),
		GIVES(CONTENT "; http_uri; content:\"/a\";", BODY, RARE),
		GIVES(CONTENT "; service:smtp, http;", BODY, RARE),
		GIVES("http_uri; content:\"/a\"; pkt_data; " CONTENT ";", BODY, RARE),
		GIVES(CONTENT "; service:smtp;", ON_WIRE, RARE),
		GIVES("http_uri:path; content:\"/a\"; " CONTENT ";", URI, RARE),
		GIVES("http_header:field user-agent; " CONTENT ";", NORMALIZED, RARE),
		GIVES("http_raw_header:field host; " CONTENT ";", ON_WIRE, RARE),
		GIVES("http_param:\"a;b\",nocase; " CONTENT ";", URI, RARE),
		GIVES("http_raw_body; " CONTENT ";", BODY, RARE),
		GIVES("sip_body; content:\"ab\"; raw_data; " CONTENT ";", ON_WIRE, RARE),
		GIVES("js_data; " CONTENT ";", DECODED, ""),
		GIVES("vba_data; " CONTENT ";", DECODED, ""),
		GIVES("http2_decoded_header; " CONTENT ";", DECODED, ""),
		GIVES("base64_decode; " CONTENT ";", ON_WIRE, RARE),
		GIVES("base64_decode:bytes 90,relative; base64_data; " CONTENT ";", DECODED, ""),
		GIVES("sip_method:invite; " CONTENT ";", ON_WIRE, RARE),
		GIVES("js_data; http_num_headers:>9; " CONTENT ";", DECODED, ""),
		GIVES("some_plugin; " CONTENT ";", UNKNOWN_BUFFER, RARE),
	};

	check(examples, SCAP_COUNT_OF(examples));
}

TEST(other_options_give_no_literal_and_hide_none)
{
	static const struct example examples[] = {
		GIVES("regex:\"/" RARE ";\\\"/\",fast_pattern,nocase;", PCRE, ""),
		GIVES("sd_pattern:\"credit_card\",threshold 2;", PCRE, ""),
		GIVES("sha256:\"|00 11|\",length 9;", DECODED, ""),
		GIVES("pcre:\"/a\"#(\\;\\\\/\"; " CONTENT ";", ON_WIRE, RARE),
		GIVES("reference:url,a.example/b_(c)#d; metadata:a (b), c d; " CONTENT ";", ON_WIRE,
		      RARE),
		GIVES("rem:\"content:\\\"" RARE "\\\";\";", NO_CONTENT, ""),
		GIVES("soid:a; " CONTENT ";", NO_CONTENT, ""),
		GIVES(CONTENT "; flowbits:noalert;", SILENT, ""),
	};

	check(examples, SCAP_COUNT_OF(examples));
}

static bool fits(const char *text, uint8_t protocol, uint16_t port, bool from_client)
{
	const struct scap_rule *rule = parse(text);

	assert_null(rule->problem);
	assert_int_not_equal(rule->literal.len, 0);
	return scap_scope_fits(&rule->condition.scope,
			       &(struct scap_subject){ .protocol = protocol,
						       .source_port = 40000,
						       .destination_port = port,
						       .client_is_known = true,
						       .from_client = from_client });
}

TEST(a_header_may_lack_ports_or_all_but_the_protocol)
{
	assert_true(fits("alert http (" CONTENT ";)", IPPROTO_TCP, 9, true));
	assert_false(fits("alert http (" CONTENT ";)", IPPROTO_UDP, 9, true));
	assert_true(fits("block file(" CONTENT ")", IPPROTO_TCP, 9, false));
	assert_true(fits("rewrite udp $HOME_NET -> any (" CONTENT ";)", IPPROTO_UDP, 9, true));
	assert_true(fits("alert tcp any -> any [ 8, 9 ] (" CONTENT ";)", IPPROTO_TCP, 9, true));
	assert_false(fits("alert tcp any -> any 80 (" CONTENT ";)", IPPROTO_TCP, 9, true));
	assert_false(fits("alert tcp any 80 -> any (" CONTENT ";)", IPPROTO_TCP, 80, true));
	assert_non_null(parse("alert tcp any (" CONTENT ";)")->problem);
}

TEST(a_rule_of_a_service_applies_on_any_port)
{
	const struct scap_rule *weak;

	assert_true(fits("alert tcp any any -> any 80 (" CONTENT "; service:http;)", IPPROTO_TCP, 9,
			 true));
	assert_true(
		fits("alert tcp any any -> any 80 (http_uri; " CONTENT ";)", IPPROTO_TCP, 9, true));
	assert_true(fits("alert udp any any -> any 53 (" CONTENT "; service:ntp, dns;)",
			 IPPROTO_TCP, 9, true));
	weak = parse("alert tcp any any -> any 21 (content:\"jokers\"; service:ftp;)");
	assert_true(scap_ports_allow(&weak->condition.usual_ports, 21));
	assert_false(scap_ports_allow(&weak->condition.usual_ports, 9));
}

TEST(a_rule_about_a_response_may_have_its_literal_in_the_request)
{
	assert_true(fits("alert http (flow:to_client; http_header:request; " CONTENT ";)",
			 IPPROTO_TCP, 9, true));
	assert_false(fits("alert http (flow:to_client; http_header; " CONTENT ";)", IPPROTO_TCP, 9,
			  true));
}

TEST(rules_end_with_their_parenthesis_and_comments_are_left_out)
{
	parse("alert http\n(\n  msg:\"#1 /* a\"; # sid:9;\n  sid:1 /* sid:9; \"*/\" */ ;\n)"
	      " alert tcp any any -> \\\n any any (sid:2)\n"
	      "#begin\nalert http (sid:9;)\n#END alert http (sid:9;)\n"
	      " #begin\n"
	      "/* alert http (sid:9;)\n*/ alert ( gid:116; sid:3; )\n"
	      "block ( gid:1; sid:9; enable:yes; )\n"
	      "END\nalert http (sid:9;)\n");
	assert_int_equal(rules.count, 3);
	for (size_t i = 0; i < rules.count; i++) {
		assert_null(rules.list[i].problem);
		assert_int_equal(rules.list[i].sid, i + 1);
	}
	assert_memory_equal(rules.lines, ((uint32_t[]){ 1, 5, 12 }), 3 * sizeof(uint32_t));
}

TEST(what_has_no_end_is_a_problem)
{
	static const char *const texts[] = { "alert http (sid:1;", "alert http (msg:\"a; sid:1;)\n",
					     "alert http", "/* alert http (sid:1;)",
					     "alert tcp [1.2.3.4 any -> any any (sid:1;)" };

	for (size_t i = 0; i < SCAP_COUNT_OF(texts); i++) {
		assert_int_equal(parse(texts[i])->reason, SCAP_REASON_SYNTAX);
		assert_int_equal(rules.count, 1);
	}
}

TEST(too_long_a_rule_costs_no_other)
{
	char *text;

	assert_true(asprintf(&text, "alert http (msg:\"%*s\";)\nalert http (sid:2;)", 70000, "") >
		    0);
	assert_non_null(parse(text)->problem);
	assert_int_equal(rules.list[1].sid, 2);
	free(text);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_content_has_its_options_after_commas),
		cmocka_unit_test(escapes_are_resolved_before_bars),
		cmocka_unit_test(a_buffer_comes_before_its_contents),
		cmocka_unit_test(other_options_give_no_literal_and_hide_none),
		cmocka_unit_test(a_header_may_lack_ports_or_all_but_the_protocol),
		cmocka_unit_test(a_rule_of_a_service_applies_on_any_port),
		cmocka_unit_test(a_rule_about_a_response_may_have_its_literal_in_the_request),
		cmocka_unit_test(rules_end_with_their_parenthesis_and_comments_are_left_out),
		cmocka_unit_test(what_has_no_end_is_a_problem),
		cmocka_unit_test(too_long_a_rule_costs_no_other),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
