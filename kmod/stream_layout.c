/* SPDX-License-Identifier: GPL-2.0-only */
/* Divides an instance's memory among its shards and queues, and sets them up. */
#include <linux/sizes.h>

#include "kmod/streams.h"

#define LEAST_MEMORY SZ_4M
#define LEAST_SHARD_MEMORY SZ_16M
#define LEAST_SHARD_CONNECTIONS 1024
#define MEMORY_PER_EVENT 4096
#define MOST_RING_SLOTS 32768

struct plan {
	struct scap_streams_config engine;
	size_t backlog_size;
	size_t shards_at, queues_at, receipts_at, engines_at, backlogs_at, injected_at;
	size_t hidden_size, shared_size;
};

static bool is_sane(const struct scap_kmod_setup *setup)
{
	return setup->memory >= LEAST_MEMORY && setup->overlap < setup->chunk_size &&
	       setup->chunk_size <= SCAP_STREAM_MAX_CHUNK && setup->idle_seconds &&
	       setup->idle_seconds <= S32_MAX && setup->flush_ms <= S32_MAX;
}

/* More shards than workers or CPUs would only cut the memory into smaller parts. */
static u32 count_shards(const struct scap_kmod_setup *setup)
{
	u64 count = min3(setup->queues, num_online_cpus(), (u32)SCAP_MAX_SHARDS);

	count = min(count,
		    setup->memory / max_t(u64, LEAST_SHARD_MEMORY, 8ULL * setup->chunk_size));
	count = min_t(u64, count, setup->max_connections / LEAST_SHARD_CONNECTIONS);
	return max_t(u64, count, 1);
}

static void plan_shard(const struct scap_instance *instance, struct plan *plan)
{
	const struct scap_kmod_setup *setup = &instance->setup;
	bool injected = scap_instance_has(instance, SCAP_KMOD_INJECTED);
	/* The backlog takes the share that the ring has with AF_PACKET. */
	size_t backlog = injected ? 0 : clamp_t(u64, setup->memory / 4 / SZ_1M, 1, 64) * SZ_1M;
	u32 shards = setup->layout.shards;
	size_t memory = (setup->memory - backlog) / shards;

	plan->backlog_size = ALIGN_DOWN(max_t(size_t, backlog / shards, SZ_512K), PAGE_SIZE);
	plan->engine = (struct scap_streams_config){
		.decoder = instance->decoder,
		.secret = instance->secret,
		.parameters = { setup->chunk_size, setup->overlap, setup->flush_ms,
				setup->idle_seconds },
		.chunk_memory = ALIGN_DOWN(memory - memory / 4, SCAP_ARENA_PAGE),
		.waiting_memory = memory / 4,
		.max_connections = DIV_ROUND_UP(setup->max_connections, shards),
		.max_events = setup->layout.ring_slots * setup->queues / shards,
		.base_threshold = setup->base_threshold,
		.overload_cutoff = setup->overload_cutoff,
		.lossless = injected,
		.verify_checksums = scap_instance_has(instance, SCAP_KMOD_CHECKSUMS),
		.strict = scap_instance_has(instance, SCAP_KMOD_STRICT),
		.wants_creation = scap_instance_has(instance, SCAP_KMOD_WANTS_CREATION),
		.wants_data = scap_instance_has(instance, SCAP_KMOD_WANTS_DATA),
		.wants_packets = scap_instance_has(instance, SCAP_KMOD_WANTS_PACKETS),
	};
}

static u32 numbers_per_shard(const struct plan *plan)
{
	return plan->engine.max_connections + plan->engine.max_events + 2;
}

static void lay_out(struct scap_instance *instance, struct plan *plan)
{
	struct scap_kmod_layout *layout = &instance->setup.layout;
	size_t queues = instance->setup.queues, shards = count_shards(&instance->setup), slots;
	size_t *shared = &plan->shared_size, *hidden = &plan->hidden_size;

	layout->shards = shards;
	layout->ring_slots =
		roundup_pow_of_two(clamp_t(u64, instance->setup.memory / MEMORY_PER_EVENT / queues,
					   SCAP_LEAST_RING_SLOTS, MOST_RING_SLOTS));
	plan_shard(instance, plan);
	slots = queues * SCAP_KMOD_RINGS * layout->ring_slots;
	layout->connections = shards * numbers_per_shard(plan);
	layout->data_size = shards * plan->engine.chunk_memory;
	layout->data_at = scap_region_place(shared, layout->data_size);
	layout->control_at = scap_region_place(shared, queues * sizeof(struct scap_kmod_queue));
	layout->table_at = scap_region_place(shared, slots * sizeof(struct scap_slot));

	scap_region_place(hidden, sizeof(struct scap_stream_set));
	plan->shards_at = scap_region_place(hidden, shards * sizeof(struct scap_shard));
	plan->queues_at = scap_region_place(hidden, queues * sizeof(struct scap_queue));
	plan->receipts_at = scap_region_place(hidden, slots * sizeof(struct scap_receipt));
	plan->engines_at = scap_region_place(hidden, shards * scap_streams_size(&plan->engine));
	plan->backlogs_at = scap_region_place(hidden, shards * plan->backlog_size);
	plan->injected_at = scap_region_place(
		hidden,
		scap_instance_has(instance, SCAP_KMOD_INJECTED) ? SCAP_KMOD_MAX_INJECTED : 0);
}

static void init_shard(struct scap_stream_set *set, const struct plan *plan, u32 index)
{
	const struct scap_instance *instance = set->instance;
	struct scap_shard *shard = &set->shards[index];
	u8 *hidden = instance->hidden.bytes;

	scap_streams_init(&shard->engine, &plan->engine, &scap_shard_host,
			  hidden + plan->engines_at + index * scap_streams_size(&plan->engine),
			  instance->shared.bytes + instance->setup.layout.data_at +
				  index * plan->engine.chunk_memory);
	shard->set = set;
	shard->index = index;
	shard->backlog.memory = hidden + plan->backlogs_at + index * plan->backlog_size;
	shard->backlog.size = plan->backlog_size;
	spin_lock_init(&shard->lock);
}

static void init_queue(struct scap_stream_set *set, const struct plan *plan, u32 index)
{
	const struct scap_instance *instance = set->instance;
	const struct scap_kmod_layout *layout = &instance->setup.layout;
	struct scap_receipt *receipts = (void *)(instance->hidden.bytes + plan->receipts_at);
	struct scap_kmod_queue *positions = (void *)(instance->shared.bytes + layout->control_at);
	struct scap_slot *slots = (void *)(instance->shared.bytes + layout->table_at);
	struct scap_queue *queue = &set->queues[index];

	for (size_t ring = 0; ring < SCAP_KMOD_RINGS; ring++) {
		size_t first = (index * SCAP_KMOD_RINGS + ring) * set->ring_slots;

		queue->rings[ring].slots = slots + first;
		queue->rings[ring].receipts = receipts + first;
	}
	queue->positions = positions + index;
	queue->load = &set->loads[index];
	spin_lock_init(&queue->lock);
	mutex_init(&queue->releasing);
	scap_bell_init(&queue->bell);
}

int scap_stream_set_create(struct scap_instance *instance)
{
	struct scap_stream_set *set;
	struct plan plan = { 0 };
	int error;

	if (!is_sane(&instance->setup))
		return -EINVAL;
	lay_out(instance, &plan);
	error = scap_region_alloc(&instance->hidden, plan.hidden_size);
	if (!error)
		error = scap_region_alloc(&instance->shared, plan.shared_size);
	if (error)
		return error;
	set = scap_stream_set_of(instance);
	set->instance = instance;
	set->shards = (void *)(instance->hidden.bytes + plan.shards_at);
	set->queues = (void *)(instance->hidden.bytes + plan.queues_at);
	set->injected = instance->hidden.bytes + plan.injected_at;
	set->shard_count = instance->setup.layout.shards;
	set->queue_count = instance->setup.queues;
	set->ring_slots = instance->setup.layout.ring_slots;
	set->numbers_per_shard = numbers_per_shard(&plan);
	set->priorities = 1;
	plan.engine.priorities = &set->priorities;
	init_waitqueue_head(&set->on_release);
	for (u32 i = 0; i < set->shard_count; i++)
		init_shard(set, &plan, i);
	for (u32 i = 0; i < set->queue_count; i++)
		init_queue(set, &plan, i);
	return 0;
}
