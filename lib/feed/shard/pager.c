/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/shard/pager.h"

#include <string.h>

#include "lib/base/system.h"

#define LANE_MEMORY_PER_BLOCK 16
#define LEAST_LANE_MEMORY (8 * (size_t)SCAP_SPOOL_LEAST_BLOCK)
#define PACKETS_PER_LOCK 64
#define IDLE_MS 1000
#define NO_ROOM_MS 2
#define STOP_SECONDS 5

/* What a record's note holds: enough to put the packet back in its flow. */
struct note {
	struct scap_segment segment;
	uint32_t flow_number; /* 0 for none */
	uint32_t serial;
	uint8_t level, form;
	bool tail;
};

_Static_assert(sizeof(struct note) <= sizeof(((struct scap_spool_record *)NULL)->note),
	       "a note must fit its record");

uint32_t scap_pager_block_size(size_t lane_memory)
{
	uint32_t size = SCAP_SPOOL_LEAST_BLOCK;

	while (size < SCAP_SPOOL_MOST_BLOCK &&
	       (size_t)size * 2 * LANE_MEMORY_PER_BLOCK <= lane_memory)
		size *= 2;
	return lane_memory < LEAST_LANE_MEMORY ? 0 : size;
}

static uint32_t block_size(const struct scap_pager *pager)
{
	return scap_spool_block_size(pager->lane->config.spool);
}

bool scap_pager_init(struct scap_pager *pager, struct scap_lane *lane, struct scap_error *error)
{
	*pager = (struct scap_pager){ .lane = lane };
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
static void set_aside(struct scap_lane *lane, int index, uint32_t room)
{
	struct scap_spill *spill = &lane->paging.spills[index];

	while (spill->outgoing.first) {
		uint32_t size =
			scap_spool_record_size(spill->outgoing.first->view.frame.captured_len);

		if (size > room)
			break;
		room -= size;
		scap_fifo_append(&spill->writing, scap_paging_pop(lane, index));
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
		note.flow_number = packet->flow ? packet->flow->core.number : 0;
		note.serial = packet->serial;
		note.level = packet->level;
		note.form = packet->form;
		note.tail = packet->tail;
		memcpy(record->note, &note, sizeof(note));
	}
}

static void note_on_disk(struct scap_lane *lane, int spill, const struct scap_held_packet *packet)
{
	uint64_t time_ns = packet->view.frame.time_ns;
	struct scap_skip extent = scap_skip_of(&packet->segment);
	struct scap_absence *away;

	lane->paging.on_disk++;
	lane->paging.spills[spill].on_disk++;
	lane->counters.paged++;
	if (!packet->flow) {
		scap_span_add(&lane->paging.untracked, 1, time_ns, time_ns);
		return;
	}
	away = &packet->flow->away;
	if (time_ns < away->on_disk_from_ns ||
	    !(away->on_disk[0].packets + away->on_disk[1].packets))
		away->on_disk_from_ns = time_ns;
	away->packets_on_disk[scap_spill_kind(spill)]++;
	scap_skip_add(&away->on_disk[packet->segment.side], &extent);
}

static void note_off_disk(struct scap_lane *lane, int spill, const struct scap_held_packet *packet)
{
	const struct scap_segment *segment = &packet->segment;
	struct scap_skip *on_disk;

	lane->paging.on_disk--;
	lane->paging.spills[spill].on_disk--;
	if (!packet->flow) {
		lane->paging.untracked.packets--;
		return;
	}
	packet->flow->away.packets_on_disk[scap_spill_kind(spill)]--;
	on_disk = &packet->flow->away.on_disk[segment->side];
	on_disk->packets--;
	on_disk->bytes -= segment->len;
	if (segment->offset == on_disk->from)
		on_disk->from = SCAP_MIN(on_disk->from + segment->len, on_disk->to);
	if (!on_disk->bytes)
		on_disk->from = on_disk->to;
}

static void finish_write(struct scap_lane *lane, int index, uint32_t slot)
{
	struct scap_spill *spill = &lane->paging.spills[index];
	struct scap_held_packet *packet;

	if (spill->blocks++)
		scap_spool_slot(lane->config.spool, spill->last_slot)->next = slot;
	else
		spill->first_slot = slot;
	spill->last_slot = slot;
	while ((packet = scap_fifo_pop(&spill->writing))) {
		note_on_disk(lane, index, packet);
		scap_lane_free(lane, packet);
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
	spill->has_payload = true;
}

bool scap_pager_write(struct scap_pager *pager)
{
	struct scap_lane *lane = pager->lane;
	const struct scap_held_packet *first = NULL;
	uint32_t slot = 0;
	bool written;
	int index;

	pthread_mutex_lock(&lane->lock);
	lane->paging.disk = scap_spool_state(lane->config.spool);
	index = lane->paging.closed ? SCAP_NO_SPILL : scap_paging_next_write(lane);
	if (index != SCAP_NO_SPILL) {
		set_aside(lane, index, block_size(pager) - (uint32_t)sizeof(*pager->out));
		first = lane->paging.spills[index].writing.first;
	}
	lane->paging.writer_sleeps = !first;
	pthread_mutex_unlock(&lane->lock);
	if (!first)
		return false;
	pack(pager->out, first);
	written = scap_spool_write(lane->config.spool, pager->out, &slot);

	pthread_mutex_lock(&lane->lock);
	if (!lane->paging.closed && written)
		finish_write(lane, index, slot);
	else if (!lane->paging.closed)
		undo_write(&lane->paging.spills[index]);
	lane->paging.disk = scap_spool_state(lane->config.spool);
	lane->peak_step = SCAP_MAX(lane->peak_step, written ? SCAP_STEP_PAGE : SCAP_STEP_CALM);
	scap_paging_prompt(lane);
	scap_lane_unlock(lane);
	return true;
}

static bool unpack(struct scap_lane *lane, int spill, const struct scap_spool_record *record)
{
	struct scap_feed_packet view = { { (const uint8_t *)(record + 1), record->time_ns,
					   record->captured_len, record->wire_len, record->flags },
					 record->number };
	struct scap_held_packet *packet;
	struct note note;

	memcpy(&note, record->note, sizeof(note));
	packet = scap_lane_copy(lane, &view, note.level,
				spill == SCAP_DEFERRED_SPILL ? SCAP_PLACE_DEFERRED :
							       SCAP_PLACE_SPILL);
	if (!packet)
		return false;
	if (note.flow_number)
		packet->flow =
			(struct scap_feed_flow *)scap_flow_table_at(&lane->flows, note.flow_number);
	packet->serial = note.serial;
	packet->segment = note.segment;
	packet->form = note.form;
	packet->tail = note.tail;
	note_off_disk(lane, spill, packet);
	scap_paging_bring_back(lane, spill, packet);
	return true;
}

/* With nothing for the engine to work off, no room would ever come by itself. */
static bool force_room(struct scap_lane *lane)
{
	for (int spill = 0; !lane->queue.count && !lane->gathering.count && spill < SCAP_SPILLS;
	     spill++)
		if (scap_unpage_oldest(lane, spill))
			return true;
	return false;
}

static void drop_first_block(struct scap_lane *lane, struct scap_spill *spill)
{
	spill->blocks--;
	spill->first_slot = scap_spool_slot(lane->config.spool, spill->first_slot)->next;
}

/* Returns false if the rest of the block must wait for room, or the lane is closed. */
static bool load(struct scap_pager *pager)
{
	struct scap_lane *lane = pager->lane;
	bool goes_on = true;

	while (pager->unloaded && goes_on) {
		pthread_mutex_lock(&lane->lock);
		goes_on = !lane->paging.closed;
		for (int i = 0; pager->unloaded && goes_on && i < PACKETS_PER_LOCK; i++) {
			if (unpack(lane, pager->in_spill, pager->unloaded))
				pager->unloaded = scap_spool_block_next(pager->in, pager->unloaded);
			else
				goes_on = force_room(lane);
		}
		if (!pager->unloaded)
			drop_first_block(lane, &lane->paging.spills[pager->in_spill]);
		scap_lane_unlock(lane);
	}
	if (goes_on)
		scap_spool_free(lane->config.spool, pager->in_slot);
	return goes_on;
}

bool scap_pager_read(struct scap_pager *pager)
{
	struct scap_lane *lane = pager->lane;
	int index;

	if (pager->unloaded)
		return load(pager);
	pthread_mutex_lock(&lane->lock);
	index = lane->paging.closed ? SCAP_NO_SPILL : scap_paging_next_read(lane);
	lane->paging.reader_sleeps = index == SCAP_NO_SPILL;
	if (index != SCAP_NO_SPILL)
		pager->in_slot = lane->paging.spills[index].first_slot;
	pthread_mutex_unlock(&lane->lock);
	if (index == SCAP_NO_SPILL)
		return false;
	if (scap_spool_read(lane->config.spool, pager->in_slot, pager->in)) {
		pager->in_spill = index;
		pager->unloaded = scap_spool_block_next(pager->in, NULL);
		return load(pager);
	}
	pthread_mutex_lock(&lane->lock);
	scap_unpage_disk(lane, SCAP_REASON_SPOOL);
	scap_lane_unlock(lane);
	return true;
}

static void *keep_writing(void *argument)
{
	struct scap_pager *pager = argument;

	while (!pager->stops)
		if (!scap_pager_write(pager) &&
		    !scap_semaphore_wait(&pager->lane->paging.write_wanted, IDLE_MS))
			scap_spool_shrink(pager->lane->config.spool);
	return NULL;
}

static void *keep_reading(void *argument)
{
	struct scap_pager *pager = argument;

	while (!pager->stops)
		if (!scap_pager_read(pager))
			scap_semaphore_wait(&pager->lane->paging.read_wanted,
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
	sem_post(&pager->lane->paging.write_wanted);
	sem_post(&pager->lane->paging.read_wanted);
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += STOP_SECONDS;
	while (pager->running &&
	       pthread_timedjoin_np(pager->threads[pager->running - 1], NULL, &deadline) == 0)
		pager->running--;
	return !pager->running;
}
