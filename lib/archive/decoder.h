/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Finds a packet's flow for the archive. That is its innermost addresses, ports and protocol, in
 * whatever VLAN or tunnel, since logs and people name a flow by those alone.
 */
#ifndef SCAP_ARCHIVE_DECODER_H
#define SCAP_ARCHIVE_DECODER_H

#include "core/decode.h"
#include "lib/archive/format.h"
#include "lib/base/fragments.h"

struct scap_archive_decoder {
	struct scap_decoder decoder;
	struct scap_first_fragments firsts;
};

/* It may be called again whenever the origin changes. The struct is all zeros at first. */
void scap_archive_decoder_set(struct scap_archive_decoder *decoder,
			      const struct scap_archive_origin *origin);

/* All packets without addresses have the key of zeros. */
void scap_archive_decode(struct scap_archive_decoder *decoder, const struct scap_frame *frame,
			 struct scap_packet *packet);

/* Turns any key into the archive's, with its sides in order. */
union scap_flow_key scap_archive_key(const union scap_flow_key *key);

#endif
