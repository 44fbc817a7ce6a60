/* SPDX-License-Identifier: GPL-2.0-only */
/* A reset and a handshake that make an engine take up a TCP connection where it now stands. */
#ifndef SCAP_FEED_INTRODUCTION_H
#define SCAP_FEED_INTRODUCTION_H

#include "lib/feed/feed.h"

#define SCAP_INTRODUCTION_PACKETS 4

/* In a tunnel they are as long as their model, which offloads may have merged. */
#define SCAP_INTRODUCTION_MAX_FRAME (65 * 1024)

struct scap_introduction {
	struct scap_feed_packet views[SCAP_INTRODUCTION_PACKETS];
	uint8_t data[SCAP_INTRODUCTION_PACKETS][SCAP_INTRODUCTION_MAX_FRAME];
};

/*
 * Whether any packet that is wrapped like this one can be the model. In a tunnel or PPPoE, it must
 * be whole, have no IP options, and be long enough to hold a SYN.
 */
bool scap_introduction_is_sure(const struct scap_packet *layout);

/*
 * Models them on a packet of the connection. seq and ack are the next numbers of its sender and
 * its receiver. False where that is not possible.
 */
bool scap_introduction_build(struct scap_introduction *introduction,
			     const struct scap_feed_packet *model, const struct scap_packet *layout,
			     enum scap_link link, bool from_client, uint32_t seq, uint32_t ack);

#endif
