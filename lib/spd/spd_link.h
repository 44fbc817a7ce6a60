/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Where the preprocessor finds the scap DAQ: Snort loads them apart, and gives neither a way to
 * the other. Either may come first. Only Snort's packet thread may call these.
 */
#ifndef SCAP_SPD_MEETING_H
#define SCAP_SPD_MEETING_H

#include "lib/feed/run/reader.h"

/* The DAQ's side. The feed gets the limits that were set before it joined, too. */
void scap_meeting_join(struct scap_feed *feed, struct scap_reader *reader);
void scap_meeting_leave(const struct scap_feed *feed);
bool scap_meeting_has_preprocessor(void);

/* Still true after the feed has left, because Snort prints its statistics later. */
bool scap_meeting_feed_decides(void);

/* The preprocessor's side. Without a feed, the last two do nothing. packets is 0 for no limit. */
void scap_meeting_set_limits(uint32_t packets, const struct scap_endpoints *never_cut);
void scap_meeting_promote(void);
void scap_meeting_reload_rules(void);

#endif
