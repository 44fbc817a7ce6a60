/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/spd/spd_link.h"

static struct {
	struct scap_feed *feed;
	struct scap_reader *reader;
	bool feed_decides, has_preprocessor;
	uint32_t packets;
	struct scap_endpoints never_cut;
} meeting;

static void hand_over_limits(void)
{
	if (meeting.feed && meeting.has_preprocessor)
		scap_lane_set_limits(meeting.reader->lane, meeting.packets, &meeting.never_cut);
}

void scap_meeting_join(struct scap_feed *feed, struct scap_reader *reader)
{
	meeting.feed = feed;
	meeting.reader = reader;
	meeting.feed_decides = true;
	hand_over_limits();
}

void scap_meeting_leave(const struct scap_feed *feed)
{
	if (meeting.feed == feed)
		meeting.feed = NULL;
}

bool scap_meeting_has_preprocessor(void)
{
	return meeting.has_preprocessor;
}

bool scap_meeting_feed_decides(void)
{
	return meeting.feed_decides;
}

void scap_meeting_set_limits(uint32_t packets, const struct scap_endpoints *never_cut)
{
	meeting.has_preprocessor = true;
	meeting.packets = packets;
	meeting.never_cut = *never_cut;
	hand_over_limits();
}

void scap_meeting_promote(void)
{
	if (meeting.feed)
		scap_reader_promote(meeting.reader);
}

void scap_meeting_reload_rules(void)
{
	if (meeting.feed)
		scap_feed_reload_rules(meeting.feed, NULL);
}
