/* SPDX-License-Identifier: GPL-2.0-only */
#include "tests/unit/simulation.h"

#include <limits.h>
#include <pcap/dlt.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/unit/simulated_engine.h"
#include "tests/unit/unit.h"

static const struct scap_hash_secret secret = { { 3, 4 } };

static struct scap_spool *create_spool(struct sim *sim)
{
	struct scap_spool_request request = {
		sim->spool_dir, true, "sim", sim->options.spool_size, { 0 }
	};
	struct scap_spool_header header = { .block_size = SCAP_SPOOL_LEAST_BLOCK,
					    .datalink = DLT_EN10MB };
	struct scap_spool_place place;
	struct scap_error error;

	assert_non_null(mkdtemp(memcpy(sim->spool_dir, "/tmp/scap-sim-XXXXXX", 21)));
	if (!scap_spool_place_find(&request, &place, &error))
		fail_msg("%s", error.text);
	memcpy(sim->spool_path, place.path, sizeof(place.path));
	return scap_spool_create(&place, &header, NULL, &error);
}

static struct scap_triage *open_triage(struct sim *sim)
{
	static const char rule[] =
		"alert tcp any any -> any any (content:\"" SIM_ATTACK "\"; sid:1;)\n"
		"alert ip 198.18.251.1 any -> any any (sid:2;)\n"
		"alert dns any any -> any any (dns.query; pcre:\"/^[0-9]{20}/\"; sid:3;)\n";
	char *path = memcpy(sim->rule_path, "/tmp/scap-sim-XXXXXX", 21);
	struct scap_triage_config config = { .paths = &path, .path_count = 1, .named = true };
	int fd = mkstemp(path);
	struct scap_triage *triage;
	struct scap_error error;

	assert_int_equal(write(fd, rule, sizeof(rule) - 1), sizeof(rule) - 1);
	close(fd);
	triage = scap_triage_open(&config, &error);
	unlink(path);
	if (!triage)
		fail_msg("%s", error.text);
	return triage;
}

static void run_pager(struct sim *sim)
{
	while (sim->pager.shard && !sim->disk_stalls &&
	       (scap_pager_write(&sim->pager) || scap_pager_read(&sim->pager)))
		continue;
}

struct sim *sim_create(const char *options, size_t memory)
{
	struct sim *sim = aligned_alloc(_Alignof(struct sim), sizeof(*sim));
	struct scap_shard_config config = { .decoder = { SCAP_LINK_ETHERNET, SCAP_USUAL_DIALECT,
							 true },
					    .secret = secret,
					    .live = true };
	struct scap_error error;

	*sim = (struct sim){ .bypass_flow = -1,
			     .alert_flow = -1,
			     .segment_size = SIM_MSS,

			     .now_ms = 0xfffff000 };
	scap_options_init(&sim->options);
	assert_true(scap_options_parse(&sim->options, options, &error));
	config.options = &sim->options;
	assert_true(
		scap_priorities_compile(&sim->options.priorities, DLT_EN10MB, &sim->rules, &error));
	config.classifier = sim->classifier =
		scap_classifier_create(&sim->options.priorities, &secret, &sim->rules, &error);
	if (sim->options.spool_size && sim->options.spool_size != SCAP_UNLIMITED)
		config.spool = create_spool(sim);
	if (strncmp(options, "triage,", 7) == 0)
		config.triage = open_triage(sim);
	if (strstr(options, "kernel-filter=yes")) {
		sim->cut_table = calloc(1, sizeof(*sim->cut_table));
		config.cut_filter =
			scap_cut_filter_adopt(sim->cut_table, &secret, &config.decoder, &error);
	}
	if (sim->options.watchdog)
		config.marks = scap_marks_create((uint32_t)sim->options.watchdog_memory_ms, &secret,
						 &error);
	assert_true(scap_shard_init(&sim->shard, &config, memory, &error));
	scap_timer_init(&sim->shard.watchdog.timer, sim->options.watchdog_low_us * 1000,
			sim->options.watchdog_high_us * 1000, &secret);
	assert_true(!config.spool || scap_pager_init(&sim->pager, &sim->shard, &error));
	return sim;
}

struct scap_status sim_status(struct sim *sim)
{
	struct scap_status status;
	uint64_t sum, sent = sim->sent;

	scap_shard_status(&sim->shard, &status);
	/* The shard learns at its next tick what the kernel has dropped. */
	sent -= sim->kernel_dropped - status.counters.kernel_dropped;
	sum = status.counters.queued;
	for (enum scap_outcome outcome = 0; outcome < SCAP_OUTCOMES; outcome++)
		sum += scap_counters_total(&status.counters, outcome);
	assert_int_equal(status.counters.seen, sent);
	assert_int_equal(sum, sent);
	assert_int_equal(scap_counters_total(&status.counters, SCAP_DELIVERED), sim->served);
	return status;
}

uint64_t sim_count(struct sim *sim, enum scap_reason reason)
{
	return sim_status(sim).counters.by_reason[reason];
}

uint64_t sim_shed(struct sim *sim)
{
	struct scap_status status = sim_status(sim);

	return scap_counters_total(&status.counters, SCAP_SHED);
}

void sim_destroy(struct sim *sim)
{
	scap_shard_finish(&sim->shard);
	for (uint32_t number = 1; number <= sim->shard.store.flows.ever_used; number++)
		assert_int_equal(scap_flow_table_at(&sim->shard.store.flows, number)->pins, 0);
	assert_int_equal(sim_status(sim).counters.queued, 0);
	assert_int_equal(sim_status(sim).counters.seen, sim->sent);
	assert_int_equal(sim_status(sim).backlog_bytes, 0);
	assert_int_equal(sim->shard.store.packets.arena.used, 0);
	assert_int_equal(sim->shard.store.parked.arena.used, 0);
	assert_int_equal(sim->shard.store.flows.count, 0);
	assert_int_equal(sim->shard.store.cold_bytes + sim->shard.store.reserve.arena.used +
				 sim->shard.store.idle_count,
			 0);
	for (enum scap_wait wait = 0; wait < SCAP_WAITS; wait++)
		assert_null(scap_epochs_oldest(&sim->shard.store.epochs, wait));
	assert_int_equal(sim->shard.paging.packets + sim->shard.watchdog.deferral.packets +
				 sim->shard.watchdog.deferral.flow_count,
			 0);
	if (sim->pager.shard) {
		scap_pager_destroy(&sim->pager);
		scap_spool_close(sim->shard.paging.spool);
		unlink(sim->spool_path);
		assert_int_equal(rmdir(sim->spool_dir), 0);
	}
	scap_cut_filter_close(sim->shard.offload.filter);
	free(sim->cut_table);
	free(sim->wire_hashes);
	scap_marks_destroy(sim->shard.watchdog.marks);
	scap_shard_destroy(&sim->shard);
	scap_triage_close(sim->shard.scan.triage);
	scap_classifier_destroy(sim->classifier);
	scap_expression_free_rules(&sim->rules);
	scap_options_free(&sim->options);
	free(sim);
}

static uint64_t now_ns(const struct sim *sim)
{
	return (uint32_t)(sim->now_ms + 0x2000) * SCAP_NS_PER_MS + 3600 * SCAP_NS_PER_S;
}

void sim_frame(struct sim *sim, const struct frame *frame)
{
	const struct scap_feed_packet view = {
		{ frame->bytes, now_ns(sim), frame->len, frame->len, 0 }, ++sim->sent
	};
	const struct scap_packet packet = decode(frame);

	sim_note_wire(sim, &view);
	if (sim->cut_table && scap_cut_table_drops(sim->cut_table, &packet)) {
		sim->kernel_dropped++;
		return;
	}
	scap_shard_admit(&sim->shard, &view, 1, sim->now_ms);
	run_pager(sim);
}

static void put_in_wrapping(struct frame *frame, enum sim_wrapping wrapping, int index,
			    int direction)
{
	if (wrapping == SIM_OWN_VLAN) {
		WRAP(frame, 0, 0, 0, 0);
		memmove(frame->bytes, frame->bytes + 4, 12);
		scap_put32(frame->bytes + 12, 0x81000001U + (uint32_t)direction);
	} else if (wrapping == SIM_UNKNOWN_LINK) {
		wrap_ethernet(frame, UNKNOWN_ETHERTYPE);
	} else if (wrapping == SIM_KNOWN_TUNNEL) {
		WRAP(frame, 0, 0, 0x65, 0x58);
		wrap_ipv4(frame, 47, direction);
		wrap_ethernet(frame, 0x0800);
	} else if (wrapping == SIM_UNKNOWN_TUNNEL) {
		WRAP(frame, 0, 0, UNKNOWN_TUNNEL_PORT >> 8, UNKNOWN_TUNNEL_PORT & 0xff, 0, 0, 0, 0);
		scap_put16(frame->bytes, (uint16_t)(SIM_FIRST_PORT + 2 * index + direction));
		scap_put16(frame->bytes + 4, (uint16_t)frame->len);
		wrap_ipv4(frame, SCAP_PROTO_UDP, direction);
		wrap_ethernet(frame, 0x0800);
	}
}

static void send_bytes(struct sim *sim, int index, int direction, uint8_t flags,
		       const uint8_t *payload, uint32_t len)
{
	struct sim_flow *flow = &sim->flows[index];
	int other = !direction;
	struct frame frame = craft_ethernet((struct craft){
		.ipv6 = index % 3 == 2 && !flow->host,
		.udp = flow->udp,
		.client_host = flow->host,
		.from_server = direction,
		.client_port = (uint16_t)(SIM_FIRST_PORT + index),
		.server_port = flow->server_port,
		.seq = flow->isn[direction] + !(flags & SCAP_TCP_SYN) + flow->sent[direction] +
		       flow->fin_sent[direction],
		.ack = flow->isn[other] + 1 + flow->sent[other] + flow->fin_sent[other],
		.flags = flags,
		.window_short_by = flow->window_short_by,
		.len = len,
		.payload = payload,
	});

	put_in_wrapping(&frame, flow->wrapping[direction], index, direction);
	flow->sent[direction] += len;
	flow->fin_sent[direction] |= flags & SCAP_TCP_FIN;
	sim_frame(sim, &frame);
}

static void segment(struct sim *sim, int index, int direction, uint8_t flags, uint32_t len)
{
	send_bytes(sim, index, direction, flags, NULL, len);
}

void sim_write(struct sim *sim, int flow, int direction, const uint8_t *bytes, uint32_t len)
{
	sim->flows[flow].has_text = true;
	send_bytes(sim, flow, direction, SCAP_TCP_ACK, bytes, len);
	segment(sim, flow, !direction, SCAP_TCP_ACK, 0);
}

void sim_say(struct sim *sim, int flow, int direction, const char *first, const char *last)
{
	uint8_t payload[SIM_MSS];

	memset(payload, '.', sizeof(payload));
	for (size_t i = 0; first[i]; i++)
		payload[i] = (uint8_t)first[i];
	for (size_t i = 0; last[i]; i++)
		payload[sim->segment_size - strlen(last) + i] = (uint8_t)last[i];
	sim_write(sim, flow, direction, payload, sim->segment_size);
}

void sim_attack(struct sim *sim, int flow, int direction, size_t divided_at)
{
	char first[] = SIM_ATTACK;

	first[divided_at] = '\0';
	sim_say(sim, flow, direction, "", first);
	sim_say(sim, flow, direction, &SIM_ATTACK[divided_at], "");
}

void sim_stray(struct sim *sim, struct sim_stray stray)
{
	struct sim_flow *flow = &sim->flows[stray.flow];
	int own = stray.direction, other = !own;
	struct frame frame = craft_ethernet((struct craft){
		.from_server = own,
		.client_port = (uint16_t)(SIM_FIRST_PORT + stray.flow),
		.seq = flow->isn[own] + 1 + flow->sent[own] + (uint32_t)stray.ahead,
		.ack = flow->isn[other] + 1 + flow->sent[other],
		.flags = SCAP_TCP_ACK | stray.flags,
		.len = (uint32_t)strlen(stray.text),
		.payload = (const uint8_t *)stray.text,
	});

	flow->has_text = flow->has_strays = true;
	frame.bytes[decode(&frame).transport_at + 16] ^= stray.corrupt;
	sim_frame(sim, &frame);
}

void sim_open(struct sim *sim, int index)
{
	struct sim_flow *flow = &sim->flows[index];

	for (int direction = 0; direction < 2; direction++) {
		flow->isn[direction] += 0xffff8000U - 0x10000000U * (uint32_t)direction;
		flow->sent[direction] = 0;
		flow->fin_sent[direction] = false;
	}
	segment(sim, index, TO_SERVER, SCAP_TCP_SYN, 0);
	segment(sim, index, TO_CLIENT, SCAP_TCP_SYN | SCAP_TCP_ACK, 0);
	segment(sim, index, TO_SERVER, SCAP_TCP_ACK, 0);
}

void sim_send(struct sim *sim, int flow, int direction, uint32_t bytes)
{
	for (int count = 1; bytes; count++) {
		uint32_t len = SCAP_MIN(bytes, sim->segment_size);

		segment(sim, flow, direction,
			SCAP_TCP_ACK | (sim->flows[flow].pushes ? SCAP_TCP_PSH : 0), len);
		bytes -= len;
		if (count % (sim->flows[flow].segments_per_ack ?: 2) == 0 && !sim->flows[flow].udp)
			segment(sim, flow, !direction, SCAP_TCP_ACK, 0);
	}
}

void sim_fetch(struct sim *sim, int flow, uint32_t bytes)
{
	sim_open(sim, flow);
	sim_send(sim, flow, TO_SERVER, 200);
	sim_send(sim, flow, TO_CLIENT, bytes);
}

void sim_ack(struct sim *sim, int flow, int direction)
{
	segment(sim, flow, direction, SCAP_TCP_ACK, 0);
}

void sim_reset(struct sim *sim, int flow)
{
	segment(sim, flow, TO_SERVER, SCAP_TCP_RST | SCAP_TCP_ACK, 0);
}

void sim_close(struct sim *sim, int flow)
{
	segment(sim, flow, TO_SERVER, SCAP_TCP_FIN | SCAP_TCP_ACK, 0);
	segment(sim, flow, TO_CLIENT, SCAP_TCP_FIN | SCAP_TCP_ACK, 0);
	segment(sim, flow, TO_SERVER, SCAP_TCP_ACK, 0);
}

void sim_random_step(struct sim *sim, uint64_t *seed, uint32_t flows)
{
	int flow = (int)random_below(seed, flows);

	sim_send(sim, flow, random_below(seed, 4) != 0, 1 + random_below(seed, 20000));
	if (!random_below(seed, 12)) {
		sim_close(sim, flow);
		sim_open(sim, flow);
	}
}

void sim_wait(struct sim *sim, uint32_t ms)
{
	sim->now_ms += ms;
	sim->watermark = scap_shard_tick(&sim->shard, now_ns(sim), sim->now_ms);
}

void sim_release(struct sim *sim, struct scap_feed_packet *view, bool inspected)
{
	struct scap_held_packet *packet = (struct scap_held_packet *)view;
	struct scap_fifo packets = { 0 };

	packet->timed = true;
	packet->verdict = inspected ? SCAP_VERDICT_INSPECTED : SCAP_VERDICT_UNREAD;
	scap_fifo_append(&packets, packet);
	scap_serve_release(&sim->shard, &packets);
}

int sim_serve(struct sim *sim, int at_most)
{
	struct scap_feed_packet *packet;
	int count = 0;

	for (run_pager(sim); count < at_most && scap_serve_take(&sim->shard, &packet, 1, 0) == 1;
	     count++) {
		uint32_t cost_ns = sim_inspect(sim, packet);

		((struct scap_held_packet *)packet)->cost_ns = cost_ns;
		sim->engine_ns += cost_ns;
		sim_release(sim, packet, true);
		sim->served++;
		run_pager(sim);
	}
	return count;
}

void sim_read(struct sim *sim, int at_least)
{
	const struct scap_feed_packet *packet;

	while ((at_least > 0 || scap_shard_has_batch(&sim->shard)) &&
	       scap_shard_receive(&sim->shard, &packet, 1, 0) == 1) {
		unsigned int wire_packets = scap_shard_wire_packets(&sim->shard, packet);

		scap_shard_cancel_work(&sim->shard);
		sim_inspect(sim, packet);
		scap_shard_finalize(&sim->shard, packet, SCAP_VERDICT_INSPECTED);
		run_pager(sim);
		sim->served += wire_packets;
		at_least -= (int)wire_packets;
	}
	scap_shard_flush(&sim->shard);
}

void sim_drain(struct sim *sim)
{
	sim_serve(sim, INT_MAX);
}

void sim_calm_down(struct sim *sim)
{
	for (int tick = 0; tick < 12; tick++) {
		sim_drain(sim);
		sim_wait(sim, 250);
	}
	sim_drain(sim);
}

void sim_serve_heads(struct sim *sim)
{
	while (sim->shard.queue.level[SCAP_DEFAULT_LEVEL].heads.first ||
	       sim->shard.gathering.count || sim->shard.queue.arrivals.first)
		sim_serve(sim, 1);
}

void sim_overload(struct sim *sim)
{
	for (int flow = SIM_BULK; sim_status(sim).cutoff > (int64_t)sim->options.head; flow++) {
		sim_open(sim, flow);
		sim_send(sim, flow, TO_CLIENT, 4 << 20);
		for (int i = 0; i < 40; i++)
			sim_serve(sim,
				  sim->shard.queue.level[SCAP_DEFAULT_LEVEL].heads.first != NULL);
	}
}

int sim_crowd_out(struct sim *sim, int flow)
{
	struct scap_error error;

	assert_true(scap_endpoints_add(&sim->options.never_cut, "9", "never-cut", &error));
	for (uint64_t before = sim_shed(sim); sim_shed(sim) < before + 200; flow++) {
		assert_true(flow < SIM_FLOWS);
		sim->flows[flow].server_port = 9;
		sim_fetch(sim, flow, 14000);
	}
	return flow;
}
