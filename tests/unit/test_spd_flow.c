/* SPDX-License-Identifier: GPL-2.0-only */
/* What the limit does to the packets of one flow. */
#include "tests/unit/unit.h"

#include "lib/spd/flow.h"

struct talk {
	struct scap_spd_flow flow;
	struct scap_spd_policy policy;
	uint32_t sent[2];
};

static struct scap_spd_verdict say(struct talk *talk, uint8_t side, uint32_t len)
{
	struct scap_spd_packet packet = {
		.payload_len = len,
		.sequence = talk->sent[side],
		.acknowledged = talk->sent[!side],
		.side = side,
		.tcp = true,
		.has_ack = true,
	};

	talk->sent[side] += len;
	return scap_spd_flow_judge(&talk->flow, &talk->policy, &packet);
}

static int inspected_of(struct talk *talk, uint8_t side, int packets)
{
	int inspected = 0;

	while (packets--)
		inspected += say(talk, side, 1000).action == SCAP_SPD_INSPECT;
	return inspected;
}

TEST(an_alert_buys_one_allowance)
{
	struct talk talk = { .policy = { .limit = 100, .allowance = 50 } };

	assert_int_equal(inspected_of(&talk, 0, 120), 100);
	talk.flow.alerted = true;
	assert_int_equal(inspected_of(&talk, 0, 1000), 30);
}

TEST(an_allowance_shrinks_with_an_adaptive_limit)
{
	struct talk talk = { .policy = { .limit = 10, .allowance = 1000, .adaptive = true } };

	talk.flow.alerted = true;
	assert_in_range(inspected_of(&talk, 0, 1000), 80, 87);
}

TEST(the_first_ack_of_all_that_was_inspected_flushes_also_across_a_wrap)
{
	struct talk talk = { .policy = { .limit = 10 }, .sent = { UINT32_MAX - 9500 } };
	struct scap_spd_packet early = { .acknowledged = UINT32_MAX - 500, .side = 1 };
	struct scap_spd_verdict verdict;

	early.tcp = early.has_ack = true;
	inspected_of(&talk, 0, 20);
	assert_false(scap_spd_flow_judge(&talk.flow, &talk.policy, &early).flush);
	verdict = say(&talk, 1, 0);
	assert_true(verdict.flush);
	assert_int_equal(verdict.action, SCAP_SPD_TRACK);
	assert_false(say(&talk, 1, 0).flush);
}

TEST(an_ack_that_rides_on_data_is_let_through_once)
{
	struct talk talk = { .policy = { .limit = 10 } };

	inspected_of(&talk, 0, 10);
	assert_int_equal(inspected_of(&talk, 1, 10), 1);
	assert_int_equal(inspected_of(&talk, 0, 10) + inspected_of(&talk, 1, 10), 0);
}

TEST(an_adaptive_limit_varies_by_flow_and_only_upwards)
{
	struct talk least = { .policy = { .limit = 1000, .adaptive = true } }, most = least;

	most.flow.stretch = UINT8_MAX;
	assert_int_equal(inspected_of(&least, 0, 2000), 1000);
	assert_in_range(inspected_of(&most, 0, 2000), 1245, 1250);
}

TEST(each_request_of_a_persistent_connection_is_inspected)
{
	struct talk talk = { .policy = { .limit = 10, .adaptive = true } };

	inspected_of(&talk, 1, 100);
	for (int request = 0; request < 100; request++) {
		assert_int_equal(inspected_of(&talk, 0, 1), 1);
		assert_in_range(inspected_of(&talk, 1, 40), 1, 4);
	}
}

TEST(a_chatty_flow_is_not_all_head)
{
	struct talk talk = { .policy = { .limit = 10, .adaptive = true } };
	int inspected = 0;

	for (int i = 0; i < 8000; i++)
		inspected += inspected_of(&talk, i % 2, 1);
	assert_in_range(inspected, 1000, 2100);
}

TEST(the_count_does_not_wrap)
{
	struct talk talk = { .policy = { .limit = 10 }, .flow.packets = UINT32_MAX - 5 };

	assert_int_equal(inspected_of(&talk, 0, 100), 0);
	talk.policy.limit = SCAP_SPD_NO_LIMIT;
	assert_int_equal(inspected_of(&talk, 0, 100), 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_alert_buys_one_allowance),
		cmocka_unit_test(an_allowance_shrinks_with_an_adaptive_limit),
		cmocka_unit_test(
			the_first_ack_of_all_that_was_inspected_flushes_also_across_a_wrap),
		cmocka_unit_test(an_ack_that_rides_on_data_is_let_through_once),
		cmocka_unit_test(an_adaptive_limit_varies_by_flow_and_only_upwards),
		cmocka_unit_test(each_request_of_a_persistent_connection_is_inspected),
		cmocka_unit_test(a_chatty_flow_is_not_all_head),
		cmocka_unit_test(the_count_does_not_wrap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
