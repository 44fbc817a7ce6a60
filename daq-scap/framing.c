/* SPDX-License-Identifier: GPL-2.0-only */
#include "daq-scap/framing.h"

#include <string.h>

#define SLL_LEN 16
#define SLL_TYPE_AT 14
#define SLL2_LEN 20
#define LOOPBACK_OR_HDLC_LEN 4
#define HDLC_TYPE_AT 2
#define PPP_ADDRESS 0xff
#define PPP_ADDRESS_AND_CONTROL_LEN 2
#define PPPOE_LEN 6
#define PPPOE_SESSION 0x11000000 /* the version, type and code, and a session id of 0 */

/* Snort counts it under "Other". */
#define NO_TYPE ETH_P_802_EX1

bool scap_framing_is_needed(enum scap_link link)
{
	return link != SCAP_LINK_ETHERNET && link != SCAP_LINK_UNKNOWN;
}

static uint32_t header_len(enum scap_link link, const struct scap_frame *frame)
{
	switch (link) {
	case SCAP_LINK_SLL:
		return SLL_LEN;
	case SCAP_LINK_SLL2:
		return SLL2_LEN;
	case SCAP_LINK_LOOPBACK:
	case SCAP_LINK_CISCO_HDLC:
		return LOOPBACK_OR_HDLC_LEN;
	case SCAP_LINK_PPP:
		return frame->captured_len && frame->data[0] == PPP_ADDRESS ?
			       PPP_ADDRESS_AND_CONTROL_LEN :
			       0;
	default:
		return 0;
	}
}

static uint16_t type_at(const struct scap_frame *frame, uint32_t at)
{
	uint16_t type = scap_get16(frame->data + at);

	/* Linux's own small numbers would read as an 802.3 length. */
	return type < ETH_P_802_3_MIN ? NO_TYPE : type;
}

static uint16_t type_of(enum scap_link link, const struct scap_frame *frame)
{
	if (frame->captured_len <= header_len(link, frame))
		return NO_TYPE;
	switch (link) {
	case SCAP_LINK_SLL:
		return type_at(frame, SLL_TYPE_AT);
	case SCAP_LINK_SLL2:
		return type_at(frame, 0);
	case SCAP_LINK_CISCO_HDLC:
		return type_at(frame, HDLC_TYPE_AT);
	case SCAP_LINK_PPP:
		return ETH_P_PPP_SES;
	default:
		return frame->data[header_len(link, frame)] >> 4 == 6 ? ETH_P_IPV6 : ETH_P_IP;
	}
}

struct scap_frame scap_framing_apply(enum scap_link link, const struct scap_frame *frame,
				     uint8_t buffer[SCAP_FRAMING_MAX_LEN])
{
	const size_t addresses = (size_t)2 * ETH_ALEN;
	uint32_t added = ETH_HLEN + (link == SCAP_LINK_PPP ? PPPOE_LEN : 0);
	uint32_t skipped = SCAP_MIN(header_len(link, frame), frame->captured_len);
	uint32_t len = SCAP_MIN(frame->captured_len - skipped, SCAP_FRAMING_MAX_LEN - added);
	uint32_t wire_len = frame->wire_len - SCAP_MIN(skipped, frame->wire_len);
	struct scap_frame framed = *frame;

	memset(buffer, 0, addresses);
	scap_put16(buffer + addresses, type_of(link, frame));
	if (link == SCAP_LINK_PPP) {
		scap_put32(buffer + ETH_HLEN, PPPOE_SESSION);
		scap_put16(buffer + ETH_HLEN + 4, (uint16_t)wire_len);
	}
	memcpy(buffer + added, frame->data + skipped, len);
	framed.data = buffer;
	framed.captured_len = added + len;
	framed.wire_len = added + wire_len;
	return framed;
}
