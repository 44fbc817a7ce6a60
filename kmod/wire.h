/* SPDX-License-Identifier: GPL-2.0-only */
/* Shows a socket buffer to the core as the frame that it was on the wire, without changing it. */
#ifndef SCAP_KMOD_WIRE_H
#define SCAP_KMOD_WIRE_H

#include <linux/skbuff.h>

#include "core/decode.h"
#include "core/defrag.h"

int scap_wire_init(void);
void scap_wire_exit(void);

/* The rest use this CPU's buffers, so softirqs stay off until the datagram is done with. */
void scap_wire_decode(const struct sk_buff *skb, const struct scap_decoder *decoder,
		      struct scap_datagram *datagram);

/* These three take any frame, scattered or not. */
void scap_wire_fetch(const struct scap_frame *frame);
void scap_wire_gather(const struct scap_frame *frame, u32 at, u8 *to, u32 len);

struct scap_filter;
bool scap_wire_matches(const struct scap_filter *filter, const struct scap_frame *frame);

/* For scap_defrag_add(). */
u8 *scap_wire_datagram_buffer(void);

#endif
