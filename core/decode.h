/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the flow and the payload of a frame that lies in one piece of memory. */
#ifndef SCAP_CORE_DECODE_H
#define SCAP_CORE_DECODE_H

#include "core/packet.h"

struct scap_decoder {
	enum scap_link link;
	struct scap_dialect dialect;
	bool enters_fragments; /* finds the inner flow of a tunnel's first fragment */
};

/* Never fails: packet->flags says how much could be understood. */
void scap_decode(const struct scap_decoder *decoder, const uint8_t *frame, uint32_t captured_len,
		 uint32_t wire_len, struct scap_packet *packet);

/* Is told where a header that follows IP's own begins, and which protocol it is of. */
typedef void scap_transport_fn(void *context, uint8_t protocol, uint32_t at);

/* Visits each transport and extension header, those of the frame's tunnels first. */
void scap_decode_transports(const struct scap_decoder *decoder, const uint8_t *frame,
			    uint32_t captured_len, uint32_t wire_len, scap_transport_fn *visit,
			    void *context);

/* Goes on from the IP header at ip_at, inside the VLANs and tunnels that outer names. */
void scap_decode_within(const struct scap_decoder *decoder, const uint8_t *frame, uint32_t len,
			uint32_t ip_at, const union scap_flow_key *outer,
			struct scap_packet *packet);

#endif
