/* SPDX-License-Identifier: GPL-2.0-only */
/* The queues between a live capture's shards: their order, their bound, and their end. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "lib/streams/handover.h"

#define FRAME_LEN 1000

/* A table of zeros gives every flow to shard 0. */
static struct scap_routes routes;
static uint32_t doubtful[3];
static struct scap_source source = { .ring_count = 3,
				     .routes = &routes,
				     .doubtful_fragments = doubtful };

static int create(void **state)
{
	*state = scap_handover_create(&source, 3 * (FRAME_LEN + sizeof(struct scap_parcel)));
	return !*state;
}

static int destroy(void **state)
{
	scap_handover_destroy(*state);
	return 0;
}

static bool send_at(struct scap_handover *handover, unsigned int shard, uint64_t time_ns)
{
	static const uint8_t bytes[FRAME_LEN];
	struct scap_datagram datagram = { .frame = { bytes, time_ns, FRAME_LEN, FRAME_LEN, 0 },
					  .packet.flags = SCAP_PACKET_HOSTS,
					  .wire_packets = 2 };

	return scap_handover_send(handover, shard, &datagram, 1);
}

/* Returns the parcel's time, or 0 if there is none. */
static uint64_t receive_before(struct scap_handover *handover, uint64_t before_ns)
{
	struct scap_parcel *parcel = scap_handover_receive(handover, 0, before_ns);
	uint64_t time_ns = parcel ? parcel->datagram.frame.time_ns : 0;

	if (parcel)
		scap_handover_discard(handover, parcel);
	return time_ns;
}

static void parcels_come_in_order_of_time(void **state)
{
	assert_true(send_at(*state, 1, 10) && send_at(*state, 1, 30) && send_at(*state, 2, 20));
	assert_int_equal(receive_before(*state, 30), 10);
	assert_int_equal(receive_before(*state, 30), 20);
	assert_int_equal(receive_before(*state, 30), 0);
	assert_int_equal(scap_handover_waiting(*state, 0), 2);
}

static void a_full_queue_refuses_all_but_a_shards_own(void **state)
{
	assert_true(send_at(*state, 1, 1) && send_at(*state, 1, 2) && send_at(*state, 1, 3));
	assert_false(send_at(*state, 2, 4));
	assert_int_equal(receive_before(*state, 2), 1);
	assert_true(send_at(*state, 2, 5));
	assert_true(send_at(*state, 0, 6));
}

static void only_a_ring_with_fragments_is_waited_for(void **state)
{
	scap_handover_reach(*state, 1, 10);
	scap_handover_reach(*state, 2, 20);
	assert_int_equal(scap_handover_horizon(*state, 0), SCAP_HANDOVER_END);
	doubtful[2]++;
	assert_int_equal(scap_handover_horizon(*state, 0), 20);
	scap_handover_reach(*state, 2, SCAP_HANDOVER_END);
	assert_int_equal(scap_handover_horizon(*state, 0), SCAP_HANDOVER_END);
}

static void it_is_not_over_while_a_parcel_waits(void **state)
{
	assert_true(send_at(*state, 1, 10));
	for (unsigned int i = 0; i < source.ring_count; i++)
		scap_handover_reach(*state, i, SCAP_HANDOVER_END);
	assert_false(scap_handover_is_over(*state));
	assert_int_equal(receive_before(*state, SCAP_HANDOVER_END), 10);
	assert_true(scap_handover_is_over(*state));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(parcels_come_in_order_of_time, create, destroy),
		cmocka_unit_test_setup_teardown(a_full_queue_refuses_all_but_a_shards_own, create,
						destroy),
		cmocka_unit_test_setup_teardown(only_a_ring_with_fragments_is_waited_for, create,
						destroy),
		cmocka_unit_test_setup_teardown(it_is_not_over_while_a_parcel_waits, create,
						destroy),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
