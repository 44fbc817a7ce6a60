/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/agent/follow.h"

#include <poll.h>

#include "lib/base/system.h"
#include "tools/archive/gaps.h"
#include "tools/archive/view.h"

#define POLL_MS 200
#define STALL_MS 30000

/* Of a time this recent, a sensor that is starting may yet have packets. */
#define START_NS (3 * SCAP_NS_PER_S)

/* Only the newest segments have packets that a round reads and leaves to the next. */
#define MOST_BOOKMARKS 8

/* A segment has only packets of earlier rounds before this page. */
struct bookmark {
	uint32_t id, page;
};

/* One reading of the archive, up to the time for which it is complete. */
struct round {
	struct traffic *traffic;
	uint64_t from_ns, until_ns;
	const struct view *view;
	struct bookmark bookmarks[MOST_BOOKMARKS]; /* of the last inputs, from the last backwards */
	bool is_over, has_failed;
};

static void note_gap(void *context, const struct scap_archive_gap *gap)
{
	const struct round *round = context;
	uint64_t start_ns = SCAP_MAX(gap->start_ns, round->from_ns);
	uint64_t end_ns = SCAP_MIN(gap->end_ns, round->until_ns - 1);

	if (start_ns <= end_ns)
		round->traffic->sink->miss(round->traffic, start_ns, end_ns, gap_cause_word(gap));
}

static void note_gaps(struct round *round, const struct scap_archive_catalog *catalog)
{
	struct scap_span extent = gaps_extent(catalog);

	if (extent.start_ns)
		note_gap(round,
			 &(struct scap_archive_gap){ 0, extent.start_ns - 1, 0, SCAP_MISSED_STOP });
	gaps_visit_with_ageing(catalog, round->from_ns, round->until_ns, note_gap, round);
	if (catalog->count)
		note_gap(round, &(struct scap_archive_gap){ extent.end_ns + 1, UINT64_MAX, 0,
							    SCAP_MISSED_STOP });
}

static struct bookmark *bookmark_of(struct round *round, const struct scap_archive_input *input)
{
	size_t from_end = round->view->input_count - 1 - (size_t)(input - round->view->inputs);

	return from_end < MOST_BOOKMARKS ? &round->bookmarks[from_end] : NULL;
}

static bool offer_record(void *context, const struct scap_archive_input *input,
			 const struct scap_archive_record *record, uint64_t offset)
{
	struct round *round = context;
	struct bookmark *bookmark = bookmark_of(round, input);

	if (record->order_ns >= round->until_ns && bookmark)
		bookmark->page = SCAP_MIN(bookmark->page, (uint32_t)(offset / SCAP_ARCHIVE_PAGE));
	if (record->order_ns < round->from_ns || record->order_ns >= round->until_ns)
		return true;
	round->has_failed = !traffic_set_link(round->traffic, input->summary->origin.datalink);
	round->is_over = round->has_failed ||
			 !traffic_offer(round->traffic, &record->frame, record->order_ns);
	return !round->is_over;
}

static void skip_to_bookmarks(struct round *round, struct view *view)
{
	for (size_t i = 0; i < view->input_count; i++)
		for (size_t j = 0; j < MOST_BOOKMARKS; j++)
			if (round->bookmarks[j].page &&
			    round->bookmarks[j].id == view->inputs[i].summary->id)
				view->inputs[i].extent.first = round->bookmarks[j].page;
	for (size_t j = 0; j < MOST_BOOKMARKS; j++)
		round->bookmarks[j] = (struct bookmark){ .page = UINT32_MAX };
}

static void finish_input(struct round *round, const struct scap_archive_input *input)
{
	struct bookmark *bookmark = bookmark_of(round, input);
	uint32_t read = (uint32_t)(input->sound_size / SCAP_ARCHIVE_PAGE);

	if (bookmark)
		*bookmark = (struct bookmark){ input->summary->id,
					       SCAP_MIN(bookmark->page,
							SCAP_MAX(read, input->extent.first)) };
	if (input->damaged_at)
		note_gap(round, &(struct scap_archive_gap){ input->summary->start_ns,
							    input->summary->end_ns, 0,
							    SCAP_MISSED_DAMAGE });
}

static void read_round(struct round *round, struct view *view)
{
	const struct scap_archive_catalog *catalog = &view->catalog;

	/* A filter that does not compile must fail also where there are no packets. */
	round->has_failed =
		catalog->count &&
		!traffic_set_link(round->traffic,
				  catalog->list[catalog->count - 1].summary.origin.datalink);
	if (round->has_failed)
		return;
	round->view = view;
	note_gaps(round, catalog);
	skip_to_bookmarks(round, view);
	if (!scap_archive_read(view->inputs, view->input_count, offer_record, round) &&
	    !round->is_over)
		round->has_failed = !ctl_say("out of memory");
	for (size_t i = 0; i < view->input_count; i++)
		finish_input(round, &view->inputs[i]);
}

static uint64_t complete_until(const struct view *view)
{
	return view->is_written ? view_end_ns(view) : scap_clock_ns(CLOCK_REALTIME) - START_NS;
}

bool follow_archive(struct traffic *traffic, const char *path)
{
	static const struct selection everything;
	struct round round = { .traffic = traffic };
	uint32_t moved_ms = scap_clock_ms();

	for (;;) {
		struct view_request request = { &everything, traffic->passed_ns, traffic->until_ns,
						NULL, NULL };
		struct view view;

		round.has_failed = !view_open(&view, path, &request);
		round.from_ns = traffic->passed_ns;
		round.until_ns = SCAP_MIN(complete_until(&view), traffic->until_ns);
		if (!round.has_failed && round.until_ns > round.from_ns)
			read_round(&round, &view);
		view_close(&view);
		if (round.has_failed || round.is_over || !traffic_pass(traffic, round.until_ns))
			return !round.has_failed;
		/* Only now, since passing the results on may have waited for their reader. */
		if (round.until_ns > round.from_ns)
			moved_ms = scap_clock_ms();
		if (scap_clock_ms() - moved_ms > STALL_MS)
			return ctl_say(
				"its archive has stood still for %d s: the engine is stuck, or "
				"the disk fails",
				STALL_MS / 1000);
		poll(NULL, 0, POLL_MS);
	}
}
