/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads the pcapng that an agent sends, a packet at a time. It trusts none of it. */
#ifndef SCAP_TOOLS_FLEET_PACKET_STREAM_H
#define SCAP_TOOLS_FLEET_PACKET_STREAM_H

#include "tools/archive/interfaces.h"
#include "tools/ctl/capture_file.h"

/* Falls short only at the end. */
typedef size_t packet_stream_read_fn(void *context, void *buffer, size_t len);

/* Zero it, and set the first two. */
struct packet_stream {
	packet_stream_read_fn *read;
	void *context;

	/* These are of the latest packet, and last until the next. */
	struct scap_frame frame;
	uint32_t interface;
	char comment[CAPTURE_MOST_COMMENT];

	int datalinks[INTERFACES_MOST];
	uint32_t interface_count;
	char remarks[CAPTURE_MOST_COMMENT]; /* the section's comment */
	const char *damage;		    /* NULL unless that is why it has ended */
	uint8_t *block;
	size_t block_size;
};

/* Returns false at the end. */
bool packet_stream_next(struct packet_stream *stream);
void packet_stream_free(struct packet_stream *stream);

#endif
