/* SPDX-License-Identifier: GPL-2.0-only */
/* Loading rule files, watching them, and reloading them under running scanners. */
#include <malloc.h>
#include <stdatomic.h>

#include "lib/triage/watch.h"
#include "tests/unit/triage_fixture.h"

#define PATIENCE_MS 60000

static void reload(char *path)
{
	assert_true(scap_triage_start(triage, &error));
	scap_triage_reload(triage, &path, path ? 1 : 0, NULL);
	assert_true(scap_semaphore_wait(&load_ended, PATIENCE_MS));
}

TEST(bad_rules_are_reported_up_to_a_limit_and_the_rest_load)
{
	static char rules[80000];
	int len = sprintf(rules, "# a comment\n\nalert tcp any any -> any any \\\n(content:x;)\n");

	len += sprintf(rules + len, RULE("%070000d"), 1);
	for (int i = 0; i < 100; i++)
		len += sprintf(rules + len, "nonsense\n");
	sprintf(rules + len, RULE(ONE));
	load(rules);
	assert_non_null(strstr(logged, "a.rules:3: the rule is left out: a content must be"));
	assert_non_null(strstr(logged, "a.rules:5: the rule is left out: it is longer"));
	assert_non_null(strstr(logged, "more such problems"));
	assert_null(strstr(logged, "a.rules:20:"));
	assert_int_equal(scan(ONE), SCAP_HIT_RARE);
}

TEST(a_missing_file_is_an_error_only_if_the_user_named_it)
{
	assert_false(open_path("none.rules", (struct scap_triage_config){ .named = true }));
	assert_non_null(strstr(error.text, "none.rules: No such file"));
	assert_true(open_path("none.rules", (struct scap_triage_config){ 0 }));
	assert_non_null(strstr(logged, "none.rules: No such file"));
	assert_int_equal(scap_triage_literals(triage), 0);
	assert_int_equal(scan(ONE), SCAP_HIT_NONE);
	save("none.rules", RULE(ONE));
	reload(NULL);
	assert_int_equal(scan(ONE), SCAP_HIT_RARE);
}

TEST(a_reload_swaps_the_literals_and_keeps_their_history)
{
	load(RULE(ONE) RULE(TWO));
	for (int flow = 0; flow < 100; flow++)
		scan_in_flow(flow, TWO);
	save("b.rules", RULE(TWO) RULE(LONGEST) RULE("0-first-4711"));
	assert_int_equal(chdir("/"), 0);
	reload("b.rules");
	assert_int_equal(scan(ONE), SCAP_HIT_NONE);
	assert_int_equal(scan(TWO), SCAP_HIT_DEMOTED);
	assert_int_equal(scan(LONGEST), SCAP_HIT_RARE);
	reload("none.rules");
	assert_non_null(strstr(logged, "the earlier literals stay"));
	assert_int_equal(scan(LONGEST), SCAP_HIT_RARE);
}

/* Under a sanitizer, whose allocator this does not see, only the hit is tested. */
TEST(a_scanner_takes_up_a_reload_without_allocating_or_freeing)
{
	static char rules[64 * 1000];
	struct mallinfo2 before, after;
	int len = sprintf(rules, RULE(TWO));

	for (int i = 0; i < 900; i++)
		len += sprintf(rules + len, RULE("zq-%d-q7x"), i);
	load(RULE(ONE));
	save("b.rules", rules);
	reload("b.rules");
	/* Once the thread has answered another request, it has nothing left to free. */
	reload("none.rules");
	before = mallinfo2();
	assert_int_equal(scan(TWO), SCAP_HIT_RARE);
	after = mallinfo2();
	assert_int_equal(after.uordblks + after.hblkhd, before.uordblks + before.hblkhd);
}

static atomic_bool stop_scanning;
static atomic_int misses;

static void *keep_scanning(void *own)
{
	while (!stop_scanning)
		misses += !scap_scanner_scan(own, &request, (const uint8_t *)ONE, strlen(ONE), 0);
	scap_scanner_destroy(own);
	return NULL;
}

TEST(scanners_miss_nothing_during_reloads)
{
	pthread_t threads[2];

	load(RULE(ONE));
	save("b.rules", RULE(LONGEST) RULE(ONE) RULE(TWO));
	for (int i = 0; i < 2; i++)
		pthread_create(&threads[i], NULL, keep_scanning,
			       scap_scanner_create(triage, &error));
	for (int round = 0; round < 30; round++)
		reload(round % 2 ? "a.rules" : "b.rules");
	stop_scanning = true;
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(misses, 0);
}

TEST(a_changed_include_is_noticed)
{
	save("snort.conf", "var HERE .\ninclude $HERE/a.rules\n");
	save("a.rules", RULE(ONE));
	assert_true(open_path("snort.conf", (struct scap_triage_config){ .watches_files = true }));
	save("a.rules", RULE(TWO) RULE(LONGEST));
	assert_true(scap_triage_start(triage, &error));
	assert_true(scap_semaphore_wait(&load_ended, PATIENCE_MS));
	assert_int_equal(scan(TWO), SCAP_HIT_RARE);
}

TEST(a_change_counts_once_it_has_settled)
{
	struct scap_watch watch = { 0 };
	char *path = ".";

	save("a.rules", "");
	scap_watch_begin(&watch, &path, 1);
	assert_true(scap_watch_add(&watch, "a.rules"));
	for (int i = 0; i < 3; i++)
		assert_false(scap_watch_poll(&watch, &path, 1));
	save("b.rules", "");
	assert_false(scap_watch_poll(&watch, &path, 1));
	save("a.rules", "alert");
	assert_false(scap_watch_poll(&watch, &path, 1));
	assert_true(scap_watch_poll(&watch, &path, 1));
	scap_watch_free(&watch);
}

TEST(mutated_files_always_load)
{
	static const char original[] =
		"\xef\xbb\xbfvar A $(B:-.)\r\ninclude $A/a.rules\n"
		"alert tcp any any -> any any \\\r\n # x\n  (content:\"ab\\\n cd\";)";
	static const char marks[] = "\\\r\n#$() \0\xef";
	uint64_t seed = 9;

	for (int round = 0; round < 400; round++) {
		FILE *file = fopen("a.rules", "we");

		assert_non_null(file);
		for (size_t i = 0; i < sizeof(original) - 1; i++)
			fputc(random_below(&seed, 25) ?
				      original[i] :
				      marks[random_below(&seed, sizeof(marks) - 1)],
			      file);
		fclose(file);
		assert_true(open_path("a.rules", (struct scap_triage_config){ 0 }));
		scap_scanner_destroy(scanner);
		scap_triage_close(triage);
		scanner = NULL;
		triage = NULL;
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_DIRECTORY(bad_rules_are_reported_up_to_a_limit_and_the_rest_load),
		IN_DIRECTORY(a_missing_file_is_an_error_only_if_the_user_named_it),
		IN_DIRECTORY(a_reload_swaps_the_literals_and_keeps_their_history),
		IN_DIRECTORY(a_scanner_takes_up_a_reload_without_allocating_or_freeing),
		IN_DIRECTORY(scanners_miss_nothing_during_reloads),
		IN_DIRECTORY(a_changed_include_is_noticed),
		IN_DIRECTORY(a_change_counts_once_it_has_settled),
		IN_DIRECTORY(mutated_files_always_load),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
