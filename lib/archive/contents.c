/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/archive/contents.h"

#include <stdlib.h>

/* A segment is closed long before it has this many. */
#define MOST_FLOWS (1U << 20)

struct scap_archive_contents *scap_archive_contents_create(const struct scap_archive_origin *origin)
{
	struct scap_archive_contents *contents = calloc(1, sizeof(*contents));

	if (!contents)
		return NULL;
	scap_archive_decoder_set(&contents->decoder, origin);
	scap_key_map_init(&contents->flows, sizeof(struct scap_archive_flow), MOST_FLOWS);
	return contents;
}

void scap_archive_contents_free(struct scap_archive_contents *contents)
{
	if (contents)
		scap_key_map_free(&contents->flows);
	free(contents);
}

void scap_archive_contents_add(struct scap_archive_contents *contents,
			       const struct scap_frame *frame, uint64_t offset,
			       struct scap_packet *packet)
{
	uint32_t page = (uint32_t)(offset / SCAP_ARCHIVE_PAGE);
	struct scap_archive_flow *flow;

	scap_archive_decode(&contents->decoder, frame, packet);
	flow = scap_key_map_add(&contents->flows, &packet->key);
	if (!flow) {
		contents->is_partial = true;
		return;
	}
	flow->extent.first = flow->extent.first ? SCAP_MIN(flow->extent.first, page) : page;
	flow->extent.last = SCAP_MAX(flow->extent.last, page);
	if (packet->flags & SCAP_PACKET_FLOW && !scap_protocol_has_ports(packet->key.protocol))
		scap_pseudo_ports_note(&flow->pseudo_ports, frame, packet);
}
