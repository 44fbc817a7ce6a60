/* SPDX-License-Identifier: GPL-2.0-only */
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/triage/rule.h"
#include "tests/unit/unit.h"

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define HEADER "alert tcp any any -> any any "
#define RARE "zq-4711-xkcd-jump"

struct example {
	const char *options;
	const char *literal;
	enum scap_reason reason;
	bool nocase;
};

/* The copy has no spare room, so that the sanitizer sees any overrun. */
static struct scap_rule parse(const char *text)
{
	static char *copy;
	struct scap_rule rule;

	free(copy);
	copy = strdup(text);
	if (!scap_rule_parse(&(struct scap_statement){ .text = copy }, &rule))
		rule = (struct scap_rule){ .reason = SCAP_REASONS };
	return rule;
}

static struct scap_rule parse_options(const char *options)
{
	char text[4096];

	snprintf(text, sizeof(text), HEADER "(%s)", options);
	return parse(text);
}

static void check(const struct example *examples, size_t count)
{
	for (const struct example *example = examples; count--; example++) {
		struct scap_rule rule = parse_options(example->options);
		const struct scap_literal *literal = &rule.literal;

		if (rule.reason != example->reason || literal->nocase != example->nocase ||
		    literal->len != strlen(example->literal) ||
		    memcmp(literal->bytes, example->literal, literal->len) != 0)
			fail_msg("%s gave %s, \"%.*s\"", example->options,
				 scap_coverage_explain(rule.reason)->name, literal->len,
				 literal->bytes);
	}
}

#define ON_WIRE(options, literal)                            \
	{                                                    \
		options, literal, SCAP_REASON_ON_WIRE, false \
	}
#define ANY_CASE(options, literal)                          \
	{                                                   \
		options, literal, SCAP_REASON_ON_WIRE, true \
	}
#define PARTLY(options, reason, literal)                      \
	{                                                     \
		options, literal, SCAP_REASON_##reason, false \
	}
#define NONE(options, reason) PARTLY(options, reason, "")

TEST(contents_are_decoded)
{
	static const struct example examples[] = {
		ON_WIRE("content:\"" RARE "\";", RARE),
		ON_WIRE(" CONTENT : \"" RARE "\" ; sid : 1 ", RARE),
		ON_WIRE("content:\"ab|C3a9 7C|cd||ef| 0 d |\";", "ab\xc3\xa9|cdef\r"),
		ON_WIRE("content:\"a\\;b\\\"c\\\\d\\:e\\|f)\";", "a;b\"c\\d:e|f)"),
		ON_WIRE("content:\"" RARE "\\\\\"; sid:1;", RARE "\\"),
		ON_WIRE("msg:\"content:\\\"other-4711\\\"\\; (x)\"; content:\"" RARE "\";", RARE),
		ON_WIRE("pcre:\"/a\\;\"(b)/\"; reference:url,a.example/(x); content:\"" RARE "\";",
			RARE),
		ANY_CASE("content:\"ZQ-4711|4A|\"; depth:20; nocase;", "zq-4711j"),
		ON_WIRE("content:\"1-2-3-4-5\"; nocase;", "1-2-3-4-5"),
		ON_WIRE("content:\"" RARE "\"; content:\"a\"; nocase;", RARE),
		ON_WIRE("content:\"ab\n" RARE "\";", RARE),
	};

	check(examples, COUNT(examples));
}

TEST(the_most_selective_literal_is_chosen)
{
	static const struct example examples[] = {
		ON_WIRE("content:\"User-Agent|3a| Mozilla/5.0\"; content:\"zq-4711\";", "zq-4711"),
		ON_WIRE("content:\"|00 00 00 00 00 00 00 00 00|\"; content:\"|de ad be ef|\";",
			"\xde\xad\xbe\xef"),
		ON_WIRE("content:!\"" RARE RARE "\"; content:\"zq-4711\";", "zq-4711"),
		ON_WIRE("content:\"" RARE "-2\"; content:\"" RARE "\"; fast_pattern;", RARE),
		ANY_CASE("content:\"" RARE "\"; fast_pattern:only; content:\"" RARE "-2\";", RARE),
		ON_WIRE("content:\"123" RARE "456\"; fast_pattern: 3, 17;", RARE),
		ON_WIRE("content:\"" RARE "\"; fast_pattern:900,20;", RARE),
		ON_WIRE("content:\"POST \"; fast_pattern; content:\"zq-4711\";", "zq-4711"),
		ON_WIRE("content:\"" RARE "\"; file_data; content:\"" RARE "-2\";", RARE),
		ON_WIRE("content:\"Content-Type: text/html0123456789-0123456789-0123456789\";",
			"0123456789-0123456789-0123456789"),
		PARTLY("content:\"note\";", WEAK, "note"),
	};

	check(examples, COUNT(examples));
}

TEST(buffers_decide_the_coverage)
{
	static const struct example examples[] = {
		PARTLY("uricontent:\"" RARE "\";", URI, RARE),
		PARTLY("content:\"" RARE "\"; http_uri;", URI, RARE),
		PARTLY("http.uri; content:\"a b " RARE "\";", URI, RARE),
		ON_WIRE("content:\"a\"; http_uri; content:\"" RARE "\";", RARE),
		ON_WIRE("content:\"" RARE "\"; http.uri; content:\"a\";", RARE),
		ON_WIRE("content:\"a b" RARE "\"; http_raw_uri;", "a b" RARE),
		ON_WIRE("http.uri.raw; content:\"" RARE "\";", RARE),
		PARTLY("http.uri.raw; url_decode; content:\"" RARE "\";", URI, RARE),
		ANY_CASE("http.host; dotprefix; content:\"." RARE "\";", RARE),
		ANY_CASE("http.user_agent; to_lowercase; content:\"" RARE "\";", RARE),
		PARTLY("content:\"" RARE "\"; http_header;", NORMALIZED, RARE),
		ON_WIRE("http_header_names; content:\"|0d 0a|Host|0d 0a|" RARE "|0d 0a|\";", RARE),
		PARTLY("file_data; content:\"a\"; content:\"" RARE "\";", BODY, RARE),
		PARTLY("file.data; strip_whitespace; content:\"" RARE "\";", BODY, RARE),
		PARTLY("file_data:mime; content:\"" RARE "\";", BODY, RARE),
		ON_WIRE("file_data; content:\"a\"; pkt_data; content:\"" RARE "\";", RARE),
		ON_WIRE("sip_method:invite; tls.version:1.2; content:\"" RARE "\";", RARE),
		ON_WIRE("dns_query; content:\"zq4711.bad.example\"; endswith;",
			"zq4711\003bad\007example"),
		ON_WIRE("dns.query; content:\".zq4711.test\"; isdataat:!1,relative;",
			"\006zq4711\004test"),
		ON_WIRE("dns.query; content:\"zq4711.bad.co\"; pcre:\"/^m/R\"; isdataat:!1,relative;",
			"zq4711\003bad"),
		PARTLY("file.data: to_client; content:\"" RARE "\";", BODY, RARE),
		NONE("file.magic: to_client; content:\"" RARE "\";", DECODED),
		ON_WIRE("dns.query; content:\"zq4711.bad.exam\";", "zq4711\003bad"),
		PARTLY("tls.cert_subject; content:\"C=US, CN=" RARE ", O=x\";", NORMALIZED, RARE),
		PARTLY("dns.answers.rrname; content:\"zq4711.bad.x\";", NORMALIZED,
		       "zq4711\003bad"),
		PARTLY("new.buffer; content:\"" RARE "\";", UNKNOWN_BUFFER, RARE),
		ON_WIRE("content:\"zq-4711\"; base64_decode:relative; base64_data; content:\"" RARE
			"\";",
			"zq-4711"),
	};

	check(examples, COUNT(examples));
}

TEST(a_rule_without_a_literal_says_why)
{
	static const struct example examples[] = {
		NONE("flags:S; sid:1;", NO_CONTENT),
		NONE("content: ! \"" RARE "\";", NEGATED),
		NONE("content:!\"" RARE "\"; pcre:\"/a+b/\";", PCRE),
		NONE("content:\"abc\"; content:\"|01 02 03|\";", SHORT),
		NONE("content:\"GET /\"; content:\"|00 00 00 00 00 00|\";", COMMON),
		NONE("base64_decode; base64_data; content:\"" RARE "\";", DECODED),
		NONE("http.uri; to_sha256; content:\"" RARE "\";", DECODED),
		NONE("ja3.hash; content:\"" RARE "\";", DECODED),
		NONE("protected_content:\"293C9EA246FF9985\"; hash:md5; length:4;", DECODED),
		NONE("tcp.hdr; content:\"" RARE "\";", PACKET_HEADER),
		NONE("content:\"" RARE "\"; noalert;", SILENT),
		NONE("content:\"" RARE "\"; flowbits:isset,a; flowbits:noalert;", SILENT),
		ON_WIRE("content:\"" RARE "\"; flowbits:set,a; flowbits:noalert;", RARE),
	};

	check(examples, COUNT(examples));
	assert_int_equal(parse("pass ip any any -> any any (content:\"" RARE "\";)").reason,
			 SCAP_REASON_ON_WIRE);
	assert_int_equal(parse("pass ip any any -> any any (content:\"" RARE "\"; alert;)").reason,
			 SCAP_REASON_ON_WIRE);
	assert_int_equal(
		parse("alert http2 any any -> any any (http.uri; content:\"" RARE "\";)").reason,
		SCAP_REASON_DECODED);
	assert_int_equal(parse("alert ( msg:\"decoder\"; sid:1; gid:116; )").gid, 116);
	assert_int_equal(parse(HEADER).reason, SCAP_REASON_NO_CONTENT);
}

TEST(the_names_of_smb_are_in_utf16)
{
	static const char wide[] = "z\0q\0-\0x\0k\0c\0d";
	struct scap_rule share = parse_options("smb.share; content:\"zq-xkcd\";");
	struct scap_rule file =
		parse("alert smb any any -> any any (file.name; content:\"zq-xkcd\";)");

	assert_int_equal(share.reason, SCAP_REASON_NORMALIZED);
	assert_int_equal(share.literal.len, sizeof(wide));
	assert_memory_equal(share.literal.bytes, wide, sizeof(wide));
	assert_memory_equal(&file.literal, &share.literal, sizeof(file.literal));
	assert_int_equal(parse_options("file.name; content:\"zq-xkcd\";").literal.len, 7);
}

TEST(mistakes_are_named)
{
	static const char *const mistakes[][2] = {
		{ HEADER "(content:\"abcd\"; sid:1;", "closing parenthesis" },
		{ HEADER "(content:\"abcd\";) " HEADER "(sid:2;)", "text follows" },
		{ HEADER "(content:abcd;)", "double quotes" },
		{ HEADER "(content:\"abcd\" nocase;)", "double quotes" },
		{ HEADER "(content:\"ab;cd\";)", "double quotes" },
		{ HEADER "(content:\"ab\"cd\";)", "without a backslash" },
		{ HEADER "(content:\"abcd\\\";)", "ends in a backslash" },
		{ HEADER "(content:\"\";)", "empty" },
		{ HEADER "(content:\"|41 4|\";)", "odd number" },
		{ HEADER "(content:\"|41 xy|\";)", "hex digits" },
		{ HEADER "(content:\"|41\";)", "closing bar" },
		{ HEADER "(msg:\"a; b\"; sid:1;)", "no keyword" },
		{ HEADER "(nocase;)", "no content" },
		{ HEADER "(http_uri; content:\"abcd\";)", "no content" },
		{ HEADER "(content:\"abcd\"; fast_pattern:1;)", "fast_pattern" },
		{ HEADER "(sid:1 rev:1;)", "sid" },
		{ "alert tcp any -> any any (sid:1;)", "expected action" },
		{ "alert tcp any any <- any any (sid:1;)", "direction" },
		{ "alert tcp any any -> any 65536 (sid:1;)", "port" },
		{ "alert tcp any any -> any 90:80 (sid:1;)", "port" },
		{ "alert tcp any any -> any http (sid:1;)", "port" },
		{ "(sid:1;)", "action" },
	};

	for (size_t i = 0; i < COUNT(mistakes); i++) {
		struct scap_rule rule = parse(mistakes[i][0]);

		if (rule.reason != SCAP_REASON_SYNTAX || !strstr(rule.problem, mistakes[i][1]) ||
		    rule.literal.len)
			fail_msg("%s gave %s", mistakes[i][0],
				 rule.problem ? rule.problem : "no problem");
	}
}

TEST(snorts_directives_are_no_rules)
{
	assert_int_equal(parse("preprocessor stream5_tcp: policy (x)").reason, SCAP_REASONS);
	assert_int_equal(parse("config detection: search-method ac").reason, SCAP_REASONS);
	assert_int_equal(parse("portvar HTTP_PORTS [80,8080]").reason, SCAP_REASONS);
	assert_int_equal(parse("config tcp any any -> any any (sid:1;)").reason,
			 SCAP_REASON_NO_CONTENT);
	assert_int_equal(
		parse("redalert tcp $(A) any -> any any(content:\"" RARE "\";) # (old)").reason,
		SCAP_REASON_ON_WIRE);
}

TEST(ports_fit_as_written_and_variables_fit_everything)
{
	static const struct {
		const char *ports;
		uint16_t inside, outside; /* 0 if there is none */
	} examples[] = {
		{ "80", 80, 81 },
		{ "1024:", 65535, 1023 },
		{ ":1023", 1, 1024 },
		{ "!80", 81, 80 },
		{ "![80, 443]", 81, 443 },
		{ "[25, 8000:8100, ![8080,8081]]", 8082, 8081 },
		{ "[25,[80,443]]", 443, 26 },
		{ "[$HTTP_PORTS,!81]", 7, 81 },
		{ "[1:100,!$SSH_PORTS]", 22, 101 },
		{ "!$HTTP_PORTS", 80, 0 },
		{ "![1:100,!50]", 50, 0 },
		{ "[1,2,3,4,5,6,7,8,9,10,700]", 700, 701 },
		{ "![1,2,3,4,5,6,7,8,9,10,700]", 11, 1 },
	};

	for (size_t i = 0; i < COUNT(examples); i++) {
		struct scap_subject subject = { IPPROTO_TCP,
						.destination_port = examples[i].inside };
		struct scap_rule rule;
		char text[128];

		snprintf(text, sizeof(text), "alert tcp [10.0.0.0/8, !$A] any -> any %s (sid:1;)",
			 examples[i].ports);
		rule = parse(text);
		assert_null(rule.problem);
		assert_true(scap_scope_fits(&rule.condition.scope, &subject));
		subject.destination_port = examples[i].outside;
		assert_true(!examples[i].outside ||
			    !scap_scope_fits(&rule.condition.scope, &subject));
	}
}

static void mutate(char *text, uint64_t *seed)
{
	static const char marks[] = "\"\\|;:()[]!,$ \n\xff";
	size_t len = strlen(text), at = random_below(seed, (uint32_t)len + 1);
	size_t span = random_below(seed, (uint32_t)(len - at) + 1) % 24;

	switch (random_below(seed, 8)) {
	case 0:
		text[at] = '\0';
		break;
	case 1:
	case 2:
		memmove(text + at, text + at + span, len + 1 - at - span);
		break;
	case 3:
	case 4:
		memmove(text + at + span, text + at, len + 1 - at);
		break;
	default:
		memmove(text + at + 1, text + at, len + 1 - at);
		text[at] = marks[random_below(seed, sizeof(marks) - 1)];
	}
}

TEST(mutated_rules_give_a_literal_or_a_reason)
{
	static const char *const originals[] = {
		"alert tcp $A [1:9,![3,4]] <> any !80 (msg:\"a\\;b\"; flow:to_server; "
		"content:\"ab|00 ff|" RARE RARE "\"; nocase; fast_pattern:2,30; http_uri; sid:1;)",
		"drop dns any any -> any 53 (dns.query; dotprefix; content:\".a.zq4711.test\"; "
		"endswith; tls.cert_issuer; content:!\"C=US, O=x\"; content:\" CN=a, O=b\"; gid:\"2\")",
	};
	int outcomes[SCAP_COVERAGES] = { 0 };
	uint64_t seed = 6;

	for (int round = 0; round < 40000; round++) {
		enum scap_coverage coverage;
		struct scap_rule rule;
		char text[512];

		snprintf(text, sizeof(text), "%s", originals[round % 2]);
		for (uint32_t left = 1 + random_below(&seed, 4); left--;)
			mutate(text, &seed);
		rule = parse(text);
		if (rule.reason == SCAP_REASONS)
			continue;
		coverage = scap_coverage_explain(rule.reason)->coverage;
		outcomes[coverage]++;
		assert_true((coverage == SCAP_NOT_PARSED) == (rule.problem != NULL));
		if (coverage <= SCAP_PARTLY_COVERED)
			assert_in_range(rule.literal.len, SCAP_MIN_LITERAL, SCAP_MAX_LITERAL);
		else
			assert_int_equal(rule.literal.len, 0);
	}
	assert_true(outcomes[SCAP_COVERED] > 1000 && outcomes[SCAP_NOT_PARSED] > 1000);
}

TEST(a_huge_content_is_judged_by_its_start)
{
	static char text[SCAP_MAX_STATEMENT];
	struct scap_rule rule;

	snprintf(text, sizeof(text),
		 HEADER "(content:\"" RARE "%60000s\"; fast_pattern:1020,65535;)", "");
	rule = parse(text);
	assert_memory_equal(rule.literal.bytes, RARE, strlen(RARE));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(contents_are_decoded),
		cmocka_unit_test(the_most_selective_literal_is_chosen),
		cmocka_unit_test(buffers_decide_the_coverage),
		cmocka_unit_test(a_rule_without_a_literal_says_why),
		cmocka_unit_test(the_names_of_smb_are_in_utf16),
		cmocka_unit_test(mistakes_are_named),
		cmocka_unit_test(snorts_directives_are_no_rules),
		cmocka_unit_test(ports_fit_as_written_and_variables_fit_everything),
		cmocka_unit_test(mutated_rules_give_a_literal_or_a_reason),
		cmocka_unit_test(a_huge_content_is_judged_by_its_start),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
