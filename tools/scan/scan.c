/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/scan/scan.h"

#include <netinet/in.h>
#include <string.h>

#include "tools/app/budget.h"

/* How far PCRE2 has come with one pattern in one stream. */
struct progress {
	uint64_t from; /* no match is left to find that starts earlier */
	bool wanted;   /* the prefilter fired, or the last search was undecided */
	bool window_reported;
};

/* A run is a stretch of the stream without a gap. Hyperscan's offsets count from its start. */
struct scan {
	const struct database *database;
	hs_stream_t *hyperscan;
	uint64_t run_start, end;
	unsigned scope;
	size_t window_len;
	char *window;	  /* the run's last bytes */
	uint8_t *settled; /* a bit for each pattern that needs no more searching */
	struct progress progress[];
};

/* One call's view: the window, followed by the new bytes. */
struct pass {
	struct scan *scan;
	stream_t *sd;
	scan_report *report;
	void *argument;
	struct scan_worker *worker;
	const char *data;
	size_t len;
	bool joined; /* worker->subject holds both */
};

struct scan *scan_open(const struct database *database, const stream_t *sd)
{
	size_t progress_size = database->confirmed_count * sizeof(struct progress);
	size_t settled_size = (database->patterns.count + 7) / 8;
	struct scan *scan =
		budget_alloc(sizeof(*scan) + progress_size + settled_size + database->window);

	if (!scan)
		return NULL;
	if (hs_open_stream(database->hyperscan, 0, &scan->hyperscan) != HS_SUCCESS) {
		budget_free(scan);
		return NULL;
	}
	scan->database = database;
	scan->settled = (uint8_t *)scan->progress + progress_size;
	scan->window = (char *)scan->settled + settled_size;
	scan->scope = (sd->hdr.protocol == IPPROTO_TCP ? PATTERN_TCP : 0) |
		      (sd->hdr.protocol == IPPROTO_UDP ? PATTERN_UDP : 0) |
		      (sd->hdr.direction == SCAP_TO_SERVER ? PATTERN_TO_SERVER : PATTERN_TO_CLIENT);
	return scan;
}

void scan_free(struct scan *scan)
{
	if (scan)
		hs_close_stream(scan->hyperscan, NULL, NULL, NULL);
	budget_free(scan);
}

static bool is_sought(const struct scan *scan, size_t index)
{
	unsigned scope = scan->database->patterns.items[index].scope;
	unsigned protocols = scope & (PATTERN_TCP | PATTERN_UDP), directions = scope & ~protocols;

	return !(scan->settled[index / 8] & 1U << index % 8) &&
	       (!protocols || protocols & scan->scope) &&
	       (!directions || directions & scan->scope) &&
	       !(scan->run_start && scan->database->compiled[index].anchored);
}

static void settle(struct scan *scan, size_t index)
{
	scan->settled[index / 8] |= (uint8_t)(1U << index % 8);
}

static uint64_t subject_offset(const struct pass *pass)
{
	return pass->scan->end - pass->scan->window_len;
}

/* Most chunks match nothing, and are never copied. */
static const char *subject(struct pass *pass)
{
	if (!pass->joined) {
		memcpy(pass->worker->subject, pass->scan->window, pass->scan->window_len);
		memcpy(pass->worker->subject + pass->scan->window_len, pass->data, pass->len);
		pass->joined = true;
	}
	return pass->worker->subject;
}

static void announce(struct pass *pass, size_t index, uint64_t offset, const char *limit)
{
	size_t end = offset > subject_offset(pass) ? offset - subject_offset(pass) : 0;
	size_t excerpt_len = SCAP_MIN(end, SCAN_EXCERPT_SIZE);
	struct finding finding = { index, offset, limit, subject(pass) + end - excerpt_len,
				   excerpt_len };

	if (!limit && !pass->scan->database->all_matches)
		settle(pass->scan, index);
	pass->report(pass->sd, &finding, pass->argument);
}

static int on_hyperscan_match(unsigned index, unsigned long long from, unsigned long long to,
			      unsigned flags, void *argument)
{
	struct pass *pass = argument;
	struct scan *scan = pass->scan;
	const struct compiled_pattern *compiled = &scan->database->compiled[index];

	(void)from, (void)flags;
	if (!is_sought(scan, index))
		return 0;
	if (compiled->code)
		scan->progress[compiled->slot].wanted = true;
	else
		announce(pass, index, scan->run_start + to, NULL);
	return 0;
}

static void search_with_pcre(struct pass *pass, size_t index, enum confirm_ending ending)
{
	struct scan *scan = pass->scan;
	const struct compiled_pattern *compiled = &scan->database->compiled[index];
	struct progress *progress = &scan->progress[compiled->slot];
	uint64_t base = subject_offset(pass), end = scan->end + pass->len;
	uint64_t first_visible = base == scan->run_start ? base : base + compiled->context;
	bool doubtful = progress->from < first_visible && !compiled->fits_window;
	struct confirm_search search = { subject(pass), end - base, 0, 0 };
	enum confirm_result result;

	confirmer_grant(pass->worker->confirmer, search.len);
	progress->wanted = false;
	progress->from = SCAP_MAX(progress->from, first_visible);
	while (progress->from < end && is_sought(scan, index)) {
		search.start = progress->from - base;
		result = confirm(pass->worker->confirmer, compiled->code, &search, ending);
		if (result == CONFIRM_UNDECIDED) {
			progress->from = base + search.start;
			progress->wanted = true;
			if (end - progress->from + compiled->context <= scan->database->window)
				break;
			/* Its start is about to leave the window: what there is must do. */
			result = confirm(pass->worker->confirmer, compiled->code, &search,
					 CONFIRM_CUT_SHORT);
			if (result == CONFIRM_NO) {
				doubtful = true;
				break;
			}
		}
		if (result == CONFIRM_YES) {
			announce(pass, index, base + search.end, NULL);
			progress->from = SCAP_MAX(base + search.end, progress->from + 1);
			doubtful = false;
		} else if (result == CONFIRM_TOO_COSTLY) {
			/* Trying again would let one stream take a worker's time for good. */
			settle(scan, index);
			announce(pass, index, end, "work");
			return;
		} else {
			progress->from = end;
		}
	}
	if (doubtful && !progress->window_reported) {
		progress->window_reported = true;
		announce(pass, index, end, "window");
	}
}

static void confirm_candidates(struct pass *pass, enum confirm_ending ending)
{
	const struct database *database = pass->scan->database;

	for (size_t slot = 0; slot < database->confirmed_count; slot++)
		if (pass->scan->progress[slot].wanted &&
		    is_sought(pass->scan, database->confirmed[slot]))
			search_with_pcre(pass, database->confirmed[slot], ending);
}

static struct pass begin_pass(struct scan *scan, stream_t *sd, scan_report *report, void *argument)
{
	return (struct pass){ scan, sd, report, argument, &scan->database->workers[sd->worker],
			      "",   0,	false };
}

static void end_run(struct pass *pass, enum confirm_ending ending)
{
	hs_reset_stream(pass->scan->hyperscan, 0, pass->worker->scratch,
			ending == CONFIRM_STREAM_ENDS ? on_hyperscan_match : NULL, pass);
	confirm_candidates(pass, ending);
}

static void start_run(struct scan *scan, uint64_t offset)
{
	scan->run_start = scan->end = offset;
	scan->window_len = 0;
	for (size_t slot = 0; slot < scan->database->confirmed_count; slot++) {
		scan->progress[slot].from = offset;
		scan->progress[slot].wanted = false;
	}
}

static void slide_window(struct scan *scan, const char *data, size_t len)
{
	size_t taken = SCAP_MIN(len, scan->database->window);
	size_t kept = SCAP_MIN(scan->window_len, scan->database->window - taken);

	memmove(scan->window, scan->window + scan->window_len - kept, kept);
	memcpy(scan->window + kept, data + len - taken, taken);
	scan->window_len = kept + taken;
	scan->end += len;
}

void scan_chunk(struct scan *scan, stream_t *sd, scan_report *report, void *argument)
{
	struct pass pass = begin_pass(scan, sd, report, argument);

	if (sd->error & SCAP_ERROR_GAP || sd->data_offset != scan->end) {
		end_run(&pass, CONFIRM_CUT_SHORT);
		start_run(scan, sd->data_offset);
	}
	for (size_t done = 0; done < (size_t)sd->data_len; done += pass.len) {
		pass.data = sd->data + done;
		pass.len = SCAP_MIN((size_t)sd->data_len - done, SCAN_MAX_CHUNK);
		pass.joined = false;
		hs_scan_stream(scan->hyperscan, pass.data, (unsigned)pass.len, 0,
			       pass.worker->scratch, on_hyperscan_match, &pass);
		confirm_candidates(&pass, CONFIRM_MORE_FOLLOWS);
		slide_window(scan, pass.data, pass.len);
	}
}

void scan_finish(struct scan *scan, stream_t *sd, scan_report *report, void *argument)
{
	struct pass pass = begin_pass(scan, sd, report, argument);
	bool cut = sd->cutoff >= 0 && scan->end >= (uint64_t)sd->cutoff;

	end_run(&pass, cut ? CONFIRM_CUT_SHORT : CONFIRM_STREAM_ENDS);
}
