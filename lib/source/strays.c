/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/source/strays.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/system.h"

#define BATCH 64
#define LEAP_NS SCAP_NS_PER_S

/* A longer run is believed, since it may be a short capture that was appended. */
#define MOST_IN_A_ROW 4

/* Time has come back if it is this many times nearer to where it was than the leap went. */
#define RETURN_RATIO 16

/* A packet this fresh is from a live capture in a pipe, and must not wait for the next. */
#define FRESH_NS (10 * SCAP_NS_PER_S)

struct copy {
	struct scap_frame frame;
	void *bytes; /* the frame's data */
};

/* For one ring. */
struct marker {
	_Alignas(64) struct scap_source *file;
	unsigned int ring;
	struct scap_frame batch[BATCH];
	int at, count; /* a count below 0 is the file's last word */
	struct scap_error failure;

	struct copy ahead[MOST_IN_A_ROW + 1]; /* these come before the batch */
	int ahead_count;
	void *lent; /* the copy that the reader has */

	uint64_t believed_ns;
	bool begun;
};

struct marked {
	struct scap_source source;
	struct marker markers[];
};

static uint64_t distance(uint64_t a, uint64_t b)
{
	return a > b ? a - b : b - a;
}

static inline bool leaps(const struct marker *marker, const struct scap_frame *frame)
{
	return marker->begun && distance(frame->time_ns, marker->believed_ns) > LEAP_NS &&
	       distance(frame->time_ns, scap_clock_ns(CLOCK_REALTIME)) > FRESH_NS;
}

static bool has_frame(struct marker *marker)
{
	if (marker->at == marker->count) {
		marker->at = 0;
		marker->count = marker->file->ops->read(marker->file, marker->ring, marker->batch,
							BATCH, 0, &marker->failure);
	}
	return marker->count > 0;
}

static bool read_ahead(struct marker *marker)
{
	struct scap_frame frame;
	void *copy;

	if (!has_frame(marker))
		return false;
	frame = marker->batch[marker->at++];
	copy = malloc(SCAP_MAX(frame.captured_len, 1));
	if (!copy) {
		marker->count = SCAP_SOURCE_FAILED;
		return scap_fail(&marker->failure, "out of memory");
	}
	frame.data = memcpy(copy, frame.data, frame.captured_len);
	marker->ahead[marker->ahead_count++] = (struct copy){ frame, copy };
	return true;
}

static bool comes_back(struct marker *marker)
{
	uint64_t leapt_to = marker->ahead[0].frame.time_ns;
	uint64_t near_ns =
		SCAP_MAX(distance(leapt_to, marker->believed_ns) / RETURN_RATIO, LEAP_NS);

	for (int i = 1; i <= MOST_IN_A_ROW && (i < marker->ahead_count || read_ahead(marker)); i++)
		if (distance(marker->ahead[i].frame.time_ns, marker->believed_ns) <= near_ns &&
		    distance(marker->ahead[i].frame.time_ns, leapt_to) > LEAP_NS)
			return true;
	return false;
}

static void lend_first_copy(struct marker *marker, struct scap_frame *frame)
{
	*frame = marker->ahead[0].frame;
	if (leaps(marker, frame) && comes_back(marker))
		frame->flags |= SCAP_FRAME_STRAY_TIME;
	else
		marker->believed_ns = frame->time_ns;
	marker->lent = marker->ahead[0].bytes;
	memmove(marker->ahead, marker->ahead + 1,
		(size_t)--marker->ahead_count * sizeof(*marker->ahead));
}

static int marker_read(struct scap_source *source, unsigned int ring, struct scap_frame *frames,
		       int max, int timeout_ms, struct scap_error *error)
{
	struct marker *marker = &((struct marked *)source)->markers[ring];
	int count = 0;

	(void)timeout_ms;
	free(marker->lent);
	marker->lent = NULL;
	if (!marker->ahead_count && has_frame(marker))
		while (count < max && marker->at < marker->count &&
		       !leaps(marker, &marker->batch[marker->at])) {
			frames[count] = marker->batch[marker->at++];
			marker->believed_ns = frames[count++].time_ns;
			marker->begun = true;
		}
	if (count)
		return count;
	if (marker->ahead_count || read_ahead(marker)) {
		lend_first_copy(marker, frames);
		return 1;
	}
	if (marker->count == SCAP_SOURCE_FAILED)
		*error = marker->failure;
	return marker->count;
}

static struct scap_source *file_of(const struct scap_source *source)
{
	return ((const struct marked *)source)->markers[0].file;
}

static bool marker_start(struct scap_source *source, struct scap_error *error)
{
	return file_of(source)->ops->start(file_of(source), error);
}

static void marker_interrupt(struct scap_source *source)
{
	file_of(source)->ops->interrupt(file_of(source));
}

static bool marker_has_slack(const struct scap_source *source, unsigned int ring)
{
	return file_of(source)->ops->has_slack(file_of(source), ring);
}

static void marker_close(struct scap_source *source)
{
	for (unsigned int ring = 0; ring < source->ring_count; ring++) {
		struct marker *marker = &((struct marked *)source)->markers[ring];

		while (marker->ahead_count)
			free(marker->ahead[--marker->ahead_count].bytes);
		free(marker->lent);
	}
	file_of(source)->ops->close(file_of(source));
	free(source);
}

static const struct scap_source_ops marker_ops = {
	.start = marker_start,
	.read = marker_read,
	.interrupt = marker_interrupt,
	.has_slack = marker_has_slack,
	.close = marker_close,
};

struct scap_source *scap_strays_mark(struct scap_source *file, struct scap_error *error)
{
	struct marked *marked;

	if (!file)
		return NULL;
	marked = aligned_alloc(_Alignof(struct marked),
			       sizeof(*marked) + file->ring_count * sizeof(struct marker));
	if (!marked) {
		file->ops->close(file);
		scap_fail(error, "out of memory");
		return NULL;
	}
	marked->source = *file;
	marked->source.ops = &marker_ops;
	for (unsigned int ring = 0; ring < file->ring_count; ring++)
		marked->markers[ring] = (struct marker){ .file = file, .ring = ring };
	return &marked->source;
}
