/* SPDX-License-Identifier: GPL-2.0-only */
/* The rules whose addresses and names are in files: iprep, dataset and datarep. */
#include <resolv.h>

#include "core/port.h"
#include "lib/triage/names.h"
#include "tests/unit/triage_fixture.h"

#define HOME "198.18.0.1"
#define ALERT(protocol, options) "alert " protocol " any any -> any any (" options ")\n"
#define QUERIES(options) ALERT("dns", "dns.query; " options)
#define LOAD_NAMES "dataset:isset,bad,type string,load names.lst;"
#define REPUTATION_SETTINGS                                                         \
	"reputation-categories-file=categories.txt", "default-reputation-path=rep", \
		"reputation-files.0=a.list", "reputation-files.1=b.list"

#define LOAD_WITH(rules, ...) load_with(rules, (char *[]){ __VA_ARGS__, NULL })

static void load_with(const char *rules, char **list)
{
	struct scap_paths settings = { list, 0 };

	while (list[settings.count])
		settings.count++;
	unload();
	save("a.rules", rules);
	assert_true(open_path("a.rules", (struct scap_triage_config){ .settings = &settings }));
}

/* Spaces divide the names. What follows a comma stays as it is. */
static void save_names(const char *path, const char *names)
{
	FILE *file = fopen(path, "we");

	assert_non_null(file);
	for (; *names; names += strspn(names, " ")) {
		size_t len = strcspn(names, ", "), all = strcspn(names, " ");
		char encoded[128];

		b64_ntop((const uint8_t *)names, len, encoded, sizeof(encoded));
		fprintf(file, "%s%.*s\n", encoded, (int)(all - len), names + len);
		names += all;
	}
	fclose(file);
}

static enum scap_hit query(const char *name)
{
	struct scap_subject subject = { IPPROTO_UDP, true, true, 40000, 53 };
	uint8_t message[300] = { 0 };
	int len = dn_comp(name, message + 12, sizeof(message) - 16, NULL, NULL);

	return scap_scanner_scan(scanner, &subject, message, 16 + (size_t)len, 0);
}

static bool needs_dns(void)
{
	return scap_scanner_needs(scanner, SCAP_MESSAGE_DNS);
}

static void save_reputation(void)
{
	mkdir("rep", 0700);
	save("categories.txt", "1,Bad,Known bad hosts\n2,Good,\n");
	save("rep/a.list",
	     "ip,category,score\n198.19.0.1,1,100\n198.19.0.2,1,10\n198.19.0.3,2,100\n");
	save("rep/b.list", "198.19.1.0/28,1,50\n2001:db8::7,1,127\n");
}

TEST(iprep_names_the_addresses_of_its_category_and_score)
{
	static const char *const addresses[] = { "198.19.0.1", "198.19.0.2", "198.19.0.3",
						 "198.19.1.15" };
	static const char *const examples[][2] = {
		{ ALERT("ip", "iprep:src,Bad,>,50;"), "x..." },
		{ ALERT("ip", "iprep: dst, Bad, >=, 50;"), "x..x" },
		{ ALERT("ip", "iprep:any,Bad,<,50;"), ".x.." },
		{ ALERT("ip", "iprep:any,Good,=,100;"), "..x." },
		{ ALERT("ip", "iprep:src,Good,isnotset; iprep:src,Bad,isset;"), "xx.x" },
		{ ALERT("ip", "iprep:src,Bad,isnotset;"), "...." },
		{ ALERT("ip", "iprep:both,Bad,isset;"), "...." },
		{ ALERT("ip", "iprep:src,Unknown,isset;"), "...." },
		{ ALERT("udp", "iprep:src,Bad,isset;"), "...." },
		{ ALERT("tcp", "flow:to_server; iprep:dst,Bad,isset;"), "...." },
	};

	save_reputation();
	for (size_t i = 0; i < SCAP_COUNT_OF(examples); i++) {
		LOAD_WITH(examples[i][0], REPUTATION_SETTINGS);
		for (size_t j = 0; j < SCAP_COUNT_OF(addresses); j++)
			if ((judge(addresses[j], HOME) == SCAP_HIT_RARE) !=
			    (examples[i][1][j] == 'x'))
				fail_msg("%s is wrong about %s", examples[i][0], addresses[j]);
	}
	LOAD_WITH(ALERT("ip", "iprep:both,Bad,isset;"), REPUTATION_SETTINGS);
	assert_int_equal(judge("198.19.0.1", "198.19.0.2"), SCAP_HIT_RARE);
	assert_int_equal(judge("2001:db8::7", "2001:db8::7"), SCAP_HIT_RARE);
}

TEST(a_backslash_does_not_continue_a_row)
{
	save_reputation();
	save("categories.txt", "2,Good,from C:\\lists\\\n1,Bad,Known bad hosts\n");
	LOAD_WITH(ALERT("ip", "iprep:any,Bad,isset;"), REPUTATION_SETTINGS);
	assert_int_equal(judge("198.19.0.1", HOME), SCAP_HIT_RARE);
}

TEST(a_reload_reads_the_lists_again_and_may_bring_new_settings)
{
	char *variable = "vars.address-groups.BAD=198.19.0.8";

	save_reputation();
	LOAD_WITH(ALERT("ip", "iprep:any,Bad,isset;") "alert ip $BAD any -> any any ()\n",
		  REPUTATION_SETTINGS, "vars.address-groups.BAD=198.19.0.7");
	assert_int_equal(judge("198.19.0.7", HOME), SCAP_HIT_RARE);
	assert_true(scap_triage_start(triage, &error));
	save("rep/a.list", "198.19.0.9,1,1\n");
	scap_triage_reload(triage, NULL, 0, NULL);
	assert_int_equal(sem_wait(&load_ended), 0);
	assert_int_equal(judge("198.19.0.1", HOME), SCAP_HIT_NONE);
	assert_int_equal(judge("198.19.0.9", HOME), SCAP_HIT_RARE);
	scap_triage_reload(triage, NULL, 0, &(struct scap_paths){ &variable, 1 });
	assert_int_equal(sem_wait(&load_ended), 0);
	assert_int_equal(judge("198.19.0.7", HOME), SCAP_HIT_NONE);
	assert_int_equal(judge("198.19.0.8", HOME), SCAP_HIT_RARE);
}

TEST(a_dataset_of_addresses_counts_for_its_side)
{
	save("hosts.lst", "198.19.0.1\n2001:db8::7\n::ffff:198.19.0.2\n");
	load(ALERT("tcp", "flow:to_server; ip.dst; dataset:isset,hosts,type ip,load hosts.lst;"));
	assert_int_equal(judge(HOME, "198.19.0.1"), SCAP_HIT_RARE);
	assert_int_equal(judge(HOME, "198.19.0.2"), SCAP_HIT_RARE);
	assert_int_equal(judge("2001:db8::1", "2001:db8::7"), SCAP_HIT_RARE);
	assert_int_equal(judge("198.19.0.1", HOME), SCAP_HIT_NONE);
}

TEST(names_are_found_as_each_protocol_sends_them)
{
	save_names("names.lst", "zq4711.example other.zq4712.example");
	load(QUERIES(LOAD_NAMES));
	assert_int_equal(query("zq4711.example"), SCAP_HIT_RARE);
	assert_int_equal(query("other.zq4712.example"), SCAP_HIT_RARE);
	assert_int_equal(query("azq4711.example"), SCAP_HIT_NONE);
	assert_int_equal(query("zq4711.example.org"), SCAP_HIT_NONE);
	assert_int_equal(query("ZQ4711.example"), SCAP_HIT_NONE);
	assert_int_equal(scan("zq4711.example"), SCAP_HIT_NONE);
	assert_false(needs_dns());

	unload();
	load(ALERT("tls", "tls.sni; " LOAD_NAMES));
	assert_int_equal(scan("\x0ezq4711.example"), SCAP_HIT_RARE);
	assert_int_equal(scan_as(scap_subject_reversed(&request), "zq4711.example", 0),
			 SCAP_HIT_NONE);

	unload();
	load(ALERT("http", "http.method; content:\"POST\"; http.host; " LOAD_NAMES));
	assert_int_equal(scan("POST / HTTP/1.1\r\nHost: ZQ4711.Example\r\n"), SCAP_HIT_RARE);
}

/* Hyperscan takes a minute to compile a full set of literals that all end alike. */
TEST(the_literals_of_names_under_one_domain_end_differently)
{
	static struct scap_endings endings;
	struct scap_literal_uses uses = { 0 };
	struct scap_names names = { .rule = &(struct scap_rule){ 0 },
				    .uses = &uses,
				    .endings = &endings,
				    .room = SCAP_MAX_NAMES };
	size_t whole = 0;

	for (int i = 0; i < 2000; i++) {
		char name[32];
		size_t len = (size_t)sprintf(name, "zq%d.dynamic.example", 10000 + i);

		assert_int_equal(scap_names_take((uint8_t *)name, len, &names), SCAP_ROW_TAKEN);
		assert_in_range(uses.list[i].literal.len, strlen("zq10000."), len);
		assert_memory_equal(uses.list[i].literal.bytes, name, uses.list[i].literal.len);
		whole += uses.list[i].literal.len == len;
	}
	assert_in_range(whole, 1, 4);
	free(uses.list);
}

TEST(transforms_are_undone)
{
	save_names("names.lst", ".zq4711.example");
	load(QUERIES("dotprefix; to_lowercase; " LOAD_NAMES)
		     ALERT("tls", "tls.sni; dataset:isset,bad,match subdomain;"));
	assert_int_equal(query("ZQ4711.example"), SCAP_HIT_RARE);
	assert_int_equal(query("www.zq4711.example"), SCAP_HIT_RARE);
	assert_int_equal(scan("\x0ezq4711.example"), SCAP_HIT_RARE);

	unload();
	save_names("names.lst", "zq4711.example");
	load(QUERIES("domain; " LOAD_NAMES));
	assert_int_equal(query("a.b.zq4711.example"), SCAP_HIT_RARE);

	unload();
	load(QUERIES("pcrexform:\"(zq.{12})\"; " LOAD_NAMES));
	assert_int_equal(query("azq4711.examples.org"), SCAP_HIT_RARE);
}

TEST(datarep_takes_the_names_whose_reputation_fits)
{
	save_names("names.lst", "zq4711.example,200 zq4712.example,100");
	load(QUERIES("datarep:bad, >, 100, load names.lst, type string;"));
	assert_int_equal(query("zq4711.example"), SCAP_HIT_RARE);
	assert_int_equal(query("zq4712.example"), SCAP_HIT_NONE);
}

TEST(a_file_is_sought_where_suricata_seeks_it)
{
	mkdir("data", 0700);
	mkdir("rules", 0700);
	save_names("data/state.lst", "zq4711.example");
	save_names("data/yaml.lst", "zq4712.example");
	save_names("rules/default.lst", "zq4713.example");
	save_names("rules/names.lst", "zq4714.example");
	save_names("names.lst", "zq4715.example");
	LOAD_WITH(
		QUERIES("dataset:isset,a,type string,state state.lst;") QUERIES("dataset:isset,b;")
			QUERIES("dataset:isset,c,type string,load default.lst;") QUERIES(LOAD_NAMES)
				QUERIES("dataset:isset,d,type string,state new;"),
		"default-data-dir=data", "default-rule-path=rules", "datasets.b.type=string",
		"datasets.b.load=yaml.lst");
	assert_int_equal(query("zq4711.example"), SCAP_HIT_RARE);
	assert_int_equal(query("zq4712.example"), SCAP_HIT_RARE);
	assert_int_equal(query("zq4713.example"), SCAP_HIT_RARE);
	assert_int_equal(query("zq4714.example"), SCAP_HIT_NONE);
	assert_int_equal(query("zq4715.example"), SCAP_HIT_RARE);
	assert_null(strstr(logged, "cannot read"));
}

TEST(a_set_that_the_literals_do_not_cover_needs_the_message)
{
	static const char *const rules[] = {
		QUERIES("dataset:isnotset,bad,type string,load names.lst;"),
		QUERIES("to_md5; dataset:isset,bad,type md5,load names.lst;"),
		QUERIES("to_sha256; " LOAD_NAMES),
		QUERIES("dataset:isset,bad,type string,load names.lst,format ndjson;"),
		QUERIES("dataset:isset,bad,type string,state names.lst;"),
		QUERIES("dataset:isset,bad,type string,load short.lst;"),
		QUERIES("dataset:isset,bad,type string;"),
		QUERIES(LOAD_NAMES) ALERT("tls", "tls.sni; dataset:set,bad; noalert;"),
	};

	save_names("names.lst", "zq4711.example");
	save_names("short.lst", "zq4711.example a");
	for (size_t i = 0; i < SCAP_COUNT_OF(rules); i++) {
		unload();
		load(rules[i]);
		if (!needs_dns())
			fail_msg("%s needs no message", rules[i]);
	}
}

TEST(a_set_past_the_limit_is_left_out_whole)
{
	FILE *file = fopen("many.lst", "we");

	for (int i = 0; i <= SCAP_MAX_NAMES; i++)
		fprintf(file, "enE0%08dZXhh\n", i);
	fclose(file);
	save_names("names.lst", "zq4711.example");
	load(ALERT("tls", "tls.sni; dataset:isset,many,type string,load many.lst;")
		     QUERIES(LOAD_NAMES));
	assert_non_null(strstr(logged, "a.rules:1: the rule's names are left out"));
	assert_int_equal(scap_triage_literals(triage), 1);
	assert_true(scap_scanner_needs(scanner, SCAP_MESSAGE_TLS_HELLO));
	assert_false(needs_dns());
}

TEST(a_bad_list_is_named_and_all_else_loads)
{
	save("names.lst", "not base64!\nenE0NzExLmV4YW1wbGU=\n");
	load(ALERT("tls", "tls.sni; dataset:isset,gone,type string,load gone.lst;")
		     QUERIES(LOAD_NAMES) RULE(ONE));
	assert_non_null(strstr(logged, "gone.lst: No such file or directory"));
	assert_non_null(strstr(logged, "names.lst:1: this line and any like it are left out"));
	assert_int_equal(scan(ONE), SCAP_HIT_RARE);
	assert_int_equal(query("zq4711.example"), SCAP_HIT_RARE);
	assert_true(needs_dns() && scap_scanner_needs(scanner, SCAP_MESSAGE_TLS_HELLO));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_DIRECTORY(iprep_names_the_addresses_of_its_category_and_score),
		IN_DIRECTORY(a_backslash_does_not_continue_a_row),
		IN_DIRECTORY(a_reload_reads_the_lists_again_and_may_bring_new_settings),
		IN_DIRECTORY(a_dataset_of_addresses_counts_for_its_side),
		IN_DIRECTORY(names_are_found_as_each_protocol_sends_them),
		IN_DIRECTORY(the_literals_of_names_under_one_domain_end_differently),
		IN_DIRECTORY(transforms_are_undone),
		IN_DIRECTORY(datarep_takes_the_names_whose_reputation_fits),
		IN_DIRECTORY(a_file_is_sought_where_suricata_seeks_it),
		IN_DIRECTORY(a_set_that_the_literals_do_not_cover_needs_the_message),
		IN_DIRECTORY(a_set_past_the_limit_is_left_out_whole),
		IN_DIRECTORY(a_bad_list_is_named_and_all_else_loads),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
