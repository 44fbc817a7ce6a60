/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/shard/pager.h"

#include <string.h>

#include "lib/base/system.h"
#include "lib/feed/shard/refill.h"
#include "lib/feed/shard/wake.h"
#include "lib/feed/shed/unpage.h"

#define SHARD_MEMORY_PER_BLOCK 16
#define LEAST_SHARD_MEMORY (8 * (size_t)SCAP_SPOOL_LEAST_BLOCK)
#define PACKETS_PER_LOCK 64
#define IDLE_MS 1000
#define NO_ROOM_MS 2
#define STOP_SECONDS 5

/* What a record's note holds: enough to put the packet back in its flow. */
struct note {
	struct scap_segment segment;
	uint32_t flow_number; /* 0 for none */
	uint32_t serial;
	uint8_t level, reason;
	bool tail, is_tracked;
};

_Static_assert(sizeof(struct note) <= sizeof(((struct scap_spool_record *)NULL)->note),
	       "a note must fit its record");

uint32_t scap_pager_block_size(size_t shard_memory)
{
	uint32_t size = SCAP_SPOOL_LEAST_BLOCK;

	while (size < SCAP_SPOOL_MOST_BLOCK &&
	       (size_t)size * 2 * SHARD_MEMORY_PER_BLOCK <= shard_memory)
		size *= 2;
	return shard_memory < LEAST_SHARD_MEMORY ? 0 : size;
}

static uint32_t block_size(const struct scap_pager *pager)
{
	return scap_spool_block_size(pager->shard->paging.spool);
}

bool scap_pager_init(struct scap_pager *pager, struct scap_shard *shard, struct scap_error *error)
{
	*pager = (struct scap_pager){ .shard = shard };
	pager->out = scap_memory_reserve((size_t)2 * block_size(pager));
	if (!pager->out)
		return scap_fail(error, "cannot reserve memory: %m; lower memory");
	pager->in = (void *)((uint8_t *)pager->out + block_size(pager));
	return true;
}

void scap_pager_destroy(struct scap_pager *pager)
{
	scap_memory_release(pager->out, (size_t)2 * block_size(pager));
}

/* Moves a block's worth from outgoing to writing, where nobody else touches them. */
static void set_aside(struct scap_shard *shard, int index, uint32_t room)
{
	struct scap_spill *spill = &shard->paging.spills[index];

	while (spill->outgoing.first) {
		uint32_t size =
			scap_spool_record_size(spill->outgoing.first->view.frame.captured_len);

		if (size > room)
			break;
		room -= size;
		scap_fifo_append(&spill->writing, scap_paging_pop(&shard->paging, index));
	}
}

static void pack(struct scap_spool_block *block, const struct scap_held_packet *packet)
{
	scap_spool_block_begin(block);
	for (; packet; packet = packet->next) {
		struct scap_spool_record *record =
			scap_spool_block_add(block, packet->view.number, &packet->view.frame);
		struct note note;

		memset(&note, 0, sizeof(note));
		note.segment = packet->segment;
		note.flow_number = packet->flow ? packet->flow->core.number : packet->flow_number;
		note.is_tracked = packet->flow != NULL;
		note.serial = packet->serial;
		note.level = packet->level;
		note.reason = packet->reason;
		note.tail = packet->tail;
		memcpy(record->note, &note, sizeof(note));
	}
}

/* change is 1 for a packet that goes to the disk, and -1 for one that comes back. */
static void count_untracked(struct scap_shard *shard, const struct scap_held_packet *packet,
			    int change)
{
	const struct scap_feed_flow *flow = scap_store_pinned_by(&shard->store, packet);
	struct scap_untracked_on_disk *on_disk;

	if (!flow) {
		shard->paging.flowless += (uint64_t)change;
		return;
	}
	on_disk = scap_store_on_disk(&shard->store, flow);
	on_disk->packets[packet->segment.side] += (uint32_t)change;
	on_disk->bytes[packet->segment.side] += (uint64_t)change * packet->segment.len;
}

static void note_on_disk(struct scap_shard *shard, int spill, const struct scap_held_packet *packet)
{
	uint64_t time_ns = packet->view.frame.time_ns;
	struct scap_skip extent = scap_skip_of(&packet->segment);
	struct scap_spilled *spilled;

	shard->paging.on_disk++;
	shard->paging.spills[spill].on_disk++;
	shard->store.counters.paged++;
	if (!packet->flow) {
		scap_span_add(&shard->paging.untracked, 1, time_ns, time_ns);
		count_untracked(shard, packet, 1);
		return;
	}
	spilled = &packet->flow->cold->spilled;
	if (time_ns < spilled->on_disk_from_ns ||
	    !(spilled->on_disk[0].packets + spilled->on_disk[1].packets))
		spilled->on_disk_from_ns = time_ns;
	spilled->packets_on_disk[scap_spill_kind(spill)]++;
	scap_skip_add(&spilled->on_disk[packet->segment.side], &extent);
}

static void note_off_disk(struct scap_shard *shard, int spill,
			  const struct scap_held_packet *packet)
{
	const struct scap_segment *segment = &packet->segment;
	struct scap_skip *on_disk;

	shard->paging.on_disk--;
	shard->paging.spills[spill].on_disk--;
	if (!packet->flow) {
		shard->paging.untracked.packets--;
		count_untracked(shard, packet, -1);
		return;
	}
	packet->flow->cold->spilled.packets_on_disk[scap_spill_kind(spill)]--;
	on_disk = &packet->flow->cold->spilled.on_disk[segment->side];
	on_disk->packets--;
	on_disk->bytes -= segment->len;
	if (segment->offset == on_disk->from)
		on_disk->from = SCAP_MIN(on_disk->from + segment->len, on_disk->to);
	if (!on_disk->bytes)
		on_disk->from = on_disk->to;
}

static void finish_write(struct scap_shard *shard, int index, uint32_t slot)
{
	struct scap_spill *spill = &shard->paging.spills[index];
	struct scap_held_packet *packet;

	if (spill->blocks++)
		scap_spool_slot(shard->paging.spool, spill->last_slot)->next = slot;
	else
		spill->first_slot = slot;
	spill->last_slot = slot;
	while ((packet = scap_fifo_pop(&spill->writing))) {
		note_on_disk(shard, index, packet);
		scap_store_free(&shard->store, packet);
	}
}

static void undo_write(struct scap_spill *spill)
{
	for (const struct scap_held_packet *packet = spill->writing.first; packet;
	     packet = packet->next)
		scap_spill_count_outgoing(spill, packet, 1);
	spill->writing.last->next = spill->outgoing.first;
	if (!spill->outgoing.first)
		spill->outgoing.last = spill->writing.last;
	spill->outgoing.first = spill->writing.first;
	spill->writing.first = NULL;
	spill->parts_to_shed = (1 << SCAP_SPILL_PARTS) - 1;
}

bool scap_pager_write(struct scap_pager *pager)
{
	struct scap_shard *shard = pager->shard;
	const struct scap_held_packet *first = NULL;
	uint32_t slot = 0;
	bool written;
	int index;

	pthread_mutex_lock(&shard->lock);
	shard->paging.disk = scap_spool_state(shard->paging.spool);
	index = shard->paging.closed ? SCAP_NO_SPILL : scap_paging_next_write(&shard->paging);
	if (index != SCAP_NO_SPILL) {
		set_aside(shard, index, block_size(pager) - (uint32_t)sizeof(*pager->out));
		first = shard->paging.spills[index].writing.first;
	}
	shard->paging.writer_sleeps = !first;
	pthread_mutex_unlock(&shard->lock);
	if (!first)
		return false;
	pack(pager->out, first);
	written = scap_spool_write(shard->paging.spool, pager->out, &slot);

	pthread_mutex_lock(&shard->lock);
	if (!shard->paging.closed && written)
		finish_write(shard, index, slot);
	else if (!shard->paging.closed)
		undo_write(&shard->paging.spills[index]);
	shard->paging.disk = scap_spool_state(shard->paging.spool);
	shard->shedder.peak_step =
		SCAP_MAX(shard->shedder.peak_step, written ? SCAP_STEP_PAGE : SCAP_STEP_CALM);
	scap_paging_prompt(&shard->paging);
	scap_shard_unlock(shard);
	return true;
}

static bool unpack(struct scap_shard *shard, int spill, const struct scap_spool_record *record)
{
	struct scap_feed_packet view = { { (const uint8_t *)(record + 1), record->time_ns,
					   record->captured_len, record->wire_len, record->flags },
					 record->number };
	struct scap_held_packet *packet;
	struct note note;

	memcpy(&note, record->note, sizeof(note));
	packet = scap_store_copy(&shard->store, &view, note.level,
				 spill == SCAP_DEFERRED_SPILL ? SCAP_PLACE_DEFERRED :
								SCAP_PLACE_SPILL);
	if (!packet)
		return false;
	if (note.is_tracked)
		packet->flow = (struct scap_feed_flow *)scap_flow_table_at(&shard->store.flows,
									   note.flow_number);
	else
		packet->flow_number = note.flow_number;
	packet->serial = note.serial;
	packet->segment = note.segment;
	packet->reason = note.reason;
	packet->tail = note.tail;
	note_off_disk(shard, spill, packet);
	scap_refill_with(shard, spill, packet);
	return true;
}

/* With nothing for the engine to work off, no room would ever come by itself. */
static bool force_room(struct scap_shard *shard)
{
	for (int spill = 0; !shard->queue.count && !shard->gathering.count && spill < SCAP_SPILLS;
	     spill++)
		if (scap_unpage_oldest(&shard->shedder, spill))
			return true;
	return false;
}

static void drop_first_block(struct scap_shard *shard, struct scap_spill *spill)
{
	spill->blocks--;
	spill->first_slot = scap_spool_slot(shard->paging.spool, spill->first_slot)->next;
}

/* A whole block at once would have a full memory shed far more than the pace calls for. */
static bool is_ahead_of_pace(const struct scap_paging *paging, int spill)
{
	return paging->is_paced && spill != SCAP_DEFERRED_SPILL &&
	       !scap_paging_is_due(paging, spill, 0) && scap_paging_next_read(paging) <= spill;
}

/* Returns false if the rest of the block must wait for room, or the shard is closed. */
static bool load(struct scap_pager *pager)
{
	struct scap_shard *shard = pager->shard;
	bool goes_on = true;

	while (pager->unloaded && goes_on) {
		pthread_mutex_lock(&shard->lock);
		goes_on =
			!shard->paging.closed && !is_ahead_of_pace(&shard->paging, pager->in_spill);
		for (int i = 0; pager->unloaded && goes_on && i < PACKETS_PER_LOCK; i++) {
			if (unpack(shard, pager->in_spill, pager->unloaded))
				pager->unloaded = scap_spool_block_next(pager->in, pager->unloaded);
			else
				goes_on = force_room(shard);
		}
		if (!pager->unloaded)
			drop_first_block(shard, &shard->paging.spills[pager->in_spill]);
		scap_shard_unlock(shard);
	}
	if (goes_on)
		scap_spool_free(shard->paging.spool, pager->in_slot);
	return goes_on;
}

bool scap_pager_read(struct scap_pager *pager)
{
	struct scap_shard *shard = pager->shard;
	int index;

	if (pager->unloaded)
		return load(pager);
	pthread_mutex_lock(&shard->lock);
	index = shard->paging.closed ? SCAP_NO_SPILL : scap_paging_next_read(&shard->paging);
	shard->paging.reader_sleeps = index == SCAP_NO_SPILL;
	if (index != SCAP_NO_SPILL)
		pager->in_slot = shard->paging.spills[index].first_slot;
	pthread_mutex_unlock(&shard->lock);
	if (index == SCAP_NO_SPILL)
		return false;
	if (scap_spool_read(shard->paging.spool, pager->in_slot, pager->in)) {
		pager->in_spill = index;
		pager->unloaded = scap_spool_block_next(pager->in, NULL);
		return load(pager);
	}
	pthread_mutex_lock(&shard->lock);
	scap_unpage_disk(&shard->shedder, SCAP_REASON_SPOOL);
	scap_shard_unlock(shard);
	return true;
}

static void *keep_writing(void *argument)
{
	struct scap_pager *pager = argument;

	while (!pager->stops)
		if (!scap_pager_write(pager) &&
		    !scap_semaphore_wait(&pager->shard->paging.write_wanted, IDLE_MS))
			scap_spool_shrink(pager->shard->paging.spool);
	return NULL;
}

static void *keep_reading(void *argument)
{
	struct scap_pager *pager = argument;

	while (!pager->stops)
		if (!scap_pager_read(pager))
			scap_semaphore_wait(&pager->shard->paging.read_wanted,
					    pager->unloaded ? NO_ROOM_MS : IDLE_MS);
	return NULL;
}

bool scap_pager_start(struct scap_pager *pager, struct scap_error *error)
{
	for (; pager->running < 2; pager->running++)
		if (!scap_thread_start(&pager->threads[pager->running],
				       pager->running ? "scap-page-in" : "scap-page-out",
				       pager->running ? keep_reading : keep_writing, pager, error))
			return false;
	return true;
}

bool scap_pager_stop(struct scap_pager *pager)
{
	struct timespec deadline;

	pager->stops = true;
	sem_post(&pager->shard->paging.write_wanted);
	sem_post(&pager->shard->paging.read_wanted);
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += STOP_SECONDS;
	while (pager->running &&
	       pthread_timedjoin_np(pager->threads[pager->running - 1], NULL, &deadline) == 0)
		pager->running--;
	return !pager->running;
}
