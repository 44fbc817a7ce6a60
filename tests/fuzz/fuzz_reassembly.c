/* SPDX-License-Identifier: GPL-2.0-only */
/* Frames through the stream engine, which the kernel module runs too. */
#include <string.h>

#include "core/streams.h"
#include "lib/base/system.h"
#include "tests/fuzz/script.h"

#define CHUNK_MEMORY ((size_t)512 * 1024)
#define MOST_EVENTS 8192

static struct scap_streams engine;
static uint8_t chunk_memory[CHUNK_MEMORY];
static struct scap_event held[MOST_EVENTS];
static size_t emitted, released;
static uint8_t policy;

static void touch_block(const struct scap_block *block)
{
	REQUIRE(block->len <= block->size &&
		(!block->size || block->at + block->size <= CHUNK_MEMORY));
	if (block->size)
		fuzz_touch(chunk_memory + block->at, block->len);
}

static void release_one(const struct scap_request *requests)
{
	const struct scap_event *event = &held[released++ % MOST_EVENTS];

	scap_streams_release(&engine, event, requests);
}

static bool release_plainly(struct scap_streams *unused)
{
	static const struct scap_request none[2];

	(void)unused;
	if (released == emitted)
		return false;
	release_one(none);
	return true;
}

static bool emit(struct scap_streams *unused, const struct scap_event *event)
{
	if (emitted - released == MOST_EVENTS)
		release_plainly(unused);
	touch_block(&event->chunk);
	touch_block(&event->packets);
	REQUIRE(event->repeated <= event->chunk.len);
	held[emitted++ % MOST_EVENTS] = *event;
	return true;
}

static bool always(struct scap_streams *unused)
{
	(void)unused;
	return true;
}

static void expect(const struct scap_streams *unused, uint32_t connection)
{
	(void)unused, (void)connection;
}

static bool wait_for_settings(struct scap_streams *unused, const struct scap_connection *connection)
{
	while ((connection->stream[0].unsettled || connection->stream[1].unsettled) &&
	       release_plainly(unused))
		continue;
	return true;
}

static bool accepts(struct scap_streams *unused, const struct scap_frame *frame)
{
	(void)unused;
	fuzz_touch(frame->data, frame->captured_len);
	return true;
}

static void configure(struct scap_streams *unused, struct scap_connection *connection,
		      const struct scap_datagram *first)
{
	struct scap_stream *stream = &connection->stream[first->packet.side];

	(void)unused;
	stream->cutoff = -1;
	stream->policy = policy;
	stream->strict = engine.config.strict;
}

static uint8_t fragment_policy(struct scap_streams *unused, const struct scap_packet *packet)
{
	(void)unused, (void)packet;
	return policy;
}

static void ignore_connection(struct scap_streams *unused, struct scap_connection *connection)
{
	(void)unused, (void)connection;
}

static uint32_t no_pressure(const struct scap_streams *unused, uint8_t worker)
{
	(void)unused, (void)worker;
	return 0;
}

static const struct scap_streams_host host = {
	.emit = emit,
	.has_room = always,
	.pressure = no_pressure,
	.expect = expect,
	.wait_for_memory = release_plainly,
	.wait_for_settings = wait_for_settings,
	.accepts = accepts,
	.configure = configure,
	.fragment_policy = fragment_policy,
	.offload = ignore_connection,
	.recall = ignore_connection,
};

static void receive(struct script *script, const struct scap_frame *frame)
{
	(void)script;
	scap_streams_receive(&engine, frame, 1);
}

static void advance(struct script *script)
{
	scap_streams_advance(&engine, script->now_ns);
}

/* With a request as a hostile process could write it into the module's mapping. */
static void release_some(struct script *script)
{
	uint8_t how = script_byte(script), setting = script_byte(script) % SCAP_SETTINGS;
	uint32_t value = (uint32_t)(int8_t)script_byte(script);
	struct scap_request requests[2] = { 0 };

	requests[how & 1].changed = 1U << setting;
	requests[how & 1].value[setting] = (int32_t)(value << script_byte(script) % 32);
	for (int left = how >> 1; left >= 0 && released < emitted; left--)
		release_one(requests);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct script script = { data, data + size, .frame = receive, .time_passed = advance,
				 .act = release_some };
	uint8_t how = script_byte(&script), shape = script_byte(&script);
	const struct scap_streams_config config = {
		.decoder = { SCAP_LINK_ETHERNET, SCAP_USUAL_DIALECT, false },
		.secret = { { 3, 4 } },
		.parameters = { .chunk_size = 256U << (shape & 7),
				.overlap = shape & 8 ? 100 : 0,
				.flush_ms = shape & 16 ? 50 : 0,
				.idle_seconds = 60 },
		.chunk_memory = CHUNK_MEMORY,
		.waiting_memory = CHUNK_MEMORY / 2,
		.max_connections = how & 32 ? 4 : 64,
		.max_events = MOST_EVENTS,
		.base_threshold = 600,
		.overload_cutoff = how & 64 ? 4096 : INT64_MAX,
		.priorities = &(uint32_t){ 1 },
		.lossless = how & 1,
		.verify_checksums = how & 2,
		.strict = how & 4,
		.wants_creation = how & 8,
		.wants_data = true,
		.wants_packets = how & 16,
	};
	size_t memory_size = scap_streams_size(&config);
	void *memory = scap_memory_reserve(memory_size);
	const struct scap_streams_totals *totals = &engine.totals;

	policy = (shape >> 5) % SCAP_OVERLAP_POLICIES;
	memset(&engine, 0, sizeof(engine));
	scap_streams_init(&engine, &config, &host, memory, chunk_memory);
	script_run(&script);
	REQUIRE(scap_streams_finish(&engine));
	while (release_plainly(&engine))
		continue;
	REQUIRE(totals->packets_captured + totals->packets_discarded + totals->packets_dropped +
			totals->packets_ignored + engine.defrag.abandoned + engine.defrag.held ==
		script.frames);
	REQUIRE(!engine.chunks.used && !engine.waiting.arena.used && !engine.connections.count);
	scap_memory_release(memory, memory_size);
	return 0;
}
