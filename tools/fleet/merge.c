/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/fleet/merge.h"

#include <pcap/dlt.h>

static size_t read_answer(void *context, void *buffer, size_t len)
{
	const struct feeder *feeder = context;

	return session_read(feeder->session, feeder->target->call, buffer, len);
}

static void check_end(const struct feeder *feeder)
{
	struct call *call = feeder->target->call;

	if (feeder->stream.damage)
		call_fail(call, "%s", feeder->stream.damage);
	else if (record_count(call_result(call), "packets") != feeder->packets)
		call_fail(call, "its answer has not as many packets as it says");
	else if (record_flag(call_result(call), "damaged"))
		call_fail(call, "its archive is damaged");
}

static bool take_packet(struct merge *merge, struct feeder *feeder)
{
	struct packet_stream *stream = &feeder->stream;

	for (; packet_stream_next(stream); merge->left_out++) {
		feeder->packets++;
		if (!merge->anonymiser ||
		    anonymiser_rebuild(merge->anonymiser, stream->datalinks[stream->interface],
				       &stream->frame, feeder->anonymised))
			return true;
	}
	check_end(feeder);
	return false;
}

/* A sensor's packets come in runs, so its next one mostly belongs at the end. */
static void advance(struct merge *merge, struct feeder *feeder)
{
	size_t at = merge->waiting_count;

	if (!take_packet(merge, feeder))
		return;
	for (; at && merge->waiting[at - 1]->stream.frame.time_ns < feeder->stream.frame.time_ns;
	     at--)
		merge->waiting[at] = merge->waiting[at - 1];
	merge->waiting[at] = feeder;
	merge->waiting_count++;
}

bool merge_begin(struct merge *merge, const struct scope *scope, struct session *session)
{
	merge->feeders = calloc(scope->count, sizeof(*merge->feeders));
	merge->count = merge->feeders ? scope->count : 0;
	for (size_t i = 0; i < merge->count; i++) {
		struct feeder *feeder = &merge->feeders[i];

		feeder->session = session;
		feeder->target = &scope->targets[i];
		feeder->stream.read = read_answer;
		feeder->stream.context = feeder;
		if (feeder->target->call)
			advance(merge, feeder);
	}
	return merge->feeders;
}

const char *merge_name_of(const struct merge *merge, const struct target *target)
{
	return merge->anonymiser ? target->sensor : target->label.text;
}

static void write_packet(struct merge *merge, struct feeder *feeder, FILE *out)
{
	struct packet_stream *stream = &feeder->stream;
	uint32_t *number = &feeder->numbers[stream->interface];
	int datalink = stream->datalinks[stream->interface];

	if (!*number) {
		*number = ++merge->interface_count;
		capture_file_put_interface(out, merge_name_of(merge, feeder->target),
					   merge->anonymiser ? DLT_RAW : datalink);
	}
	capture_file_put_packet(out, *number - 1, &stream->frame,
				*stream->comment ? stream->comment : NULL);
	merge->written++;
}

void merge_write(struct merge *merge, FILE *out)
{
	while (merge->waiting_count && !ferror_unlocked(out)) {
		struct feeder *earliest = merge->waiting[--merge->waiting_count];

		write_packet(merge, earliest, out);
		advance(merge, earliest);
	}
}

void merge_free(struct merge *merge)
{
	for (size_t i = 0; i < merge->count; i++)
		packet_stream_free(&merge->feeders[i].stream);
	free(merge->feeders);
}
