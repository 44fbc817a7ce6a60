/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Keeps Suricata's clock from running ahead of the packets that still wait, so that flows,
 * thresholds, bits and fragments expire as they would have when calm.
 *
 * While any worker is behind, Suricata is put in its offline time mode, in which each thread has
 * a clock and the manager goes by the earliest. A worker's clock is set to its shard's watermark.
 * Suricata would set it to each packet's time, and heads overtake tails. So the worker processes
 * packets under the id of a stand-in, whose clock nobody reads.
 */
#include "suricata-capture-scap/capture.h"

#include "flow-private.h"
#include "runmode-unix-socket.h"
#include "util-time.h"

#include "lib/base/system.h"

/* Past this share of a memory cap, state must expire even if a waiting packet needs it. */
#define MOST_MEMORY_PRESSURE 0.75F

static pthread_mutex_t mode_lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned int workers_behind;

/* Of all workers. A race between two captures only leaves it a tick old. */
static atomic_ullong newest_served_ns;

static void set_behind(struct scap_worker_clock *clock, bool behind)
{
	if (atomic_exchange(&clock->behind, behind) == behind)
		return;
	pthread_mutex_lock(&mode_lock);
	workers_behind += behind ? 1 : -1;
	if (workers_behind)
		TimeModeSetOffline();
	else
		TimeModeSetLive();
	pthread_mutex_unlock(&mode_lock);
}

/* The manager ignores a clock that has not been set for five seconds. */
static void set_time(struct scap_worker_clock *clock, uint64_t time_ns)
{
	clock->time_ns = time_ns;
	TmThreadsSetThreadTimestamp(clock->thread_id, scap_engine_time(time_ns));
}

static void follow(void *context, unsigned int worker, const struct scap_watermark *watermark)
{
	struct scap_capture *capture = context;
	struct scap_worker_clock *clock = &capture->clocks[worker];
	uint64_t time_ns = watermark->time_ns;

	/* A manager that starts in the offline mode polls without rest for as long as it runs. */
	if (!clock->time_ns)
		return;
	if (TimeModeIsLive() || watermark->served_ns > newest_served_ns)
		newest_served_ns = watermark->served_ns;
	if (!TimeModeIsLive()) {
		if (MemcapsGetPressure() >= MOST_MEMORY_PRESSURE)
			time_ns = SCAP_MAX(time_ns, newest_served_ns);
		/* The manager would do nothing until a clock that went back had caught up again. */
		time_ns = SCAP_MAX(time_ns, clock->time_ns);
	}
	set_time(clock, time_ns);
	set_behind(clock, watermark->behind);
}

void scap_clock_open(struct scap_capture *capture)
{
	capture->clocks =
		SCCalloc(scap_feed_options(capture->feed)->threads, sizeof(*capture->clocks));
	if (!capture->clocks)
		FatalError("scap: out of memory");
	scap_feed_follow_watermarks(capture->feed, follow, capture);
}

void scap_clock_add_worker(struct scap_worker_clock *clock, ThreadVars *thread)
{
	clock->thread_id = thread->id;
	clock->stand_in_id = TmThreadsRegisterThread(thread, TVT_MGMT);
}

void scap_clock_start(const struct scap_worker *worker)
{
	if (worker->clock)
		set_time(worker->clock, scap_clock_ns(CLOCK_REALTIME));
}

void scap_clock_begin_packet(const struct scap_worker *worker)
{
	if (worker->clock && !TimeModeIsLive())
		worker->thread->id = worker->clock->stand_in_id;
}

void scap_clock_end_packet(const struct scap_worker *worker)
{
	if (worker->clock)
		worker->thread->id = worker->clock->thread_id;
}

static void rename_owner(Flow *flow, int from, int to)
{
	for (int direction = 0; direction < 2; direction++)
		if (flow->thread_id[direction] == from)
			flow->thread_id[direction] = (FlowThreadId)to;
}

static bool stands_in(const struct scap_worker *worker)
{
	return worker->thread->id == worker->clock->stand_in_id;
}

/* The stream engine raises an event for a packet on another thread than its flow's. */
void scap_clock_enter_flow(const struct scap_worker *worker, Flow *flow)
{
	if (stands_in(worker) && !FlowIsBypassed(flow))
		rename_owner(flow, worker->clock->thread_id, worker->clock->stand_in_id);
	else
		rename_owner(flow, worker->clock->stand_in_id, worker->clock->thread_id);
}

void scap_clock_leave_flow(const struct scap_worker *worker, Flow *flow)
{
	int64_t late = (int64_t)(worker->clock->time_ns / SCAP_NS_PER_S) -
		       (int64_t)SCTIME_SECS(flow->lastts);

	/* If the clock has left a long-deferred flow behind, its timeout runs from now. */
	flow->timeout_policy = FlowGetTimeoutPolicy(flow);
	if (!stands_in(worker))
		return;
	flow->timeout_policy += (uint32_t)SCAP_MIN(SCAP_MAX(late, 0), INT32_MAX / 2);
	rename_owner(flow, worker->clock->stand_in_id, worker->clock->thread_id);
}

void scap_clock_keep(const struct scap_worker *worker)
{
	if (worker->clock && !TimeModeIsLive())
		TmThreadsSetThreadTimestamp(worker->clock->thread_id,
					    scap_engine_time(worker->clock->time_ns));
}

void scap_clock_close(struct scap_capture *capture)
{
	for (size_t i = 0; capture->clocks && i < scap_feed_options(capture->feed)->threads; i++)
		set_behind(&capture->clocks[i], false);
}
