/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The memory that one scanner needs for one set of literals, and how it changes hands. The
 * reloading thread makes and frees it, so that a scanner never allocates, frees or waits.
 */
#ifndef SCAP_TRIAGE_WORKSPACE_H
#define SCAP_TRIAGE_WORKSPACE_H

#include "lib/triage/literal_set.h"

struct scap_workspace {
	struct scap_workspace *next; /* among the retired */
	struct scap_literal_set *set;
	hs_scratch_t *scratch;
	/* For each literal, by the clock of demotion. */
	uint64_t *counted_at; /* its latest hit */
	uint64_t *paid_at;
};

/* Between one scanner and the reloading thread. All zeros is empty. */
struct scap_mailbox {
	struct scap_workspace *_Atomic offered, *_Atomic retired;
	/* The triage's lock guards these. */
	const struct scap_literal_set *latest; /* of the last offer, which keeps it alive */
	struct scap_mailbox *next;
};

/* Frees the retired, and offers a workspace unless the set has had one. False without memory. */
bool scap_mailbox_serve(struct scap_mailbox *mailbox, struct scap_literal_set *set);

/* Returns NULL if there is no offer. Cheap enough for each packet. */
static inline struct scap_workspace *scap_mailbox_take(struct scap_mailbox *mailbox)
{
	if (!atomic_load_explicit(&mailbox->offered, memory_order_relaxed))
		return NULL;
	return atomic_exchange(&mailbox->offered, NULL);
}

void scap_mailbox_retire(struct scap_mailbox *mailbox, struct scap_workspace *workspace);

/* Frees all that is in it, once nobody serves it. */
void scap_mailbox_empty(struct scap_mailbox *mailbox);

#endif
