/* SPDX-License-Identifier: GPL-2.0-only */
/* Which flows a segment holds, and where. The index is made from this. */
#ifndef SCAP_ARCHIVE_CONTENTS_H
#define SCAP_ARCHIVE_CONTENTS_H

#include "lib/archive/decoder.h"
#include "lib/base/community_id.h"
#include "lib/base/key_map.h"

/* The pages at which the first and the last chunk begin that hold something. */
struct scap_archive_extent {
	uint32_t first, last;
};

struct scap_archive_flow {
	union scap_flow_key key;
	struct scap_archive_extent extent;
	struct scap_pseudo_ports pseudo_ports;
};

struct scap_archive_contents {
	struct scap_archive_decoder decoder;
	struct scap_key_map flows;
	bool is_partial; /* a flow found no room, so that the segment cannot be indexed */
};

/* Returns NULL without memory. */
struct scap_archive_contents *
scap_archive_contents_create(const struct scap_archive_origin *origin);

/* contents may be NULL. */
void scap_archive_contents_free(struct scap_archive_contents *contents);

/* offset is that of the frame's chunk in the file. It decodes the frame into packet. */
void scap_archive_contents_add(struct scap_archive_contents *contents,
			       const struct scap_frame *frame, uint64_t offset,
			       struct scap_packet *packet);

#endif
