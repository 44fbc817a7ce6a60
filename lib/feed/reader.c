/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/reader.h"

void scap_reader_release(struct scap_reader *reader)
{
	scap_lane_release(reader->lane, reader->batch, reader->served, true);
	scap_lane_release(reader->lane, reader->batch + reader->served,
			  reader->count - reader->served, false);
	reader->count = reader->served = 0;
}

int scap_reader_next(struct scap_reader *reader, unsigned int timeout_ms,
		     const struct scap_feed_packet **packet)
{
	if (reader->served == reader->count) {
		int taken;

		scap_reader_release(reader);
		taken = scap_lane_take(reader->lane, reader->batch, SCAP_READER_BATCH, timeout_ms);
		if (taken <= 0)
			return taken;
		reader->count = taken;
	}
	*packet = &reader->merged.view;
	reader->wire_packets = scap_merge(reader->batch + reader->served,
					  reader->count - reader->served, &reader->merged);
	if (!reader->wire_packets) {
		*packet = reader->batch[reader->served];
		reader->wire_packets = 1;
	}
	reader->served += reader->wire_packets;
	if (reader->served < reader->count)
		__builtin_prefetch(reader->batch[reader->served]->frame.data);
	return 1;
}

bool scap_reader_bypass(struct scap_reader *reader, struct scap_bypass *bypass)
{
	struct scap_feed_packet *covered[SCAP_READER_BATCH];
	int kept = reader->served, dropped = 0;

	if (!reader->served ||
	    !scap_lane_bypass(reader->lane, reader->batch[reader->served - 1], bypass))
		return false;
	for (int i = reader->served; i < reader->count; i++)
		if (scap_bypass_covers(bypass, reader->batch[i]))
			covered[dropped++] = reader->batch[i];
		else
			reader->batch[kept++] = reader->batch[i];
	reader->count = kept;
	scap_lane_release(reader->lane, covered, dropped, false);
	return true;
}
