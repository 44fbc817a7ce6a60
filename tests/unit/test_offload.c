/* SPDX-License-Identifier: GPL-2.0-only */
/* The kernel cuts a flow by more than sequence numbers can tell, while nobody reads the ring. */
#include <stdlib.h>

#include "tests/unit/simulated_engine.h"
#include "tests/unit/simulation.h"
#include "tests/unit/unit.h"

#define MIB ((int64_t)1 << 20)
#define GIB (1024 * MIB)

/* The filter is told that each segment has this length, so that few make a gigabyte. */
#define STRIDE 60000

#define RING_FRAMES 64

/* One side of flow 0 sends, and the other is silent. */
struct download {
	struct sim *sim;
	struct scap_feed_flow *flow;
	int side;
	int64_t sent;
	struct frame ring[RING_FRAMES];
	int64_t ends[RING_FRAMES];
	int waiting;
	uint64_t dropped;
};

static struct download *cut_in_the_kernel(void)
{
	struct download *download = calloc(1, sizeof(*download));
	struct sim *sim = sim_create("kernel-filter=yes,cutoff=16K", 8 * MIB);

	assert_non_null(download);
	sim->flows[0].is_unfollowed = true;
	sim_fetch(sim, 0, 100 * SIM_MSS);
	sim_calm_down(sim);
	download->sim = sim;
	download->flow = LIST_FIRST(&sim->shard.offload.flows);
	assert_non_null(download->flow);
	download->side = !download->flow->core.client;
	download->sent = sim->flows[0].sent[TO_CLIENT];
	return download;
}

static struct frame next_segment(const struct download *download)
{
	const struct sim_flow *flow = &download->sim->flows[0];

	return craft_ethernet((struct craft){
		.from_server = true,
		.client_port = SIM_FIRST_PORT,
		.seq = flow->isn[TO_CLIENT] + 1 + (uint32_t)download->sent,
		.ack = flow->isn[TO_SERVER] + 1 + flow->sent[TO_SERVER],
		.flags = SCAP_TCP_ACK,
		.len = SIM_MSS,
	});
}

static void send_unread(struct download *download, int64_t bytes)
{
	struct frame first = next_segment(download);
	struct scap_packet packet = decode(&first);

	packet.end_at = packet.payload_at + STRIDE;
	for (; bytes > 0; bytes -= STRIDE) {
		if (scap_cut_table_drops(download->sim->cut_table, &packet)) {
			download->dropped++;
		} else {
			assert_true(download->waiting < RING_FRAMES);
			download->ends[download->waiting] = download->sent + SIM_MSS;
			download->ring[download->waiting++] = next_segment(download);
		}
		packet.seq += STRIDE;
		download->sent += STRIDE;
	}
}

/* Each of these segments is one that the engine needs, in order not to lose count. */
static void read_ring(struct download *download)
{
	struct sim *sim = download->sim;
	struct scap_cut_table *table = sim->cut_table;

	assert_true(download->waiting > 1);
	sim->cut_table = NULL;
	for (int i = 0; i < download->waiting; i++) {
		sim_frame(sim, &download->ring[i]);
		sim_drain(sim);
		/* The first may follow too closely on the last to be needed. */
		if (i)
			assert_int_equal(download->flow->cold->admitted.end[download->side],
					 download->ends[i]);
	}
	sim->cut_table = table;
	download->waiting = 0;
	assert_int_equal(download->flow->core.half[download->side].next, download->sent);
}

static void finish(struct download *download)
{
	download->sim->sent += download->dropped;
	download->sim->kernel_dropped += download->dropped;
	sim_destroy(download->sim);
	free(download);
}

TEST(what_has_waited_keeps_its_offset_whatever_the_kernel_has_dropped_since)
{
	for (int64_t bytes = GIB + 5 * MIB; bytes < 10 * GIB; bytes += GIB / 2) {
		for (int ticks_first = 0; ticks_first < 2; ticks_first++) {
			struct download *download = cut_in_the_kernel();

			send_unread(download, bytes);
			if (ticks_first)
				sim_wait(download->sim, 3000);
			read_ring(download);
			finish(download);
		}
	}
}

TEST(so_does_what_follows_an_overflow_of_the_ring)
{
	struct download *download = cut_in_the_kernel();

	send_unread(download, 5 * GIB);
	download->waiting = 0;
	sim_calm_down(download->sim);
	send_unread(download, 2 * GIB);
	read_ring(download);
	finish(download);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			what_has_waited_keeps_its_offset_whatever_the_kernel_has_dropped_since),
		cmocka_unit_test(so_does_what_follows_an_overflow_of_the_ring),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
