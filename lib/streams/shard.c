/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/streams/shard.h"

#include "lib/base/system.h"
#include "lib/streams/kernel_cutoff.h"
#include "lib/streams/merge.h"

#define IDLE_WAIT_MS 100
#define TIMER_WAIT_MS 10

/* A packet can sit in the ring's open block for this long, so the clock must not pass it. */
#define RING_LATENCY_NS (20 * SCAP_NS_PER_MS)

struct counts {
	struct scap_streams_totals totals;
	uint64_t lost, held, in_kernel, active, steered;
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): it keeps threads apart */
struct scap_stream_shard {
	struct scap_streams engine; /* first, so that its host callbacks can find the rest */
	const struct scap_settings *settings;
	struct scap_source *source;
	unsigned int number;
	void *engine_memory;
	size_t engine_size, states_size;
	struct scap_event_space space;

	/* Only a reader of the statistics ever contends for the lock. */
	pthread_mutex_t published_lock;
	struct counts published;

	struct scap_dispatch dispatch; /* has no channels if callbacks run on this thread */
	struct scap_client client;     /* for that case */
	struct scap_kernel_cutoff kernel_cutoff;
	struct scap_merge merge;
};

static _Thread_local struct scap_stream_shard *running_here;

static struct scap_stream_shard *shard_of(struct scap_streams *engine)
{
	return (struct scap_stream_shard *)engine;
}

static bool emit(struct scap_streams *engine, const struct scap_event *event)
{
	struct scap_stream_shard *shard = shard_of(engine);
	struct scap_request requests[2];

	if (shard->dispatch.channels) {
		scap_dispatch_send(&shard->dispatch, event);
		return true;
	}
	requests[0].changed = requests[1].changed = 0;
	scap_callback_run(&shard->client, event, requests);
	scap_streams_release(engine, event, requests);
	return true;
}

/* emit waits for room. */
static bool has_room(struct scap_streams *engine)
{
	(void)engine;
	return true;
}

/* Only a live capture is asked, and that always has channels. */
static uint32_t pressure(const struct scap_streams *engine, uint8_t worker)
{
	return scap_dispatch_pressure(&((const struct scap_stream_shard *)engine)->dispatch,
				      worker);
}

static void expect(const struct scap_streams *engine, uint32_t connection)
{
	const struct scap_client_state *state =
		&((const struct scap_stream_shard *)engine)->space.states[connection];

	__builtin_prefetch(state, 1);
	__builtin_prefetch((const char *)(state + 1) - 1, 1);
}

static bool wait_for_memory(struct scap_streams *engine)
{
	return scap_dispatch_wait(&shard_of(engine)->dispatch);
}

/* A creation that runs on this thread is back before the engine can ask. */
static bool wait_for_settings(struct scap_streams *engine, const struct scap_connection *connection)
{
	struct scap_stream_shard *shard = shard_of(engine);

	scap_dispatch_wait_for_creation(&shard->dispatch, connection, shard->source, shard->number);
	return true;
}

static bool accepts(struct scap_streams *engine, const struct scap_frame *frame)
{
	return scap_filter_matches(&shard_of(engine)->settings->rules.filter, frame);
}

static void configure(struct scap_streams *engine, struct scap_connection *connection,
		      const struct scap_datagram *first)
{
	struct scap_stream_shard *shard = shard_of(engine);

	if (!connection->stream[!first->packet.side].exists)
		connection->worker =
			shard->dispatch.channels ?
				scap_dispatch_choose(&shard->dispatch, connection->flow.hash) :
				(uint8_t)shard->number;
	connection->stream[first->packet.side].strict = engine->config.strict;
	scap_rules_configure(&shard->settings->rules, connection, first);
}

static uint8_t fragment_policy(struct scap_streams *engine, const struct scap_packet *packet)
{
	return scap_rules_policy(&shard_of(engine)->settings->rules, packet);
}

static void offload(struct scap_streams *engine, struct scap_connection *connection)
{
	scap_kernel_cutoff_add(&shard_of(engine)->kernel_cutoff, connection);
}

static void recall(struct scap_streams *engine, struct scap_connection *connection)
{
	scap_kernel_cutoff_remove(&shard_of(engine)->kernel_cutoff, connection);
}

static const struct scap_streams_host host = {
	.emit = emit,
	.has_room = has_room,
	.pressure = pressure,
	.expect = expect,
	.wait_for_memory = wait_for_memory,
	.wait_for_settings = wait_for_settings,
	.accepts = accepts,
	.configure = configure,
	.fragment_policy = fragment_policy,
	.offload = offload,
	.recall = recall,
};

static bool reserve(struct scap_stream_shard *shard, const struct scap_streams_config *config)
{
	struct scap_event_space *space = &shard->space;

	shard->engine_size = scap_streams_size(config);
	shard->states_size =
		((size_t)config->max_connections + config->max_events + 2) * sizeof(*space->states);
	space->largest_chunk = config->chunk_memory / 4;
	shard->engine_memory = scap_memory_reserve(shard->engine_size);
	space->states = shard->engine_memory ? scap_memory_reserve(shard->states_size) : NULL;
	space->chunk_memory = space->states ? scap_memory_reserve(config->chunk_memory) : NULL;
	return space->chunk_memory != NULL;
}

struct scap_stream_shard *scap_stream_shard_create(const struct scap_stream_shard_plan *plan)
{
	struct scap_stream_shard *shard = scap_memory_reserve(sizeof(*shard));
	struct scap_streams_config config = plan->engine;

	if (!shard)
		return NULL;
	shard->settings = plan->settings;
	shard->source = plan->source;
	shard->number = plan->number;
	shard->kernel_cutoff.engine = &shard->engine;
	shard->kernel_cutoff.filter = plan->source->cut_filter;
	shard->merge = (struct scap_merge){ .handover = plan->handover,
					    .engine = &shard->engine,
					    .source = plan->source,
					    .shard = plan->number };
	pthread_mutex_init(&shard->published_lock, NULL);
	config.max_events = plan->crew.count ? scap_crew_capacity(&plan->crew) : 1;
	if (!reserve(shard, &config) ||
	    (plan->crew.count &&
	     !scap_dispatch_open(&shard->dispatch, &shard->engine, &plan->crew))) {
		shard->engine.config = config;
		scap_stream_shard_destroy(shard);
		return NULL;
	}
	scap_streams_init(&shard->engine, &config, &host, shard->engine_memory,
			  shard->space.chunk_memory);
	scap_client_init(&shard->client, plan->settings, &shard->space, plan->kept_budget);
	for (unsigned int i = 0; i < shard->dispatch.channel_count; i++)
		scap_client_init(&shard->dispatch.channels[i].client, plan->settings, &shard->space,
				 plan->kept_budget);
	return shard;
}

void scap_stream_shard_destroy(struct scap_stream_shard *shard)
{
	scap_dispatch_close(&shard->dispatch);
	scap_memory_release(shard->space.chunk_memory, shard->engine.config.chunk_memory);
	scap_memory_release(shard->space.states, shard->states_size);
	scap_memory_release(shard->engine_memory, shard->engine_size);
	pthread_mutex_destroy(&shard->published_lock);
	scap_memory_release(shard, sizeof(*shard));
}

static void publish(struct scap_stream_shard *shard)
{
	const struct scap_streams *engine = &shard->engine;
	const struct scap_ring_losses *losses = &shard->source->losses[shard->number];
	struct counts counts = {
		.totals = engine->totals,
		.lost = losses->overflowed.packets + losses->unread.packets + shard->merge.lost,
		.in_kernel = shard->kernel_cutoff.packets,
		.active = engine->connections.count,
		.steered = shard->dispatch.steered,
	};

	/* Shards that walk one file all hold and abandon the same fragments. */
	if (engine->config.share.index == 0) {
		counts.totals.packets_ignored += engine->defrag.abandoned;
		counts.held = engine->defrag.held;
	}
	if (shard->merge.handover)
		counts.held += scap_handover_waiting(shard->merge.handover, shard->number);
	pthread_mutex_lock(&shard->published_lock);
	shard->published = counts;
	pthread_mutex_unlock(&shard->published_lock);
}

void scap_stream_shard_add_stats(struct scap_stream_shard *shard, scap_stats_t *sum)
{
	struct counts counts;

	/* A callback on the shard's own thread sees the packet that caused it counted. */
	if (shard == running_here)
		publish(shard);
	pthread_mutex_lock(&shard->published_lock);
	counts = shard->published;
	pthread_mutex_unlock(&shard->published_lock);
	sum->pkts_captured += counts.totals.packets_captured;
	sum->pkts_discarded += counts.totals.packets_discarded;
	sum->pkts_dropped += counts.totals.packets_dropped;
	sum->pkts_ignored += counts.totals.packets_ignored;
	sum->pkts_lost += counts.lost;
	sum->pkts_held += counts.held;
	sum->pkts_kernel += counts.in_kernel;
	sum->bytes += counts.totals.bytes;
	sum->bytes_discarded += counts.totals.bytes_discarded;
	sum->bytes_dropped += counts.totals.bytes_dropped;
	sum->streams += counts.totals.streams;
	sum->connections_active += counts.active;
	sum->connections_evicted += counts.totals.evicted;
	sum->connections_steered += counts.steered;
}

static void receive(struct scap_stream_shard *shard, const struct scap_frame *frames, int count)
{
	if (shard->merge.handover)
		scap_merge_receive(&shard->merge, frames, count);
	else
		scap_streams_receive(&shard->engine, frames, count);
}

static void idle(struct scap_stream_shard *shard)
{
	uint64_t now_ns = scap_clock_ns(CLOCK_REALTIME) - RING_LATENCY_NS;
	uint64_t complete_ns = shard->merge.handover ? scap_merge_idle(&shard->merge) : now_ns;

	scap_streams_advance(&shard->engine, SCAP_MIN(now_ns, complete_ns));
}

/* Nothing wakes a shard when another hands it a datagram, or waits to hear how far it is. */
static int wait_ms(const struct scap_stream_shard *shard)
{
	return shard->engine.timer_count || shard->merge.handover ? TIMER_WAIT_MS : IDLE_WAIT_MS;
}

bool scap_stream_shard_run(struct scap_stream_shard *shard, struct scap_error *failure)
{
	struct scap_stream_shard *outer = running_here;
	struct scap_streams *engine = &shard->engine;
	struct scap_source *source = shard->source;
	struct scap_frame frames[SCAP_STREAMS_BATCH];
	int count;

	running_here = shard;
	do {
		publish(shard);
		count = source->ops->read(source, shard->number, frames, SCAP_STREAMS_BATCH,
					  wait_ms(shard), failure);
		scap_dispatch_exchange(&shard->dispatch);
		scap_kernel_cutoff_collect(&shard->kernel_cutoff);
		if (count > 0)
			receive(shard, frames, count);
		else if (count == 0)
			idle(shard);
		scap_dispatch_exchange(&shard->dispatch);
	} while (count >= 0);
	if (shard->merge.handover) {
		/* The other shards must end before this one can. */
		source->ops->interrupt(source);
		scap_merge_finish(&shard->merge);
	}
	scap_streams_finish(engine);
	scap_dispatch_exchange(&shard->dispatch);
	publish(shard);
	running_here = outer;
	return count == SCAP_SOURCE_END;
}
