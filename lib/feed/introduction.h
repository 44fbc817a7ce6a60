/* SPDX-License-Identifier: GPL-2.0-only */
/* A reset and a handshake that make an engine take up a TCP connection where it now stands. */
#ifndef SCAP_FEED_INTRODUCTION_H
#define SCAP_FEED_INTRODUCTION_H

#include "lib/feed/feed.h"

#define SCAP_INTRODUCTION_PACKETS 4
#define SCAP_INTRODUCTION_MAX_LINK 128

struct scap_introduction {
	struct scap_feed_packet views[SCAP_INTRODUCTION_PACKETS];
	uint8_t data[SCAP_INTRODUCTION_PACKETS][SCAP_INTRODUCTION_MAX_LINK + 40 + 28];
};

/* Not from an enclosed packet, as in a tunnel or PPPoE, nor from a fragment other than the first.
 */
bool scap_introduction_is_possible(const struct scap_packet *layout);

/*
 * Models them on a packet of the connection. seq and ack are the next numbers of its sender and
 * its receiver. False where that is not possible.
 */
bool scap_introduction_build(struct scap_introduction *introduction,
			     const struct scap_feed_packet *model, const struct scap_packet *layout,
			     enum scap_link link, bool from_client, uint32_t seq, uint32_t ack);

#endif
