/* SPDX-License-Identifier: GPL-2.0-only */
/* The last bytes of each side that is being scanned. The idlest gives way when room runs out. */
#ifndef SCAP_FEED_CONTEXT_H
#define SCAP_FEED_CONTEXT_H

#include <sys/queue.h>

#include "core/port.h"

#define SCAP_CONTEXT_BYTES 2048

struct scap_context {
	TAILQ_ENTRY(scap_context) link;
	struct scap_context **owner; /* cleared when the context is taken away */
	int64_t end;		     /* the offset just past the bytes */
	uint32_t len;
	uint8_t bytes[SCAP_CONTEXT_BYTES];
};

struct scap_contexts {
	struct scap_context *all;
	uint32_t capacity, ever_used;
	TAILQ_HEAD(, scap_context) by_age; /* the free ones, then from the idlest */
};

/* The memory takes RAM only as it is used. */
bool scap_contexts_init(struct scap_contexts *contexts, size_t size);
void scap_contexts_destroy(struct scap_contexts *contexts);

/* Adds bytes to the owner's context, which begins anew unless they follow on. */
void scap_context_add(struct scap_contexts *contexts, struct scap_context **owner, int64_t offset,
		      const uint8_t *bytes, uint32_t len);

/* Both take an owner that has none. */
void scap_context_drop(struct scap_contexts *contexts, struct scap_context **owner);
void scap_context_pass_on(struct scap_context **owner, struct scap_context **heir);

#endif
