/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/report/outbox.h"

#include <stdlib.h>

#include "lib/base/system.h"

/* Each millisecond earns the rate in credit, so this is the price of one flow event. */
#define MINUTE_MS 60000

/* The last ring loss and the last count need a place however full the rest is. */
#define LAST_SUMS 2

/* When a kind of sum was last added. */
struct pause {
	uint32_t since_ms;
	bool lasts;
};

struct scap_outbox {
	uint32_t rate;
	bool dry_run;

	pthread_mutex_t lock; /* guards the rest, and is never held during output */
	pthread_cond_t changed;
	struct scap_feed_event *events; /* a ring */
	uint64_t added, taken;
	uint32_t flows_waiting, sums_waiting;
	uint64_t credit;
	uint32_t now_ms;
	struct scap_span ring_loss;
	struct scap_left_out left_out;
	struct pause ring_loss_pause, left_out_pause;
	bool ended;
};

static size_t places(const struct scap_outbox *outbox)
{
	return (size_t)outbox->rate + SCAP_OUTBOX_RESERVE + LAST_SUMS;
}

static uint64_t most_credit(const struct scap_outbox *outbox)
{
	return (uint64_t)outbox->rate * MINUTE_MS;
}

struct scap_outbox *scap_outbox_create(uint32_t rate, bool dry_run, uint32_t now_ms)
{
	struct scap_outbox *outbox = malloc(sizeof(*outbox));

	if (!outbox)
		return NULL;
	*outbox = (struct scap_outbox){ .rate = rate, .dry_run = dry_run, .now_ms = now_ms };
	outbox->credit = most_credit(outbox);
	outbox->events = scap_memory_reserve_small(places(outbox) * sizeof(*outbox->events));
	if (!outbox->events) {
		free(outbox);
		return NULL;
	}
	pthread_mutex_init(&outbox->lock, NULL);
	pthread_cond_init(&outbox->changed, NULL);
	return outbox;
}

void scap_outbox_destroy(struct scap_outbox *outbox)
{
	if (!outbox)
		return;
	pthread_cond_destroy(&outbox->changed);
	pthread_mutex_destroy(&outbox->lock);
	scap_memory_release(outbox->events, places(outbox) * sizeof(*outbox->events));
	free(outbox);
}

static bool is_sum(const struct scap_feed_event *event)
{
	return event->type == SCAP_FEED_RING_LOSS || event->type == SCAP_FEED_LEFT_OUT;
}

static void push(struct scap_outbox *outbox, const struct scap_feed_event *event)
{
	struct scap_feed_event *place = &outbox->events[outbox->added % places(outbox)];

	*place = *event;
	place->number = ++outbox->added;
	outbox->flows_waiting += event->type == SCAP_FEED_FLOW;
	outbox->sums_waiting += is_sum(event);
	pthread_cond_signal(&outbox->changed);
}

static uint64_t reserve_left(const struct scap_outbox *outbox)
{
	return SCAP_OUTBOX_RESERVE - (outbox->added - outbox->taken - outbox->flows_waiting);
}

static void push_ring_loss(struct scap_outbox *outbox, uint64_t now_ns)
{
	if (!outbox->ring_loss.packets)
		return;
	push(outbox, &(struct scap_feed_event){ .type = SCAP_FEED_RING_LOSS,
						.time_ns = now_ns,
						.span = outbox->ring_loss });
	outbox->ring_loss.packets = 0;
	outbox->ring_loss_pause = (struct pause){ outbox->now_ms, true };
}

static void push_left_out(struct scap_outbox *outbox, uint64_t now_ns)
{
	if (!outbox->left_out.records.packets && !outbox->left_out.others)
		return;
	push(outbox, &(struct scap_feed_event){ .type = SCAP_FEED_LEFT_OUT,
						.time_ns = now_ns,
						.left_out = outbox->left_out });
	outbox->left_out = (struct scap_left_out){ 0 };
	outbox->left_out_pause = (struct pause){ outbox->now_ms, true };
}

void scap_outbox_add_episode(struct scap_outbox *outbox, const struct scap_feed_event *event)
{
	if (!outbox)
		return;
	pthread_mutex_lock(&outbox->lock);
	if (event->type == SCAP_FEED_EPISODE_END && reserve_left(outbox) > 1)
		push_left_out(outbox, event->time_ns);
	if (reserve_left(outbox))
		push(outbox, event);
	else
		outbox->left_out.others++;
	pthread_mutex_unlock(&outbox->lock);
}

void scap_outbox_add_ring_loss(struct scap_outbox *outbox, const struct scap_span *lost)
{
	if (!outbox)
		return;
	pthread_mutex_lock(&outbox->lock);
	scap_span_add(&outbox->ring_loss, lost->packets, lost->start_ns, lost->end_ns);
	pthread_mutex_unlock(&outbox->lock);
}

void scap_outbox_add_record(struct scap_outbox *outbox, const struct scap_ledger_record *record,
			    uint64_t run)
{
	struct scap_left_out one = { 0 };

	if (!outbox || !scap_left_out_add_record(&one, record, outbox->dry_run))
		return;
	pthread_mutex_lock(&outbox->lock);
	if (outbox->credit >= MINUTE_MS && outbox->flows_waiting < outbox->rate) {
		/* As an alert does, it has a packet's time, by which its flow can be looked up. */
		struct scap_feed_event event = { .type = SCAP_FEED_FLOW,
						 .time_ns = record->span.end_ns,
						 .span = record->span,
						 .run = run,
						 .record = record->number };

		scap_ledger_record_copy_flow(record, &event.flow);
		outbox->credit -= MINUTE_MS;
		push(outbox, &event);
	} else {
		scap_left_out_add(&outbox->left_out, &one);
	}
	pthread_mutex_unlock(&outbox->lock);
}

void scap_outbox_leave_out(struct scap_outbox *outbox, const struct scap_left_out *records)
{
	if (!outbox)
		return;
	pthread_mutex_lock(&outbox->lock);
	scap_left_out_add(&outbox->left_out, records);
	pthread_mutex_unlock(&outbox->lock);
}

static bool is_over(struct pause *pause, uint32_t now_ms)
{
	pause->lasts &= now_ms - pause->since_ms < SCAP_OUTBOX_SUM_MS;
	return !pause->lasts;
}

void scap_outbox_tick(struct scap_outbox *outbox, uint64_t now_ns, uint32_t now_ms)
{
	bool may_sum;

	if (!outbox)
		return;
	pthread_mutex_lock(&outbox->lock);
	outbox->credit += (uint64_t)(now_ms - outbox->now_ms) * outbox->rate;
	outbox->credit = SCAP_MIN(outbox->credit, most_credit(outbox));
	outbox->now_ms = now_ms;
	/* While the log is blocked the sums go on growing, and leave the reserve to episodes. */
	may_sum = !outbox->sums_waiting && reserve_left(outbox) > 1;
	if (is_over(&outbox->ring_loss_pause, now_ms) && may_sum)
		push_ring_loss(outbox, now_ns);
	if (is_over(&outbox->left_out_pause, now_ms) && may_sum)
		push_left_out(outbox, now_ns);
	pthread_mutex_unlock(&outbox->lock);
}

void scap_outbox_end(struct scap_outbox *outbox, uint64_t now_ns)
{
	pthread_mutex_lock(&outbox->lock);
	push_ring_loss(outbox, now_ns);
	push_left_out(outbox, now_ns);
	outbox->ended = true;
	pthread_cond_signal(&outbox->changed);
	pthread_mutex_unlock(&outbox->lock);
}

bool scap_outbox_take(struct scap_outbox *outbox, struct scap_feed_event *event, bool waits)
{
	bool has_one;

	pthread_mutex_lock(&outbox->lock);
	while (waits && outbox->taken == outbox->added && !outbox->ended)
		pthread_cond_wait(&outbox->changed, &outbox->lock);
	has_one = outbox->taken != outbox->added;
	if (has_one) {
		*event = outbox->events[outbox->taken++ % places(outbox)];
		outbox->flows_waiting -= event->type == SCAP_FEED_FLOW;
		outbox->sums_waiting -= is_sum(event);
	}
	pthread_mutex_unlock(&outbox->lock);
	return has_one;
}
