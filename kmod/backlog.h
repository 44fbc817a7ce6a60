/* SPDX-License-Identifier: GPL-2.0-only */
/* Copies of the packets that a shard cannot take yet, in order. The caller locks. */
#ifndef SCAP_KMOD_BACKLOG_H
#define SCAP_KMOD_BACKLOG_H

#include "core/defrag.h"

struct scap_waiting {
	struct scap_datagram datagram;
	u32 hash;
	u8 bytes[];
};

struct scap_backlog {
	u8 *memory;
	size_t size;
	size_t used;
	size_t first_at, next_at;
	size_t wraps_at; /* 0 unless next_at has gone back to the start */
};

/* False if there is no room. */
bool scap_backlog_push(struct scap_backlog *backlog, const struct scap_datagram *datagram,
		       u32 hash);

/* NULL if it is empty. */
const struct scap_waiting *scap_backlog_first(const struct scap_backlog *backlog);
void scap_backlog_pop(struct scap_backlog *backlog);

#endif
