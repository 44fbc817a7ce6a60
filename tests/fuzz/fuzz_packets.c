/* SPDX-License-Identifier: GPL-2.0-only */
/* Frames through the decoder and a whole shard: tracking, cutting, triage, parking and merging. */
#include <string.h>

#include "lib/feed/shard/shard.h"

#include "tests/fuzz/script.h"

#define MEMORY ((size_t)512 * 1024)

static const struct scap_hash_secret secret = { { 3, 4 } };
static struct scap_shard shard;
static uint64_t served;

static struct scap_triage *shared_triage(void)
{
	static const char rule[] =
		"alert ip any any -> any any (content:\"" SCRIPT_MARKER "\"; sid:1;)\n";
	static struct scap_triage *triage;
	struct scap_error error;

	if (!triage) {
		char *path = fuzz_file(rule, strlen(rule));

		triage = scap_triage_open(&(struct scap_triage_config){ .paths = &path,
									.path_count = 1,
									.named = true },
					  &error);
	}
	REQUIRE(triage);
	return triage;
}

static uint32_t now_ms(const struct script *script)
{
	return (uint32_t)(script->now_ns / SCAP_NS_PER_MS);
}

static void admit(struct script *script, const struct scap_frame *frame)
{
	const struct scap_feed_packet view = { *frame, script->frames };
	struct scap_packet packet;

	scap_decode(&shard.store.decoder, frame->data, frame->captured_len, frame->wire_len,
		    &packet);
	if (packet.flags & SCAP_PACKET_FLOW)
		REQUIRE(packet.ip_at < packet.transport_at &&
			packet.transport_at <= packet.payload_at &&
			packet.payload_at <= packet.end_at);
	scap_shard_admit(&shard, &view, 1, now_ms(script));
}

static void tick(struct script *script)
{
	scap_shard_tick(&shard, script->now_ns, now_ms(script));
}

static void serve(struct script *script)
{
	uint8_t how = script_byte(script);
	const struct scap_feed_packet *packet;
	int left = (how & 63) * 4 + 1;

	for (; left && scap_shard_receive(&shard, &packet, 1, 0) == 1; left--) {
		fuzz_touch(packet->frame.data, packet->frame.captured_len);
		served += scap_shard_wire_packets(&shard, packet);
		if (left == 1 && how & 64)
			scap_shard_promote(&shard, packet);
		if (left == 1 && how & 128)
			scap_shard_bypass(&shard, packet, NULL);
		scap_shard_finalize(&shard, packet, SCAP_VERDICT_INSPECTED);
	}
}

static void require_all_accounted_for(uint64_t sent)
{
	uint64_t sum = 0;

	for (enum scap_outcome outcome = 0; outcome < SCAP_OUTCOMES; outcome++)
		sum += scap_counters_total(&shard.store.counters, outcome);
	REQUIRE(shard.store.counters.seen == sent && sum == sent && !shard.store.counters.queued);
	REQUIRE(scap_counters_total(&shard.store.counters, SCAP_DELIVERED) == served);
	REQUIRE(!shard.store.packets.arena.used && !shard.store.flows.count);
	REQUIRE(!shard.store.parked.arena.used);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const settings[] = {
		"",
		"deliver=streams,batch-size=50",
		"cutoff=3K",
		"head=1K",
		"head=1K,max-delay=1s",
		"head=2K,deliver=grouped",
		"never-cut=80",
		"engine-timeout=2s,head=1K",
	};
	struct script script = { data, data + size, .frame = admit, .time_passed = tick,
				 .act = serve };
	uint8_t how = script_byte(&script), wire = script_byte(&script), link = wire % 16;
	struct scap_options options;
	struct scap_shard_config config = {
		.options = &options,
		.decoder = { link < SCAP_LINKS ? link : SCAP_LINK_ETHERNET, SCAP_USUAL_DIALECT,
			     true },
		.secret = secret,
		.live = true,
		.triage = how & 8 ? shared_triage() : NULL,
	};
	struct scap_error error;

	scap_options_init(&options);
	REQUIRE(scap_options_parse(&options, "max-flows=16,cutoff-jitter=0", &error) &&
		scap_options_parse(&options, settings[how & 7], &error));
	config.decoder.dialect.omits = (uint8_t)(1U << (wire >> 5)) >> 1;
	config.decoder.dialect.quirks = wire & 0x10 ? UINT8_MAX : 0;
	options.host.verbatim = how & 16;
	options.host.flushes_by_twos = how & 32;
	REQUIRE(scap_shard_init(&shard, &config, how & 64 ? MEMORY : 2 * MEMORY, &error));
	served = 0;
	script_run(&script);
	scap_shard_flush(&shard);
	scap_shard_finish(&shard);
	require_all_accounted_for(script.frames);
	scap_shard_destroy(&shard);
	scap_options_free(&options);
	return 0;
}
