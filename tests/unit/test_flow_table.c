/* SPDX-License-Identifier: GPL-2.0-only */
#include <stdlib.h>

#include "core/flow_table.h"
#include "tests/unit/unit.h"

#define SECONDS(n) ((uint64_t)(n)*SCAP_NS_PER_S)

static struct scap_flow_table create(uint32_t capacity)
{
	struct scap_flow_table table;

	scap_flow_table_init(&table,
			     calloc(1, scap_flow_table_size(capacity, sizeof(struct scap_flow))),
			     capacity, sizeof(struct scap_flow), SECONDS(600));
	return table;
}

static union scap_flow_key key_of(uint32_t id)
{
	return (union scap_flow_key){ .tunnel_id = id,
				      .protocol = SCAP_PROTO_TCP,
				      .ip_version = 4 };
}

/* A poor hash on purpose, so that chains are long. */
static struct scap_flow *add(struct scap_flow_table *table, uint32_t id, int state, uint64_t now)
{
	union scap_flow_key key = key_of(id);
	struct scap_flow *flow = scap_flow_table_insert(table, &key, id % 5, now);

	if (flow) {
		flow->state = (uint8_t)state;
		scap_flow_table_touch(table, flow, now);
	}
	return flow;
}

TEST(the_table_agrees_with_a_model)
{
	struct scap_flow_table table = create(64);
	struct scap_flow *model[100] = { 0 };
	uint32_t count = 0;
	uint64_t seed = 2;

	for (uint64_t round = 0; round < 20000; round++) {
		uint32_t id = random_below(&seed, 100);
		union scap_flow_key key = key_of(id);

		assert_ptr_equal(scap_flow_table_find(&table, &key, id % 5), model[id]);
		if (!model[id]) {
			model[id] = add(&table, id, (int)id % SCAP_FLOW_STATES, SECONDS(round));
			assert_int_equal(model[id] != NULL, count < 64);
			count += model[id] != NULL;
		} else if (random_below(&seed, 2)) {
			scap_flow_table_touch(&table, model[id], SECONDS(round));
		} else {
			scap_flow_table_remove(&table, model[id]);
			model[id] = NULL;
			count--;
		}
		assert_int_equal(table.count, count);
	}
	free(table.buckets);
}

TEST(the_least_recently_used_flow_is_evicted)
{
	struct scap_flow_table table = create(4);
	struct scap_flow *first = add(&table, 1, SCAP_FLOW_ESTABLISHED, SECONDS(1));
	struct scap_flow *second = add(&table, 2, SCAP_FLOW_ESTABLISHED, SECONDS(2));

	assert_ptr_equal(scap_flow_table_victim(&table), first);
	scap_flow_table_touch(&table, first, SECONDS(3));
	assert_ptr_equal(scap_flow_table_victim(&table), second);
	second->pins = 1;
	assert_ptr_equal(scap_flow_table_victim(&table), first);
	first->pins = 1;
	assert_null(scap_flow_table_victim(&table));
	free(table.buckets);
}

TEST(a_syn_flood_does_not_evict_connections)
{
	struct scap_flow_table table = create(16);
	struct scap_flow *connection = add(&table, 0, SCAP_FLOW_ESTABLISHED, 0);

	for (uint32_t id = 1; id < 1000; id++) {
		if (table.count == table.capacity)
			scap_flow_table_remove(&table, scap_flow_table_victim(&table));
		add(&table, id, SCAP_FLOW_OPENING, SECONDS(id));
	}
	assert_ptr_equal(scap_flow_table_find(&table, &connection->key, 0), connection);
	assert_int_equal(connection->key.tunnel_id, 0);
	free(table.buckets);
}

TEST(each_state_has_its_timeout)
{
	static const int timeout[SCAP_FLOW_STATES] = { 10, 60, 120, 600 };
	struct scap_flow_table table = create(8);

	for (int kind = 0; kind < SCAP_FLOW_STATES; kind++) {
		struct scap_flow *flow = add(&table, 1, kind, SECONDS(1000));

		assert_null(scap_flow_table_expired(&table, 0));
		assert_null(scap_flow_table_expired(&table, SECONDS(1000 + timeout[kind]) - 1));
		assert_ptr_equal(scap_flow_table_expired(&table, SECONDS(1000 + timeout[kind])),
				 flow);
		scap_flow_table_remove(&table, flow);
	}
	free(table.buckets);
}

TEST(after_a_step_back_flows_have_their_whole_timeout_and_no_more)
{
	struct scap_flow_table table = create(4);
	struct scap_flow *idle = add(&table, 1, SCAP_FLOW_ESTABLISHED, SECONDS(90000));
	struct scap_flow *busy = add(&table, 2, SCAP_FLOW_ESTABLISHED, SECONDS(90000));

	assert_null(scap_flow_table_expired(&table, SECONDS(1000)));
	scap_flow_table_touch(&table, busy, SECONDS(1100));
	assert_null(scap_flow_table_expired(&table, SECONDS(1599)));
	assert_ptr_equal(scap_flow_table_expired(&table, SECONDS(1600)), idle);
	scap_flow_table_remove(&table, idle);
	assert_null(scap_flow_table_expired(&table, SECONDS(1699)));
	assert_ptr_equal(scap_flow_table_expired(&table, SECONDS(1700)), busy);
	free(table.buckets);
}

TEST(so_they_have_after_a_live_clock_steps_ahead)
{
	struct scap_flow_table table = create(4);
	struct scap_flow *flow = add(&table, 1, SCAP_FLOW_ESTABLISHED, SECONDS(1000));

	table.clock.has_no_gaps = true;
	for (int second = 0; second < 600; second++)
		assert_null(scap_flow_table_expired(&table, SECONDS(90000 + second)));
	assert_ptr_equal(scap_flow_table_expired(&table, SECONDS(90600)), flow);
	free(table.buckets);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_table_agrees_with_a_model),
		cmocka_unit_test(the_least_recently_used_flow_is_evicted),
		cmocka_unit_test(a_syn_flood_does_not_evict_connections),
		cmocka_unit_test(each_state_has_its_timeout),
		cmocka_unit_test(after_a_step_back_flows_have_their_whole_timeout_and_no_more),
		cmocka_unit_test(so_they_have_after_a_live_clock_steps_ahead),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
