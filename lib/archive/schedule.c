/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/archive/schedule.h"

#include <math.h>
#include <string.h>

#include "lib/archive/rank.h"

#define SEGMENTS_PER_ARCHIVE 128
#define LEAST_SEGMENT ((uint64_t)64 << 10)
#define MOST_SEGMENT ((uint64_t)256 << 20)
#define SEGMENT_BYTES_PER_FLOW 256
#define MOST_SEGMENT_FLOWS (1U << 17)
#define SEGMENT_BYTES_PER_POSTING 1024

/* The archive's size is divided by these. */
#define WHOLE_SHARE 8
static const unsigned int mark_shares[] = { [SCAP_ARCHIVE_ALERTED] = 8, [SCAP_ARCHIVE_OWED] = 4 };

/* A quiet link leaves most of each page empty. This much can be had without removing a packet. */
#define LEAST_PADDING (4 * SCAP_ARCHIVE_PAGE)
#define MOST_PACKET_OVERHEAD 64

/* Merged segments get one level, so they must be of about one age and depth. */
#define AGE_PER_MERGED_TRAFFIC 3
#define MOST_DEPTH_RATIO 1.5

/* Finer steps keep a few more alerts, but each of them writes the segment again. */
#define DEPTH_PER_STEP 4

struct survey {
	size_t young; /* the segments from here on are left alone */
	double young_traffic;
	uint64_t unsettled; /* the bytes of those that are only there to await their marks */
	uint64_t spared[SCAP_ARCHIVE_MARKS];
};

struct scap_archive_limits scap_archive_limits_for(uint64_t size)
{
	uint64_t segment =
		SCAP_MIN(SCAP_MAX(size / SEGMENTS_PER_ARCHIVE, LEAST_SEGMENT), MOST_SEGMENT);
	struct scap_archive_limits limits = {
		.size = size,
		.segment_size = segment,
		.segment_flows =
			(uint32_t)SCAP_MIN(segment / SEGMENT_BYTES_PER_FLOW, MOST_SEGMENT_FLOWS),
		.chunk_size = (uint32_t)SCAP_MIN(segment / 4, SCAP_ARCHIVE_CHUNK_SIZE) &
			      ~(SCAP_ARCHIVE_PAGE - 1),
		.batch_size = segment / SEGMENT_BYTES_PER_POSTING,
	};

	limits.reserve = 2 * segment + SCAP_ARCHIVE_MOST_FRAME + scap_archive_index_need(0, 0);
	return limits;
}

static double traffic_of(const struct scap_archive_summary *summary)
{
	return (double)summary->bytes + (double)summary->removed_bytes + 1;
}

static struct survey take_survey(const struct scap_archive_catalog *catalog, uint64_t size,
				 uint64_t settled_ns)
{
	struct survey survey = { .young = catalog->count };
	uint64_t young_size = 0;

	for (size_t i = 0; i < catalog->count; i++)
		for (int kind = 0; kind < SCAP_ARCHIVE_MARKS; kind++)
			survey.spared[kind] += catalog->list[i].summary.spared[kind];
	for (; survey.young; survey.young--) {
		const struct scap_archive_summary *next = &catalog->list[survey.young - 1].summary;

		young_size += next->size;
		if (young_size > size / WHOLE_SHARE) {
			if (next->end_ns < settled_ns ||
			    survey.unsettled + next->size > size / mark_shares[SCAP_ARCHIVE_OWED])
				break;
			survey.unsettled += next->size;
		}
		survey.young_traffic += traffic_of(next);
	}
	survey.spared[SCAP_ARCHIVE_OWED] += survey.unsettled;
	return survey;
}

/* A segment is judged by what it would have to give up next, and not by what it might hold. */
static double depth_of(const struct scap_archive_summary *summary, int kind)
{
	if (kind == SCAP_ARCHIVE_MARKS)
		return scap_archive_depth(summary->strategy, summary->edge);
	return summary->spared[kind] ?
		       scap_archive_depth(summary->strategy, summary->marked_levels[kind]) :
		       0;
}

/* Returns false if no segment has anything of that kind left to give up. */
static bool choose(const struct scap_archive_catalog *catalog, const struct survey *survey,
		   int kind, size_t *chosen, double *chosen_age)
{
	double age = survey->young_traffic, highest = 0;

	for (size_t i = survey->young; i--;) {
		const struct scap_archive_summary *summary = &catalog->list[i].summary;
		double score;

		age += traffic_of(summary);
		score = depth_of(summary, kind) * age;
		if (score > highest) {
			highest = score;
			*chosen = i;
			*chosen_age = age;
		}
	}
	return highest > 0;
}

/*
 * Returns the least product of depth and age of the segments that have lately lost clear text. One
 * that was aged before the young ones began, as its id shows, may have had a smaller archive to
 * fit.
 */
static double least_score(const struct scap_archive_catalog *catalog, const struct survey *survey)
{
	double age = survey->young_traffic, least = INFINITY;
	uint32_t young_id =
		survey->young < catalog->count ? catalog->list[survey->young].summary.id : 0;

	for (size_t i = survey->young; i--;) {
		const struct scap_archive_summary *summary = &catalog->list[i].summary;

		age += traffic_of(summary);
		if (summary->id > young_id && summary->level &&
		    summary->level < SCAP_RANK_CIPHERTEXT)
			least = SCAP_MIN(
				least, scap_archive_depth(summary->strategy, summary->level) * age);
	}
	return least;
}

/*
 * As long as giving up ciphertext is enough, nothing else goes. Otherwise a segment keeps a quarter
 * of its depth, or at once only what others of its age have kept, which saves writing it again.
 */
static uint32_t next_level(const struct scap_archive_summary *summary, double usual_depth)
{
	double depth = scap_archive_depth(summary->strategy, summary->edge) / DEPTH_PER_STEP;

	if (summary->edge > SCAP_RANK_CIPHERTEXT && isinf(usual_depth))
		return SCAP_RANK_CIPHERTEXT;
	return SCAP_MIN(
		scap_archive_level_of_depth(summary->strategy, SCAP_MIN(depth, usual_depth)),
		SCAP_RANK_CIPHERTEXT);
}

static bool choose_padded(const struct scap_archive_catalog *catalog, size_t young, size_t *chosen)
{
	for (size_t i = 0; i < young; i++) {
		const struct scap_archive_summary *summary = &catalog->list[i].summary;
		uint64_t packed = summary->bytes + summary->packets * MOST_PACKET_OVERHEAD;

		if (summary->level == SCAP_ARCHIVE_WHOLE &&
		    summary->size > 2 * packed + LEAST_PADDING) {
			*chosen = i;
			return true;
		}
	}
	return false;
}

static bool is_alike(const struct scap_archive_segment *segment,
		     const struct scap_archive_summary *chosen, uint32_t level)
{
	const struct scap_archive_summary *other = &segment->summary;

	return segment->state == SCAP_SEGMENT_SOUND && other->strategy == chosen->strategy &&
	       other->salt == chosen->salt &&
	       memcmp(&other->origin, &chosen->origin, sizeof(other->origin)) == 0 &&
	       scap_archive_depth(other->strategy, other->level) * MOST_DEPTH_RATIO >=
		       scap_archive_depth(chosen->strategy, level);
}

/* Aged segments are small, and each costs a file and a row of the index. */
static void add_neighbours(const struct scap_archive_catalog *catalog,
			   const struct scap_archive_limits *limits, size_t young, double age,
			   struct scap_archive_step *step)
{
	const struct scap_archive_summary *chosen = &catalog->list[step->first].summary;
	uint64_t size = chosen->size, flows = chosen->flows;
	double traffic = traffic_of(chosen);

	for (int newer = 1; newer >= 0; newer--)
		while (step->count < SCAP_ARCHIVE_MOST_MERGED &&
		       (newer ? step->first + step->count < young : step->first > 0)) {
			const struct scap_archive_segment *next =
				&catalog->list[newer ? step->first + step->count : step->first - 1];

			if (!is_alike(next, chosen, step->level) ||
			    size + next->summary.size > limits->segment_size ||
			    flows + next->summary.flows > limits->segment_flows ||
			    (traffic + traffic_of(&next->summary)) * AGE_PER_MERGED_TRAFFIC > age)
				break;
			size += next->summary.size;
			flows += next->summary.flows;
			traffic += traffic_of(&next->summary);
			step->first -= !newer;
			step->count++;
		}
}

struct scap_archive_step scap_archive_schedule(const struct scap_archive_catalog *catalog,
					       const struct scap_archive_limits *limits,
					       uint64_t settled_ns)
{
	struct survey survey = take_survey(catalog, limits->size, settled_ns);
	struct scap_archive_step step = { .action = SCAP_ARCHIVE_DELETE,
					  .count = 1,
					  .kind = SCAP_ARCHIVE_MARKS,
					  .level = SCAP_ARCHIVE_WHOLE };
	double age = 0;

	if (!catalog->count)
		return (struct scap_archive_step){ .action = SCAP_ARCHIVE_NOTHING };
	/* A segment that cannot be read is kept for its owner until it is among the aged ones. */
	for (size_t i = 0; i + 1 < survey.young; i++)
		if (catalog->list[i].state != SCAP_SEGMENT_SOUND &&
		    catalog->list[i + 1].summary.level < SCAP_ARCHIVE_WHOLE)
			return (struct scap_archive_step){ .action = SCAP_ARCHIVE_DELETE,
							   .first = i,
							   .count = 1 };
	if (!catalog->list[0].summary.packets && survey.young)
		return step;
	for (int kind = 0; kind < SCAP_ARCHIVE_MARKS; kind++)
		if (survey.spared[kind] > limits->size / mark_shares[kind] &&
		    choose(catalog, &survey, kind, &step.first, &age)) {
			step.action = SCAP_ARCHIVE_SHRINK;
			step.kind = kind;
			return step;
		}
	if (choose_padded(catalog, survey.young, &step.first)) {
		step.action = SCAP_ARCHIVE_SHRINK;
	} else if (choose(catalog, &survey, SCAP_ARCHIVE_MARKS, &step.first, &age)) {
		step.action = SCAP_ARCHIVE_SHRINK;
		step.level = next_level(&catalog->list[step.first].summary,
					least_score(catalog, &survey) / age);
		add_neighbours(catalog, limits, survey.young, age, &step);
	}
	return step;
}
