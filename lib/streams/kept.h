/* SPDX-License-Identifier: GPL-2.0-only */
/* Chunks that a callback has asked to see again. */
#ifndef SCAP_STREAMS_KEPT_H
#define SCAP_STREAMS_KEPT_H

#include <stdatomic.h>
#include <streamcap/scap.h>

#include "core/stream_event.h"

#define SCAP_KEPT_BUCKETS 16384

/* The limit is for the whole capture, so workers that keep chunks all write here. */
struct scap_kept_budget {
	_Alignas(64) atomic_size_t used;
	size_t limit;
};

struct scap_kept;

/* Those of one worker's streams. Zero it, and set the budget. */
struct scap_kept_chunks {
	struct scap_kept_budget *budget;
	struct scap_kept *buckets[SCAP_KEPT_BUCKETS];
};

/* Returns the kept bytes with the fresh ones after them, or NULL. */
char *scap_kept_join(struct scap_kept_chunks *chunks, const struct scap_event *event,
		     const char *fresh, uint32_t fresh_len, uint32_t *kept_len);
bool scap_kept_store(struct scap_kept_chunks *chunks, const struct scap_event *event,
		     const stream_t *sd);
void scap_kept_forget(struct scap_kept_chunks *chunks, uint32_t connection, int side);

#endif
