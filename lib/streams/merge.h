/* SPDX-License-Identifier: GPL-2.0-only */
/* Gives a shard's engine the frames of its ring and the datagrams handed to it, in order of time.
 */
#ifndef SCAP_STREAMS_MERGE_H
#define SCAP_STREAMS_MERGE_H

#include "core/streams.h"
#include "lib/streams/handover.h"

struct scap_merge {
	struct scap_handover *handover; /* NULL unless the capture is live and has several shards */
	struct scap_streams *engine;
	struct scap_source *source;
	unsigned int shard;
	uint64_t lost; /* wire packets for which the handover had no room */
};

/* In place of scap_streams_receive(). It may wait for other shards while the ring has slack. */
void scap_merge_receive(struct scap_merge *merge, const struct scap_frame *frames, int count);

/* After a read that gave nothing. Returns the time before which the engine has had everything. */
uint64_t scap_merge_idle(struct scap_merge *merge);

/* After the ring's end. Returns once no shard can hand anything over. */
void scap_merge_finish(struct scap_merge *merge);

#endif
