/* SPDX-License-Identifier: GPL-2.0-only */
/* User space's side of the kernel cutoff table. Any thread may call, and none takes a lock. */
#ifndef SCAP_SOURCE_CUT_FILTER_H
#define SCAP_SOURCE_CUT_FILTER_H

#include "core/cut_entry.h"
#include "core/decode.h"
#include "core/hash.h"
#include "lib/base/message.h"

#define SCAP_CUT_NO_SLOT (-1)

struct scap_cut_filter;

/* What the kernel dropped since the last collection, by side. */
struct scap_cut_counts {
	uint64_t packets[2];
	uint64_t bytes[2];
	uint32_t next_seq[2];
};

/* Takes charge of an empty table, which stays mapped meanwhile. Returns NULL on failure. */
struct scap_cut_filter *scap_cut_filter_adopt(struct scap_cut_table *table,
					      const struct scap_hash_secret *secret,
					      const struct scap_decoder *decoder,
					      struct scap_error *error);
void scap_cut_filter_close(struct scap_cut_filter *filter);

/* Returns the slot, or SCAP_CUT_NO_SLOT if the flow's bucket is full. note is the caller's. */
int scap_cut_filter_add(struct scap_cut_filter *filter, const struct scap_cut_entry *entry,
			uint8_t note);

/* These take a slot that the caller has added. */
void scap_cut_filter_collect(struct scap_cut_filter *filter, int slot,
			     struct scap_cut_counts *counts);
struct scap_cut_entry *scap_cut_filter_entry(struct scap_cut_filter *filter, int slot);
void scap_cut_filter_remove(struct scap_cut_filter *filter, int slot,
			    struct scap_cut_counts *counts);

/*
 * A packet that was in the hook while its entry was removed is counted a moment later.
 * Once every entry is removed, this adds such packets to by_note[their entry's note].
 */
void scap_cut_filter_sweep(struct scap_cut_filter *filter, uint64_t *by_note);

#endif
