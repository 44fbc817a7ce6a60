/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/run/reader.h"

#include "lib/feed/shard/shard.h"

static struct scap_held_packet *last_served(const struct scap_reader *reader)
{
	return reader->served && reader->wire_packets ?
		       (struct scap_held_packet *)reader->batch[reader->served - 1] :
		       NULL;
}

void scap_reader_begin_work(struct scap_reader *reader)
{
	if (reader->lane->config.marks)
		scap_stopwatch_start(&reader->stopwatch);
}

void scap_reader_end_work(struct scap_reader *reader)
{
	struct scap_held_packet *packet = last_served(reader);
	uint64_t cost_ns;

	if (!reader->stopwatch.started_ns)
		return;
	cost_ns = scap_stopwatch_stop(&reader->stopwatch);
	if (!packet)
		return;
	packet->cost_ns = (uint32_t)SCAP_MIN(cost_ns, UINT32_MAX);
	packet->may_be_pause = reader->stopwatch.may_be_pause;
	/* Only this thread changes low. */
	reader->slow = cost_ns >= reader->lane->timer.low_ns;
}

void scap_reader_cancel_work(struct scap_reader *reader)
{
	reader->stopwatch.started_ns = 0;
}

void scap_reader_note_reception(struct scap_reader *reader, enum scap_reception reception)
{
	for (int i = reader->served - reader->wire_packets; i < reader->served; i++)
		((struct scap_held_packet *)reader->batch[i])->reception = reception;
}

void scap_reader_unread(struct scap_reader *reader)
{
	scap_reader_cancel_work(reader);
	reader->served -= reader->wire_packets;
	reader->wire_packets = 0;
}

void scap_reader_release(struct scap_reader *reader)
{
	scap_reader_end_work(reader);
	scap_lane_release(reader->lane, reader->batch, reader->served, true);
	scap_lane_release(reader->lane, reader->batch + reader->served,
			  reader->count - reader->served, false);
	reader->count = reader->served = 0;
	reader->slow = false;
}

/* The rest of the batch may hold more of the same. */
static void review(struct scap_reader *reader)
{
	struct scap_feed_packet **rest = reader->batch + reader->served;

	scap_lane_release(reader->lane, reader->batch, reader->served, true);
	reader->count = scap_lane_review(reader->lane, rest, reader->count - reader->served);
	for (int i = 0; i < reader->count; i++)
		reader->batch[i] = rest[i];
	reader->served = 0;
	reader->slow = false;
}

static const struct scap_feed_packet *serve(struct scap_reader *reader)
{
	struct scap_feed_packet **next = reader->batch + reader->served;
	const struct scap_feed_packet *packet = &reader->merged.view;
	int spared = reader->lane->config.options->flushes_by_twos ? 2 : 0;

	/* A reload may have made the engine log packets since these were marked for merging. */
	reader->wire_packets =
		scap_lane_forbids_merging(reader->lane) ?
			0 :
			scap_merge(next, reader->count - reader->served, spared, &reader->merged);
	if (!reader->wire_packets) {
		packet = *next;
		reader->wire_packets = 1;
	}
	reader->served += reader->wire_packets;
	if (reader->served < reader->count)
		__builtin_prefetch(reader->batch[reader->served]->frame.data);
	return packet;
}

int scap_reader_next(struct scap_reader *reader, unsigned int timeout_ms,
		     const struct scap_feed_packet **packet)
{
	scap_reader_end_work(reader);
	if (reader->slow && reader->served < reader->count)
		review(reader);
	if (reader->served == reader->count) {
		int taken;

		scap_reader_release(reader);
		taken = scap_lane_take(reader->lane, reader->batch, SCAP_READER_BATCH, timeout_ms);
		if (taken <= 0)
			return taken;
		reader->count = taken;
	}
	*packet = serve(reader);
	scap_reader_begin_work(reader);
	return 1;
}

void scap_reader_promote(struct scap_reader *reader)
{
	struct scap_held_packet *packet = last_served(reader);

	if (packet)
		scap_lane_promote(reader->lane, &packet->view);
}

bool scap_reader_bypass(struct scap_reader *reader, struct scap_bypass *bypass)
{
	struct scap_feed_packet *covered[SCAP_READER_BATCH];
	int kept = reader->served, dropped = 0;

	if (!last_served(reader) ||
	    !scap_lane_bypass(reader->lane, reader->batch[reader->served - 1], bypass))
		return false;
	for (int i = reader->served; i < reader->count; i++)
		if (scap_bypass_covers(reader->batch[reader->served - 1], reader->batch[i]))
			covered[dropped++] = reader->batch[i];
		else
			reader->batch[kept++] = reader->batch[i];
	reader->count = kept;
	scap_lane_release(reader->lane, covered, dropped, false);
	return true;
}
