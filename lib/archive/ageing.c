/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/archive/ageing.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/archive/rank.h"
#include "lib/archive/reader.h"
#include "lib/base/log_file.h"

#define MOST_FLOWS (1U << 21)
#define MOST_PACKETS (1U << 24)
#define RECORD_OVERHEAD (sizeof(struct scap_pcapng_packet) + sizeof(uint32_t))

struct flow {
	union scap_flow_key key;
	struct scap_archive_removal removal;
	uint32_t lot;
	uint32_t smallest; /* the number of its smallest packet plus one */
	uint16_t least_rank;
	uint32_t last_kept; /* the packet's number plus one */
	uint8_t marks;
};

struct packet {
	uint32_t flow, len;
	uint16_t rank;
	uint8_t grade;
};

/* The first pass ranks every packet, and the second copies those that are kept. */
struct work {
	const struct scap_archive_ageing *ageing;
	struct scap_archive_input inputs[SCAP_ARCHIVE_MOST_MERGED];
	struct scap_archive_decoder decoder;
	struct scap_key_map flows;
	struct packet *packets;
	uint32_t count, capacity, copied;
	uint64_t sizes[SCAP_ARCHIVE_WHOLE]; /* by rank */
	struct scap_archive_output *output;
	struct scap_archive_chunk *chunk;
	uint8_t grades[SCAP_ARCHIVE_CHUNK_SIZE / RECORD_OVERHEAD]; /* of its packets */
};

static bool fail_with(int number)
{
	errno = number;
	return false;
}

static bool make_room(struct work *work)
{
	uint32_t capacity = SCAP_MAX(2 * work->capacity, 4096);
	struct packet *packets;

	if (work->count < work->capacity)
		return true;
	packets = capacity <= MOST_PACKETS ?
			  reallocarray(work->packets, capacity, sizeof(*packets)) :
			  NULL;
	if (!packets)
		return false;
	work->packets = packets;
	work->capacity = capacity;
	return true;
}

static bool rank_packet(void *context, const struct scap_archive_input *input,
			const struct scap_archive_record *record, uint64_t offset)
{
	struct work *work = context;
	const struct scap_archive_summary *summary = &work->output->summary;
	struct scap_packet packet;
	struct flow *flow;
	uint16_t rank;

	(void)input, (void)offset;
	if (*work->ageing->gives_up)
		return fail_with(ECANCELED);
	scap_archive_decode(&work->decoder, &record->frame, &packet);
	flow = scap_key_map_add(&work->flows, &packet.key);
	if (!flow || !make_room(work))
		return fail_with(ENOMEM);
	if (!flow->smallest) {
		flow->lot = scap_archive_lot_of_flow(summary->salt, &packet.key);
		flow->least_rank = UINT16_MAX;
		flow->marks = (uint8_t)scap_archive_marks_find(work->ageing->marks, &packet.key,
							       summary->start_ns, summary->end_ns);
	}
	if (!flow->smallest || record->frame.captured_len < work->packets[flow->smallest - 1].len)
		flow->smallest = work->count + 1;
	flow->removal.packets += record->removal.packets;
	flow->removal.bytes += record->removal.bytes;
	rank = scap_archive_rank(summary->strategy, flow->lot, record->grade, &record->frame);
	flow->least_rank = SCAP_MIN(flow->least_rank, rank);
	work->packets[work->count++] =
		(struct packet){ scap_key_map_number(&work->flows, flow),
				 record->frame.captured_len, rank, record->grade };
	return true;
}

/* While a flow keeps its first payload, it keeps a packet in each segment to say what is gone. */
static void choose_witnesses(struct work *work)
{
	for (uint32_t i = 0; i < work->flows.count; i++) {
		const struct flow *flow = scap_key_map_at(&work->flows, i);
		uint16_t rank = scap_archive_rank(SCAP_AGEING_CUTOFF, flow->lot,
						  SCAP_GRADE_FIRST_PAYLOAD, NULL);

		if (rank < flow->least_rank)
			work->packets[flow->smallest - 1].rank = rank;
	}
}

/* Returns the kind of mark that keeps a packet above the level, or SCAP_ARCHIVE_MARKS. */
static int kind_sparing(const struct work *work, const struct packet *packet)
{
	const struct flow *flow = scap_key_map_at(&work->flows, packet->flow);
	int kind = 0;

	while (kind < SCAP_ARCHIVE_MARKS &&
	       !(flow->marks >> kind & 1 &&
		 packet->rank < work->output->summary.marked_levels[kind]))
		kind++;
	return kind;
}

static bool is_kept(const struct work *work, const struct packet *packet)
{
	return packet->rank < work->output->summary.level ||
	       kind_sparing(work, packet) < SCAP_ARCHIVE_MARKS;
}

/* Marked flows that take more than their share are cut too, so that the longest give way first. */
static uint32_t lower_marked_level(struct work *work, int kind)
{
	uint64_t size = 0;

	for (const struct packet *packet = work->packets; packet < work->packets + work->count;
	     packet++)
		if (packet->rank >= work->output->summary.level &&
		    kind_sparing(work, packet) == kind) {
			work->sizes[packet->rank] += packet->len + RECORD_OVERHEAD;
			size += packet->len + RECORD_OVERHEAD;
		}
	return scap_archive_level_for(work->sizes, size / 4);
}

static void count_removals(struct work *work)
{
	struct scap_archive_summary *summary = &work->output->summary;

	for (uint32_t i = 0; i < work->count; i++) {
		const struct packet *packet = &work->packets[i];
		struct flow *flow = scap_key_map_at(&work->flows, packet->flow);

		if (!is_kept(work, packet)) {
			flow->removal.packets++;
			flow->removal.bytes += packet->len;
			summary->removed_packets++;
			summary->removed_bytes += packet->len;
			continue;
		}
		flow->last_kept = i + 1;
		if (packet->rank >= summary->level)
			summary->spared[kind_sparing(work, packet)] +=
				packet->len + RECORD_OVERHEAD;
	}
	for (uint32_t i = 0; i < work->flows.count; i++)
		summary->removed_flows +=
			!((const struct flow *)scap_key_map_at(&work->flows, i))->last_kept;
}

static bool flush_chunk(struct work *work)
{
	memcpy(scap_archive_chunk_grades(work->chunk), work->grades, work->chunk->packets);
	return !work->chunk->packets || scap_archive_output_append(work->output, &work->chunk, 1);
}

static bool copy_packet(void *context, const struct scap_archive_input *input,
			const struct scap_archive_record *record, uint64_t offset)
{
	struct work *work = context;
	const struct packet *packet = &work->packets[work->copied];
	const struct scap_archive_removal *removal;
	const struct flow *flow;

	(void)input, (void)offset;
	if (*work->ageing->gives_up)
		return fail_with(ECANCELED);
	/* A failing disk may not give the same twice. */
	if (work->copied++ == work->count || packet->len != record->frame.captured_len)
		return fail_with(EIO);
	flow = scap_key_map_at(&work->flows, packet->flow);
	if (!is_kept(work, packet))
		return true;
	removal = flow->last_kept == work->copied && flow->removal.packets ? &flow->removal : NULL;
	if (!work->chunk->packets || !scap_archive_chunk_add(work->chunk, SCAP_ARCHIVE_CHUNK_SIZE,
							     &record->frame, removal)) {
		if (!flush_chunk(work))
			return false;
		scap_archive_chunk_begin(work->chunk, 0, record->order_ns);
		scap_archive_chunk_add(work->chunk, SCAP_ARCHIVE_CHUNK_SIZE, &record->frame,
				       removal);
	}
	work->grades[work->chunk->packets - 1] = packet->grade;
	return true;
}

static void sum_up(const struct scap_archive_ageing *ageing, struct scap_archive_summary *sum)
{
	const struct scap_archive_summary *first = &ageing->segments[0].summary;

	*sum = (struct scap_archive_summary){
		.id = ageing->id,
		.salt = first->salt,
		.start_ns = first->start_ns,
		.end_ns = first->end_ns,
		.level = first->level,
		.lanes = 1,
		.strategy = first->strategy,
		.origin = first->origin,
	};
	for (size_t i = 0; i < ageing->step.count; i++) {
		const struct scap_archive_summary *part = &ageing->segments[i].summary;

		if (part->start_ns > sum->end_ns)
			scap_archive_add_gap(sum, (struct scap_archive_gap){ sum->end_ns + 1,
									     part->start_ns - 1, 0,
									     SCAP_MISSED_STOP });
		for (int gap = 0; gap < part->gap_count; gap++)
			scap_archive_add_gap(sum, part->gaps[gap]);
		sum->end_ns = SCAP_MAX(sum->end_ns, part->end_ns);
		sum->removed_packets += part->removed_packets;
		sum->removed_bytes += part->removed_bytes;
		sum->removed_flows += part->removed_flows;
		sum->level = SCAP_MIN(sum->level, part->level);
		for (int kind = 0; kind < SCAP_ARCHIVE_MARKS; kind++)
			sum->marked_levels[kind] =
				SCAP_MAX(sum->marked_levels[kind], part->marked_levels[kind]);
		sum->replaces[i] = part->id;
	}
}

static void note_damage(const struct work *work)
{
	const struct scap_archive_ageing *ageing = work->ageing;

	for (size_t i = 0; i < ageing->step.count; i++) {
		const struct scap_archive_segment *segment = &ageing->segments[i];

		if (!work->inputs[i].damaged_at)
			continue;
		scap_log(ageing->log, SCAP_LOG_WARNING,
			 "%s is damaged, missing or no plain file; ageing keeps what can be read",
			 scap_archive_path(ageing->directory, segment->name).text);
		scap_archive_add_gap(&work->output->summary,
				     (struct scap_archive_gap){ segment->summary.start_ns,
								segment->summary.end_ns, 0,
								SCAP_MISSED_DAMAGE });
	}
}

static bool write_draft(struct work *work)
{
	const struct scap_archive_ageing *ageing = work->ageing;
	int directory_fd = ageing->directory->fd, why;
	bool ok;

	unlinkat(directory_fd, SCAP_ARCHIVE_DRAFT_NAME, 0);
	if (!scap_archive_output_create(work->output, directory_fd, SCAP_ARCHIVE_DRAFT_NAME))
		return false;
	scap_archive_chunk_begin(work->chunk, 0, 0);
	ok = scap_archive_read(work->inputs, ageing->step.count, copy_packet, work) &&
	     (work->copied == work->count || fail_with(EIO)) && flush_chunk(work);
	why = errno;
	if (scap_archive_output_close(work->output) && ok)
		return true;
	why = ok ? errno : why;
	unlinkat(directory_fd, SCAP_ARCHIVE_DRAFT_NAME, 0);
	scap_archive_contents_free(work->output->contents);
	return fail_with(why);
}

static bool age(struct work *work)
{
	const struct scap_archive_ageing *ageing = work->ageing;
	struct scap_archive_summary *summary = &work->output->summary;
	enum scap_archive_mark kind = ageing->step.kind;

	sum_up(ageing, summary);
	scap_archive_decoder_set(&work->decoder, &summary->origin);
	if (!scap_archive_read(work->inputs, ageing->step.count, rank_packet, work))
		return false;
	note_damage(work);
	if (summary->strategy == SCAP_AGEING_CUTOFF)
		choose_witnesses(work);
	summary->level = SCAP_MIN(summary->level, ageing->step.level);
	if (kind < SCAP_ARCHIVE_MARKS) {
		uint32_t level = lower_marked_level(work, (int)kind);

		summary->marked_levels[kind] = SCAP_MIN(summary->marked_levels[kind], level);
	}
	count_removals(work);
	return write_draft(work);
}

bool scap_archive_age(const struct scap_archive_ageing *ageing, struct scap_archive_output *output)
{
	struct work *work = calloc(1, sizeof(*work));
	size_t opened = 0;
	bool ok;
	int why;

	if (!work)
		return false;
	work->ageing = ageing;
	*output = (struct scap_archive_output){ .fd = -1 };
	work->output = output;
	work->chunk = aligned_alloc(SCAP_ARCHIVE_PAGE, SCAP_ARCHIVE_CHUNK_SIZE);
	scap_key_map_init(&work->flows, sizeof(struct flow), MOST_FLOWS);
	for (ok = work->chunk; ok && opened < ageing->step.count; opened++) {
		const struct scap_archive_segment *segment = &ageing->segments[opened];
		int fd = scap_archive_segment_open(ageing->directory, segment, O_RDONLY);

		/* One that is lost reads as all damage, or it would stop ageing for good. */
		ok = fd >= 0 || scap_archive_segment_is_lost(errno);
		if (fd >= 0)
			scap_file_try_direct_io(fd);
		work->inputs[opened] = (struct scap_archive_input){
			.summary = &segment->summary, .fd = fd, .extent = SCAP_ARCHIVE_EVERYWHERE
		};
	}
	ok = ok && age(work);
	why = errno;
	while (opened--)
		if (work->inputs[opened].fd >= 0)
			close(work->inputs[opened].fd);
	scap_key_map_free(&work->flows);
	free(work->packets);
	free(work->chunk);
	free(work);
	return ok || fail_with(why);
}
