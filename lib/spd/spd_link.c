/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/spd/spd_link.h"

static struct {
	struct scap_feed *feed;
	const struct scap_feed_packet *const *current;
	bool feed_decides, has_preprocessor;
	uint32_t packets;
	struct scap_endpoints never_cut;
} spd_link;

static void hand_over_limits(void)
{
	if (spd_link.feed && spd_link.has_preprocessor)
		scap_shard_set_limits(scap_feed_shard(spd_link.feed, 0), spd_link.packets,
				      &spd_link.never_cut);
}

void scap_spd_link_join(struct scap_feed *feed, const struct scap_feed_packet *const *current)
{
	spd_link.feed = feed;
	spd_link.current = current;
	spd_link.feed_decides = true;
	hand_over_limits();
}

void scap_spd_link_leave(const struct scap_feed *feed)
{
	if (spd_link.feed == feed)
		spd_link.feed = NULL;
}

bool scap_spd_link_has_preprocessor(void)
{
	return spd_link.has_preprocessor;
}

bool scap_spd_link_feed_decides(void)
{
	return spd_link.feed_decides;
}

void scap_spd_link_set_limits(uint32_t packets, const struct scap_endpoints *never_cut)
{
	spd_link.has_preprocessor = true;
	spd_link.packets = packets;
	spd_link.never_cut = *never_cut;
	hand_over_limits();
}

void scap_spd_link_promote(void)
{
	if (spd_link.feed && *spd_link.current)
		scap_shard_promote(scap_feed_shard(spd_link.feed, 0), *spd_link.current);
}

void scap_spd_link_reload_rules(void)
{
	if (spd_link.feed)
		scap_feed_reload_rules(spd_link.feed, NULL, NULL);
}
