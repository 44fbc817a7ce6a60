/* SPDX-License-Identifier: GPL-2.0-only */
/* The order of value: what each flow keeps as the heads grow too much for the engine. */
#include <string.h>

#include "tests/unit/simulation.h"
#include "tests/unit/unit.h"

#define KIB 1024U
#define MIB (1024 * KIB)

#define REQUEST 200
#define REPLY (10 * SIM_MSS)
#define PACKETS 22 /* of such a flow */
#define FLOWS 4000

/* By then the memory has filled, and the rest of the flows are left waiting at the end. */
#define SETTLED_FROM 1400
#define SETTLED_TO 3500

struct outcome {
	int flows, whole, with_message, with_packet;
};

static void fetch_and_close(struct sim *sim, int flow)
{
	if (!sim->flows[flow].host)
		sim->flows[flow].host = 1 + (uint32_t)flow % 200;
	sim_fetch(sim, flow, REPLY);
	sim_close(sim, flow);
}

/* The engine has time for so many tenths of a packet for each flow. */
static void serve_tenths(struct sim *sim, int flow, int tenths)
{
	sim_serve(sim, (flow + 1) * tenths / 10 - flow * tenths / 10);
	if (flow % 20 == 0)
		sim_wait(sim, 10);
}

static void run_flows(struct sim *sim, int tenths)
{
	for (int flow = 0; flow < FLOWS; flow++) {
		fetch_and_close(sim, flow);
		serve_tenths(sim, flow, tenths);
	}
	sim_drain(sim);
}

static struct outcome outcome_of(const struct sim *sim, int first, int stride)
{
	struct outcome sum = { 0 };

	for (int index = SETTLED_FROM + first; index < SETTLED_TO; index += stride) {
		const struct sim_flow *flow = &sim->flows[index];

		sum.flows++;
		sum.whole += flow->got[TO_CLIENT] == REPLY;
		sum.with_message += flow->got_acked[TO_SERVER] == REQUEST &&
				    flow->got_acked[TO_CLIENT] >= SIM_MSS && flow->fins == 2;
		sum.with_packet += flow->syns > 0;
		assert_int_equal(flow->unusable, 0);
		/* The engine can tell that a reply is not whole. */
		if (flow->got[TO_CLIENT] && flow->got[TO_CLIENT] < REPLY)
			assert_true(flow->gaps[TO_CLIENT] > 0);
	}
	return sum;
}

static struct outcome outcome_at(const char *options, int tenths)
{
	struct sim *sim = sim_create(options, 4 * MIB);
	struct outcome outcome;

	run_flows(sim, tenths);
	outcome = outcome_of(sim, 0, 1);
	assert_int_equal(sim_count(sim, SCAP_REASON_MEMORY), 0);
	sim_destroy(sim);
	return outcome;
}

TEST(heads_shorten_to_the_first_message_and_the_first_packet_before_a_flow_goes)
{
	static const char *const options[] = { "triage,", "", "triage,spool-size=2M" };

	for (size_t i = 0; i < SCAP_COUNT_OF(options); i++) {
		struct outcome mild = outcome_at(options[i], PACKETS * 8);
		struct outcome hard = outcome_at(options[i], PACKETS * 6);
		struct outcome worst = outcome_at(options[i], PACKETS);

		assert_int_equal(mild.with_message, mild.flows);
		assert_in_range(mild.whole, mild.flows / 4, mild.flows - 1);
		assert_int_equal(hard.with_packet, hard.flows);
		assert_in_range(hard.with_message, hard.flows / 2, hard.flows - 1);
		/* A tenth of the packets still reach a quarter of the flows, and some whole. */
		assert_in_range(worst.with_packet, worst.flows / 4, worst.flows - 1);
		assert_in_range(worst.with_message, worst.flows / 10, worst.with_packet - 1);
		assert_in_range(worst.whole, worst.flows / 50, worst.with_message - 1);
	}
}

TEST(the_engine_is_never_idle_while_anything_is_shed)
{
	for (int tenths = PACKETS; tenths < PACKETS * 10; tenths += 2 * PACKETS) {
		struct sim *sim = sim_create("triage,", 4 * MIB);

		for (int flow = 0; flow < FLOWS; flow++) {
			fetch_and_close(sim, flow);
			serve_tenths(sim, flow, tenths);
		}
		assert_int_equal(sim->served, FLOWS * tenths / 10);
		assert_true(sim_status(sim).backlog_bytes > MIB);
		assert_int_equal(sim_status(sim).step, SCAP_STEP_SHED);
		assert_true(sim_status(sim).depth < SCAP_DEPTH_ALL);
		sim_calm_down(sim);
		assert_int_equal(sim_status(sim).depth, SCAP_DEPTH_ALL);
		sim_destroy(sim);
	}
}

TEST(nothing_is_shed_while_three_quarters_of_the_memory_hold_the_backlog)
{
	static const uint32_t sizes[] = { 100, REPLY, 300 * KIB, 2800 * KIB };

	for (size_t i = 0; i < SCAP_COUNT_OF(sizes); i++) {
		struct sim *sim = sim_create("triage,", 16 * MIB);

		for (int flow = 0;
		     flow < FLOWS && sim_status(sim).backlog_bytes + sizes[i] * 5 / 4 <
					     scap_store_capacity(&sim->shard.store) * 3 / 4;
		     flow++)
			sim_fetch(sim, flow, sizes[i]);
		sim_drain(sim);
		assert_int_equal(sim->served, sim->sent);
		sim_destroy(sim);
	}
}

TEST(heads_shorten_before_they_are_too_old)
{
	struct sim *sim = sim_create("triage,max-delay=4s", 256 * MIB);
	struct outcome outcome;

	for (int flow = 0; flow < FLOWS; flow++) {
		fetch_and_close(sim, flow);
		sim_serve(sim, PACKETS * 3 / 4);
		sim_wait(sim, 5);
	}
	sim_drain(sim);
	outcome = outcome_of(sim, 0, 1);
	assert_int_equal(sim_count(sim, SCAP_REASON_EXPIRED), 0);
	assert_int_equal(outcome.with_message, outcome.flows);
	assert_true(outcome.whole < outcome.flows);
	sim_destroy(sim);
}

TEST(a_flow_whose_address_a_rule_names_stays_whole)
{
	struct sim *sim = sim_create("triage,", 4 * MIB);
	struct outcome listed;

	for (int flow = 0; flow < FLOWS; flow += 100)
		sim->flows[flow].host = SIM_LISTED_HOST;
	run_flows(sim, PACKETS);
	listed = outcome_of(sim, 0, 100);
	assert_int_equal(listed.whole, listed.flows);
	sim_destroy(sim);
}

TEST(a_header_in_several_segments_is_one_message)
{
	struct sim *sim = sim_create("triage,head=8K", 4 * MIB);
	int shortened = 0;

	for (int flow = 0; flow < FLOWS; flow++) {
		sim->flows[flow].host = 1 + (uint32_t)flow % 200;
		sim_open(sim, flow);
		sim_say(sim, flow, TO_SERVER, "POST / HTTP/1.1\r\nCookie: ", "");
		sim_say(sim, flow, TO_SERVER, "", "");
		sim_say(sim, flow, TO_SERVER, "", "\r\n\r\n");
		sim_send(sim, flow, TO_SERVER, 2 * SIM_MSS + 100);
		sim_close(sim, flow);
		serve_tenths(sim, flow, 80);
	}
	sim_drain(sim);
	for (const struct sim_flow *flow = sim->flows; flow < sim->flows + FLOWS; flow++) {
		assert_true(!flow->got[TO_SERVER] || flow->got_acked[TO_SERVER] >= 3 * SIM_MSS);
		shortened += flow->got[TO_SERVER] == 3 * SIM_MSS + 100;
	}
	assert_true(shortened > FLOWS / 10);
	sim_destroy(sim);
}

TEST(a_message_that_a_rule_needs_outlasts_the_others)
{
	static const uint8_t query[] = "\x12\x34\x01\0\0\1\0\0\0\0\0\0\1a\4test\0\0\1\0\1";
	struct sim *sim = sim_create("triage,", 1 * MIB);
	int answered[2] = { 0 };

	for (int index = 0; index < FLOWS; index++) {
		struct sim_flow *flow = &sim->flows[index];

		*flow = (struct sim_flow){ .udp = true,
					   .server_port = index % 2 ? 53 : 7,
					   .host = 1 + (uint32_t)index % 199 };
		sim_write(sim, index, TO_SERVER, query, sizeof(query) - 1);
		sim_send(sim, index, TO_CLIENT, SIM_MSS);
		serve_tenths(sim, index, 12);
	}
	sim_drain(sim);
	for (int index = SETTLED_FROM; index < SETTLED_TO; index++)
		answered[index % 2] += sim->flows[index].got_in_all > SIM_MSS;
	assert_true(answered[0] > 0 && answered[1] > answered[0] * 5 / 4);
	sim_destroy(sim);
}

enum flood {
	SYNS_OF_ONE,
	FORGED_SYNS,
	FORGED_DATAGRAMS,
	CONNECTIONS_OF_ONE,
	HITS_OF_ONE,
	HALVES_OF_ONE,
	FLOODS
};

static void send_flood(struct sim *sim, enum flood flood, uint32_t number)
{
	bool is_forged = flood == FORGED_SYNS || flood == FORGED_DATAGRAMS;
	struct craft craft = { .udp = flood == FORGED_DATAGRAMS,
			       .client_host = is_forged ? 1 + number % 250 : 255,
			       .client_port = (uint16_t)(20000 + number % 40000),
			       .server_port = (uint16_t)(1 + number / 40000),
			       .flags = SCAP_TCP_SYN };
	struct frame frame;

	if (flood == HITS_OF_ONE) {
		craft.len = (uint32_t)strlen(SIM_ATTACK);
		craft.payload = (const uint8_t *)SIM_ATTACK;
	}
	frame = craft_ethernet(craft);
	sim_frame(sim, &frame);
	if (flood == HALVES_OF_ONE) {
		craft.flags = SCAP_TCP_ACK;
		craft.seq = 1;
		frame = craft_ethernet(craft);
		sim_frame(sim, &frame);
	}
	if (flood != CONNECTIONS_OF_ONE)
		return;
	craft.from_server = true;
	craft.flags = SCAP_TCP_SYN | SCAP_TCP_ACK;
	craft.ack = 1;
	frame = craft_ethernet(craft);
	sim_frame(sim, &frame);
	craft.from_server = false;
	craft.flags = SCAP_TCP_ACK;
	craft.seq = 1;
	frame = craft_ethernet(craft);
	sim_frame(sim, &frame);
}

/* The others need a quarter of the engine, and the flood would take it four times over. */
TEST(under_a_flood_established_flows_and_other_clients_keep_their_share)
{
	for (enum flood flood = 0; flood < FLOODS; flood++) {
		struct sim *sim = sim_create("triage,", 8 * MIB);
		struct outcome others;
		uint32_t number = 0;

		sim->flows[0].host = 7;
		sim_fetch(sim, 0, 100);
		sim_drain(sim);
		for (int flow = 1; flow < SETTLED_TO + 100; flow++) {
			for (int i = 0; i < (flood == CONNECTIONS_OF_ONE ? 5 : 16) * PACKETS / 4;
			     i++)
				send_flood(sim, flood, number++);
			if (flow % 4 == 0)
				fetch_and_close(sim, flow);
			if (flow % 100 == 0)
				sim_send(sim, 0, TO_SERVER, 100);
			serve_tenths(sim, flow, 10 * PACKETS);
		}
		sim_drain(sim);
		others = outcome_of(sim, 0, 4);
		assert_int_equal(others.with_message, others.flows);
		assert_int_equal(sim->flows[0].got[TO_SERVER], sim->flows[0].sent[TO_SERVER]);
		assert_true(sim_status(sim).counters.flows_passed_over > number / 4);
		sim_destroy(sim);
	}
}

TEST(a_cut_flow_goes_on_as_soon_as_there_is_room_again)
{
	struct sim *sim = sim_create("kernel-filter=yes", 4 * MIB);
	uint32_t got;

	sim_fetch(sim, 0, 6 * MIB);
	while (sim_status(sim).backlog_bytes > MIB)
		sim_serve(sim, 1);
	sim_wait(sim, 150);
	sim_wait(sim, 150);
	assert_int_equal(sim_status(sim).step, SCAP_STEP_REORDER);
	sim_send(sim, 0, TO_CLIENT, MIB);
	got = sim->flows[0].got[TO_CLIENT];
	sim_drain(sim);
	assert_true(sim->flows[0].got[TO_CLIENT] - got > MIB + MIB / 2);
	sim_destroy(sim);
}

TEST(ciphertext_goes_before_any_clear_tail)
{
	struct sim *sim = sim_create("triage,", 4 * MIB);
	uint8_t record[SIM_MSS] = { 23, 3, 3, (SIM_MSS - 5) >> 8, (SIM_MSS - 5) & 0xff };
	uint64_t seed = 1;

	sim_fetch(sim, 2, 600 * KIB);
	sim_fetch(sim, 0, 0);
	sim_fetch(sim, 1, 0);
	while (sim_shed(sim) < 100) {
		for (size_t at = 5; at < sizeof(record); at++)
			record[at] = (uint8_t)random_below(&seed, 256);
		sim_write(sim, 0, TO_CLIENT, record, sizeof(record));
		sim_say(sim, 1, TO_CLIENT, "", "");
	}
	sim_drain(sim);
	assert_true(sim->flows[0].got[TO_CLIENT] < sim->flows[0].sent[TO_CLIENT]);
	assert_int_equal(sim->flows[1].got[TO_CLIENT], sim->flows[1].sent[TO_CLIENT]);
	sim_destroy(sim);
}

/* Returns whether scanning has given way after a second with these percentages of a core. */
static bool gives_way(struct scap_scan_time *time, uint32_t *ms, uint64_t engine, uint64_t intake,
		      enum scap_depth depth)
{
	for (uint32_t end = *ms + 1000; *ms < end; ++*ms) {
		scap_scan_time_note_engine(time, engine * SCAP_NS_PER_MS / 100);
		scap_scan_time_note_depth(time, depth, *ms);
		if (*ms % 50 == 0)
			scap_scan_time_note_intake(time, intake * SCAP_NS_PER_MS / 2, *ms);
	}
	return scap_scan_time_is_short(time, *ms);
}

TEST(scanning_gives_way_only_to_an_engine_that_lacks_time_for_first_messages)
{
	static const struct {
		uint64_t engine, intake;
		enum scap_depth depth;
		bool gives_way;
	} cases[] = {
		{ 50, 50, SCAP_DEPTH_FIRST_PACKET, true },
		{ 50, 50, SCAP_DEPTH_FIRST_MESSAGE, false },
		/* Each has a core of its own. */
		{ 95, 95, SCAP_DEPTH_FIRST_PACKET, false },
		/* Something else takes most of the core. */
		{ 10, 10, SCAP_DEPTH_FIRST_PACKET, true },
		{ 18, 2, SCAP_DEPTH_FIRST_PACKET, false },
		{ 65, 35, SCAP_DEPTH_FIRST_PACKET, false },
		{ 0, 50, SCAP_DEPTH_FIRST_PACKET, false },
	};

	for (size_t i = 0; i < SCAP_COUNT_OF(cases); i++) {
		struct scap_scan_time time = { 0 };
		uint32_t ms = 0;

		assert_int_equal(
			gives_way(&time, &ms, cases[i].engine, cases[i].intake, cases[i].depth),
			cases[i].gives_way);
	}
}

TEST(scanning_is_not_taken_up_again_for_the_time_that_leaving_it_out_has_saved)
{
	struct scap_scan_time time = { 0 };
	uint32_t ms = 0;

	assert_true(gives_way(&time, &ms, 50, 50, SCAP_DEPTH_FIRST_PACKET));
	assert_true(gives_way(&time, &ms, 70, 30, SCAP_DEPTH_FIRST_PACKET));
	assert_false(gives_way(&time, &ms, 85, 15, SCAP_DEPTH_FIRST_PACKET));
	assert_true(gives_way(&time, &ms, 50, 50, SCAP_DEPTH_FIRST_PACKET));
	gives_way(&time, &ms, 50, 50, SCAP_DEPTH_ALL);
	assert_false(gives_way(&time, &ms, 50, 50, SCAP_DEPTH_ALL));
}

TEST(more_pressure_never_gives_a_flow_more_and_a_claim_never_less)
{
	uint64_t seed = 1;

	for (int round = 0; round < 2000; round++) {
		const struct scap_claim none = { .chance = random_below(&seed, UINT32_MAX) };
		struct scap_claim claim = none;
		enum scap_depth last = SCAP_DEPTH_ALL;

		claim.hit = (enum scap_hit)random_below(&seed, 3);
		claim.message_is_needed = random_below(&seed, 2);
		claim.has_scanned_tail = random_below(&seed, 2);
		claim.has_datagrams = random_below(&seed, 2);
		assert_int_equal(scap_squeeze_depth(SCAP_SHORTEN_FROM, &none), SCAP_DEPTH_ALL);
		for (uint32_t pressure = 0; pressure <= 9000; pressure += 7) {
			enum scap_depth depth = scap_squeeze_depth(pressure, &claim);

			assert_in_range(depth, scap_squeeze_depth(pressure, &none), last);
			last = depth;
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			heads_shorten_to_the_first_message_and_the_first_packet_before_a_flow_goes),
		cmocka_unit_test(the_engine_is_never_idle_while_anything_is_shed),
		cmocka_unit_test(
			nothing_is_shed_while_three_quarters_of_the_memory_hold_the_backlog),
		cmocka_unit_test(heads_shorten_before_they_are_too_old),
		cmocka_unit_test(a_flow_whose_address_a_rule_names_stays_whole),
		cmocka_unit_test(a_header_in_several_segments_is_one_message),
		cmocka_unit_test(a_message_that_a_rule_needs_outlasts_the_others),
		cmocka_unit_test(
			under_a_flood_established_flows_and_other_clients_keep_their_share),
		cmocka_unit_test(a_cut_flow_goes_on_as_soon_as_there_is_room_again),
		cmocka_unit_test(ciphertext_goes_before_any_clear_tail),
		cmocka_unit_test(
			scanning_gives_way_only_to_an_engine_that_lacks_time_for_first_messages),
		cmocka_unit_test(
			scanning_is_not_taken_up_again_for_the_time_that_leaving_it_out_has_saved),
		cmocka_unit_test(more_pressure_never_gives_a_flow_more_and_a_claim_never_less),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
