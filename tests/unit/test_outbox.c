/* SPDX-License-Identifier: GPL-2.0-only */
/* The bound on events, on a simulated clock. */
#include "lib/report/ledger.h"
#include "lib/report/outbox.h"
#include "tests/unit/unit.h"

#define RATE 60
#define BYTES 1000

/* It is close to where the clock wraps. */
#define START_MS (UINT32_MAX - 3000)

struct tally {
	uint64_t of_type[SCAP_FEED_LEFT_OUT + 1];
	struct scap_left_out left_out;
	uint64_t lost, number;
	enum scap_feed_event_type last;
};

static struct scap_ledger_record record_for(enum scap_reason reason)
{
	return (struct scap_ledger_record){
		.kind = SCAP_RECORD_FLOW,
		.span = { 1, 1, 2 },
		.flow = { .key.ip_version = 4,
			  .range_count = 1,
			  .ranges = { { .bytes = BYTES, .packets = 1, .reason = reason } } },
	};
}

static void add_flows(struct scap_outbox *outbox, uint32_t count, enum scap_reason reason)
{
	const struct scap_ledger_record record = record_for(reason);

	while (count--)
		scap_outbox_add_record(outbox, &record, 1);
}

static void add_episode(struct scap_outbox *outbox, enum scap_feed_event_type type)
{
	scap_outbox_add_episode(outbox, &(struct scap_feed_event){ .type = type });
}

static void take_all(struct scap_outbox *outbox, struct tally *tally)
{
	struct scap_feed_event event;

	while (scap_outbox_take(outbox, &event, false)) {
		assert_int_equal(event.number, ++tally->number);
		tally->of_type[event.type]++;
		tally->last = event.type;
		if (event.type == SCAP_FEED_LEFT_OUT)
			scap_left_out_add(&tally->left_out, &event.left_out);
		if (event.type == SCAP_FEED_RING_LOSS)
			tally->lost += event.span.packets;
	}
}

static void finish(struct scap_outbox *outbox, struct tally *tally)
{
	scap_outbox_end(outbox, 0);
	take_all(outbox, tally);
	scap_outbox_destroy(outbox);
}

TEST(a_flood_gets_the_rate_and_the_rest_is_counted)
{
	struct scap_outbox *outbox = scap_outbox_create(RATE, false, START_MS);
	const uint32_t seconds = 600;
	struct tally tally = { 0 };
	uint64_t seed = 1, flows = 0;

	for (uint32_t second = 0; second <= seconds; second++) {
		uint32_t count = RATE + random_below(&seed, 500);

		scap_outbox_tick(outbox, 0, START_MS + second * 1000);
		add_flows(outbox, count, SCAP_REASON_OVERLOAD);
		scap_outbox_add_ring_loss(outbox, &(struct scap_span){ 1, 1, 2 });
		flows += count;
		take_all(outbox, &tally);
		assert_int_equal(tally.of_type[SCAP_FEED_FLOW], RATE + second * RATE / 60);
	}
	finish(outbox, &tally);
	assert_int_equal(tally.left_out.flows, flows - tally.of_type[SCAP_FEED_FLOW]);
	assert_int_equal(tally.left_out.bytes, tally.left_out.flows * BYTES);
	assert_int_equal(tally.lost, seconds + 1);
	assert_int_equal(tally.of_type[SCAP_FEED_LEFT_OUT],
			 seconds * 1000 / SCAP_OUTBOX_SUM_MS + 1);
	assert_int_equal(tally.of_type[SCAP_FEED_RING_LOSS], tally.of_type[SCAP_FEED_LEFT_OUT]);
}

TEST(a_long_calm_saves_up_only_one_burst)
{
	struct scap_outbox *outbox = scap_outbox_create(RATE, false, 0);
	struct tally tally = { 0 };

	scap_outbox_tick(outbox, 0, 86400000);
	take_all(outbox, &tally);
	assert_int_equal(tally.number, 0);
	for (int i = 0; i < 3; i++) {
		add_flows(outbox, RATE, SCAP_REASON_OVERLOAD);
		take_all(outbox, &tally);
	}
	finish(outbox, &tally);
	assert_int_equal(tally.of_type[SCAP_FEED_FLOW], RATE);
}

TEST(an_episode_s_end_follows_the_count_of_what_was_left_out)
{
	struct scap_outbox *outbox = scap_outbox_create(RATE, false, 0);
	struct scap_ledger_record ongoing = record_for(SCAP_REASON_OVERLOAD);
	struct tally tally = { 0 };

	ongoing.flow.ongoing = true;
	add_flows(outbox, RATE + 5, SCAP_REASON_OVERLOAD);
	scap_outbox_add_record(outbox, &ongoing, 1);
	add_episode(outbox, SCAP_FEED_EPISODE_END);
	take_all(outbox, &tally);
	assert_int_equal(tally.last, SCAP_FEED_EPISODE_END);
	assert_int_equal(tally.left_out.records.packets, 6);
	assert_int_equal(tally.left_out.flows, 5);
	assert_int_equal(tally.left_out.bytes, 5 * BYTES);
	finish(outbox, &tally);
	assert_int_equal(tally.last, SCAP_FEED_EPISODE_END);
}

TEST(flows_take_no_episode_s_place_while_the_log_is_blocked)
{
	struct scap_outbox *outbox = scap_outbox_create(RATE, false, 0);
	const uint32_t minutes = 2 * SCAP_OUTBOX_RESERVE;
	struct tally tally = { 0 };

	for (uint32_t minute = 0; minute < minutes; minute++) {
		add_flows(outbox, 2 * RATE, SCAP_REASON_OVERLOAD);
		scap_outbox_add_ring_loss(outbox, &(struct scap_span){ 1, 1, 2 });
		scap_outbox_tick(outbox, 0, minute * 60000);
		add_episode(outbox, SCAP_FEED_EPISODE_START);
	}
	finish(outbox, &tally);
	assert_int_equal(tally.of_type[SCAP_FEED_EPISODE_START], SCAP_OUTBOX_RESERVE - 2);
	assert_int_equal(tally.left_out.others, minutes - tally.of_type[SCAP_FEED_EPISODE_START]);
	assert_int_equal(tally.of_type[SCAP_FEED_FLOW], RATE);
	assert_int_equal(tally.left_out.flows, (2 * minutes - 1) * RATE);
	assert_int_equal(tally.lost, minutes);
}

TEST(only_what_the_engine_has_really_missed_is_an_event)
{
	for (int dry_run = 0; dry_run < 2; dry_run++) {
		struct scap_outbox *outbox = scap_outbox_create(RATE, dry_run, 0);
		struct tally tally = { 0 };

		add_flows(outbox, 1, SCAP_REASON_STOPPED);
		add_flows(outbox, 2, SCAP_REASON_OVERLOAD);
		add_flows(outbox, 4, SCAP_REASON_BYPASS);
		finish(outbox, &tally);
		assert_int_equal(tally.number, dry_run ? 1 : 3);
	}
}

TEST(records_that_the_ledger_has_no_room_for_are_counted_too)
{
	const struct scap_ledger_record record = record_for(SCAP_REASON_OVERLOAD);
	struct scap_outbox *outbox = scap_outbox_create(RATE, false, 0);
	struct scap_run run = { .source = "eth0", .filter = "" };
	const uint64_t flows = 50000;
	struct scap_options options;
	struct scap_ledger *ledger;
	struct tally tally = { 0 };
	struct scap_error error;
	sem_t flush_wanted;

	sem_init(&flush_wanted, 0, 0);
	scap_options_init(&options);
	assert_true(scap_options_parse(&options, "interface=eth0,ledger=/dev/null", &error));
	ledger = scap_ledger_open(&options, &flush_wanted, NULL, &error);
	assert_non_null(ledger);
	scap_ledger_copy_to(ledger, outbox);
	for (uint64_t i = 0; i < flows; i++)
		scap_ledger_add_flow(ledger, &record.span, &record.flow);
	scap_ledger_flush(ledger, &run);
	assert_true(run.owed_flows < flows);
	scap_ledger_close(ledger);
	scap_options_free(&options);
	finish(outbox, &tally);
	assert_int_equal(tally.left_out.flows, flows - RATE);
	assert_int_equal(tally.left_out.bytes, (flows - RATE) * BYTES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_flood_gets_the_rate_and_the_rest_is_counted),
		cmocka_unit_test(a_long_calm_saves_up_only_one_burst),
		cmocka_unit_test(an_episode_s_end_follows_the_count_of_what_was_left_out),
		cmocka_unit_test(flows_take_no_episode_s_place_while_the_log_is_blocked),
		cmocka_unit_test(only_what_the_engine_has_really_missed_is_an_event),
		cmocka_unit_test(records_that_the_ledger_has_no_room_for_are_counted_too),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
