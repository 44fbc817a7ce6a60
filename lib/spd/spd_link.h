/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Where the preprocessor finds the scap DAQ: Snort loads them apart, and gives neither a way to
 * the other. Either may come first. Only Snort's packet thread may call these.
 */
#ifndef SCAP_SPD_SPD_LINK_H
#define SCAP_SPD_SPD_LINK_H

#include "lib/feed/feed.h"

/*
 * The DAQ's side. The feed gets the limits that were set before it joined, too. current is where
 * the DAQ keeps the packet that Snort is inspecting, or NULL between packets.
 */
void scap_spd_link_join(struct scap_feed *feed, const struct scap_feed_packet *const *current);
void scap_spd_link_leave(const struct scap_feed *feed);
bool scap_spd_link_has_preprocessor(void);

/* Still true after the feed has left, because Snort prints its statistics later. */
bool scap_spd_link_feed_decides(void);

/* The preprocessor's side. Without a feed, the last two do nothing. packets is 0 for no limit. */
void scap_spd_link_set_limits(uint32_t packets, const struct scap_endpoints *never_cut);
void scap_spd_link_promote(void);
void scap_spd_link_reload_rules(void);

#endif
