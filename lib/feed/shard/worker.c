/* SPDX-License-Identifier: GPL-2.0-only */
/* The adapters' interface. It hands a batch out, merges its runs, and times the engine. */
#include "lib/feed/shard/serve.h"
#include "lib/feed/shard/verdicts.h"

/* After a slow batch, single packets are timed in so many for each time that it has taken low. */
#define BATCHES_AFTER_SLOW 32
#define MOST_BATCHES_AFTER_SLOW 65536

/* They also are in one batch of so many, from which the watchdog learns what is normal. */
#define BATCHES_PER_SAMPLE 16

/* In a batch this small, it costs little more. */
#define SMALL_BATCH 4

static struct scap_held_packet *held(const struct scap_feed_packet *packet)
{
	return (struct scap_held_packet *)packet;
}

/* Returns NULL for a packet from the wire. */
static struct scap_worker_merged *merged_as(const struct scap_worker *worker,
					    const struct scap_feed_packet *packet)
{
	size_t at = (uintptr_t)packet - (uintptr_t)worker->merged;

	return at < sizeof(worker->merged) ?
		       (struct scap_worker_merged *)&worker->merged[at / sizeof(*worker->merged)] :
		       NULL;
}

/* What is said of a merged segment is taken to be about the last of its parts. */
static struct scap_held_packet *subject_of(const struct scap_worker *worker,
					   const struct scap_feed_packet *packet)
{
	const struct scap_worker_merged *merged = merged_as(worker, packet);

	return merged ? merged->parts.last : held(packet);
}

unsigned int scap_shard_wire_packets(const struct scap_shard *shard,
				     const struct scap_feed_packet *packet)
{
	const struct scap_worker_merged *merged = merged_as(&shard->worker, packet);

	return merged ? merged->part_count : 1;
}

bool scap_shard_has_batch(const struct scap_shard *shard)
{
	return shard->worker.received < shard->worker.count;
}

void scap_shard_begin_work(struct scap_shard *shard)
{
	if (shard->worker.times_packets)
		scap_stopwatch_start(&shard->worker.stopwatch);
}

static void note_cost(struct scap_shard *shard, uint64_t cost_ns)
{
	/* Only this thread changes low. */
	uint64_t batches = cost_ns / shard->watchdog.timer.low_ns * BATCHES_AFTER_SLOW;

	batches = SCAP_MIN(batches, MOST_BATCHES_AFTER_SLOW);
	shard->worker.batches_to_time = (uint32_t)SCAP_MAX(shard->worker.batches_to_time, batches);
}

bool scap_shard_end_work(struct scap_shard *shard, const struct scap_feed_packet *packet)
{
	struct scap_worker *worker = &shard->worker;
	struct scap_held_packet *subject;
	uint64_t cost_ns;
	bool slow;

	if (!worker->times_packets || !worker->stopwatch.started_ns)
		return false;
	cost_ns = scap_stopwatch_stop(&worker->stopwatch);
	subject = subject_of(worker, packet);
	subject->cost_ns = (uint32_t)SCAP_MIN(cost_ns, UINT32_MAX);
	subject->timed = true;
	subject->may_be_pause = worker->stopwatch.may_be_pause;
	slow = cost_ns >= shard->watchdog.timer.low_ns;
	worker->slow |= slow;
	if (slow)
		note_cost(shard, cost_ns);
	return slow;
}

void scap_shard_cancel_work(struct scap_shard *shard)
{
	if (shard->worker.times_packets)
		shard->worker.stopwatch.started_ns = 0;
}

static void begin_batch(struct scap_shard *shard, int count)
{
	struct scap_worker *worker = &shard->worker;

	worker->count = count;
	worker->received = 0;
	if (!shard->watchdog.marks)
		return;
	worker->times_packets = ++worker->batches % BATCHES_PER_SAMPLE == 0 ||
				worker->batches_to_time || count <= SMALL_BATCH ||
				!scap_timer_has_learnt(&shard->watchdog.timer) ||
				shard->store.options->dry_run;
	worker->batches_to_time -= worker->batches_to_time > 0;
	if (!worker->times_packets)
		scap_stopwatch_start(&worker->stopwatch);
}

/* A batch that took less than a slow packet does had none. */
static void end_batch(struct scap_shard *shard)
{
	struct scap_worker *worker = &shard->worker;
	uint64_t cost_ns;

	if (worker->times_packets || !worker->stopwatch.started_ns)
		return;
	cost_ns = scap_stopwatch_stop(&worker->stopwatch);
	worker->mean_cost_ns = (uint32_t)SCAP_MIN(cost_ns / (uint64_t)worker->count, UINT32_MAX);
	note_cost(shard, cost_ns);
}

static void settle(struct scap_worker *worker, struct scap_held_packet *packet,
		   enum scap_feed_verdict verdict)
{
	packet->verdict = verdict;
	packet->timed |= worker->times_packets && packet->reason == SCAP_REASON_MERGED;
	scap_fifo_append(&worker->finalized, packet);
}

void scap_shard_finalize(struct scap_shard *shard, const struct scap_feed_packet *packet,
			 enum scap_feed_verdict verdict)
{
	struct scap_worker *worker = &shard->worker;
	struct scap_worker_merged *merged = merged_as(worker, packet);
	struct scap_held_packet *part;

	scap_shard_end_work(shard, packet);
	if (!merged)
		settle(worker, held(packet), verdict);
	while (merged && (part = scap_fifo_pop(&merged->parts)))
		settle(worker, part, verdict);
	if (--worker->held)
		scap_shard_begin_work(shard);
}

void scap_shard_flush(struct scap_shard *shard)
{
	struct scap_worker *worker = &shard->worker;

	while (scap_shard_has_batch(shard))
		settle(worker, held(worker->batch[worker->received++]), SCAP_VERDICT_UNREAD);
	scap_serve_release(shard, &worker->finalized);
	worker->slow = false;
}

/* The rest of the batch may hold more of the same. */
static void review(struct scap_shard *shard)
{
	struct scap_worker *worker = &shard->worker;

	scap_serve_release(shard, &worker->finalized);
	worker->count =
		worker->received + scap_serve_review(shard, worker->batch + worker->received,
						     worker->count - worker->received);
	worker->slow = false;
}

/* Returns NULL if the engine holds them all. */
static struct scap_worker_merged *free_merged(struct scap_worker *worker)
{
	for (int i = 0; i < SCAP_MERGED_AT_ONCE; i++)
		if (!worker->merged[i].parts.first)
			return &worker->merged[i];
	return NULL;
}

/* A reload may have made the engine log packets since these were marked for merging. */
static bool may_begin_run(const struct scap_shard *shard)
{
	return held(shard->worker.batch[shard->worker.received])->mergeable ==
		       SCAP_MERGEABLE_FULL &&
	       !scap_engine_forbids_merging(&shard->engine);
}

/* Returns the next packet, or the run that it begins if merged is not NULL. */
static const struct scap_feed_packet *hand_out(struct scap_shard *shard,
					       struct scap_worker_merged *merged)
{
	struct scap_worker *worker = &shard->worker;
	struct scap_feed_packet **next = worker->batch + worker->received;
	int spared = shard->store.options->host.flushes_by_twos ? 2 : 0;
	int parts = merged ? scap_merge(next, worker->count - worker->received, spared,
					&merged->segment) :
			     0;

	worker->held++;
	worker->received += parts ?: 1;
	if (!parts)
		return *next;
	for (int i = 0; i < parts; i++)
		scap_fifo_append(&merged->parts, held(next[i]));
	merged->part_count = (unsigned int)parts;
	return &merged->segment.view;
}

int scap_shard_receive(struct scap_shard *shard, const struct scap_feed_packet **packets, int max,
		       unsigned int timeout_ms)
{
	struct scap_worker *worker = &shard->worker;
	int count = 0;

	scap_shard_cancel_work(shard);
	if (worker->slow && scap_shard_has_batch(shard))
		review(shard);
	if (!scap_shard_has_batch(shard)) {
		int taken;

		end_batch(shard);
		scap_shard_flush(shard);
		taken = scap_serve_take(shard, worker->batch, SCAP_WORKER_BATCH, timeout_ms);
		if (taken <= 0)
			return taken;
		begin_batch(shard, taken);
	}
	/* A backlog may begin in the middle of a batch, because of that very batch. */
	if (atomic_load_explicit(&shard->is_contended, memory_order_relaxed) &&
	    shard->watchdog.marks) {
		end_batch(shard);
		worker->times_packets = true;
	}
	while (count < max && scap_shard_has_batch(shard)) {
		bool begins_run = may_begin_run(shard);
		struct scap_worker_merged *merged = begins_run ? free_merged(worker) : NULL;

		/* By the next receive the engine may have given one back. */
		if (begins_run && !merged && count)
			break;
		packets[count++] = hand_out(shard, merged);
	}
	if (scap_shard_has_batch(shard))
		__builtin_prefetch(worker->batch[worker->received]->frame.data);
	scap_shard_begin_work(shard);
	return count;
}

void scap_shard_promote(struct scap_shard *shard, const struct scap_feed_packet *packet)
{
	scap_verdict_promote(shard, &subject_of(&shard->worker, packet)->view);
}

bool scap_shard_bypass(struct scap_shard *shard, const struct scap_feed_packet *packet,
		       struct scap_bypass *bypass)
{
	struct scap_worker *worker = &shard->worker;
	const struct scap_feed_packet *cause = &subject_of(worker, packet)->view;
	struct scap_fifo covered = { 0 };
	int kept = worker->received;

	if (!scap_verdict_bypass(shard, cause, bypass))
		return false;
	for (int i = worker->received; i < worker->count; i++) {
		if (scap_bypass_covers(cause, worker->batch[i])) {
			held(worker->batch[i])->verdict = SCAP_VERDICT_UNREAD;
			scap_fifo_append(&covered, held(worker->batch[i]));
		} else {
			worker->batch[kept++] = worker->batch[i];
		}
	}
	worker->count = kept;
	scap_serve_release(shard, &covered);
	return true;
}
