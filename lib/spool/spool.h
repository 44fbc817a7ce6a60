/* SPDX-License-Identifier: GPL-2.0-only */
/* A feed's spool: slots for blocks in one file. Any thread may call. */
#ifndef SCAP_SPOOL_SPOOL_H
#define SCAP_SPOOL_SPOOL_H

#include "lib/spool/place.h"

/* What stays in memory of a block. Its writer fills in next, and guards it. */
struct scap_spool_slot {
	uint32_t next;
	uint32_t len;
	struct scap_spool_block block;
};

struct scap_spool_state {
	bool works;    /* no write has failed lately, and no read ever */
	uint32_t fill; /* in thousandths */
	uint32_t slots;
	uint64_t bytes;
};

struct scap_spool;

/* Takes over the place, also on failure. Returns NULL on failure. */
struct scap_spool *scap_spool_create(const struct scap_spool_place *place,
				     const struct scap_spool_header *header, scap_log_fn *log,
				     struct scap_error *error);

/* A file that still has blocks stays. spool may be NULL. */
void scap_spool_close(struct scap_spool *spool);

/* Never blocks. */
struct scap_spool_state scap_spool_state(struct scap_spool *spool);
uint32_t scap_spool_block_size(const struct scap_spool *spool);
struct scap_spool_slot *scap_spool_slot(const struct scap_spool *spool, uint32_t slot);

/* These wait for the disk, and log its failures. block is page-aligned, and of the block size. */
bool scap_spool_write(struct scap_spool *spool, struct scap_spool_block *block, uint32_t *slot);
bool scap_spool_read(struct scap_spool *spool, uint32_t slot, struct scap_spool_block *block);
void scap_spool_free(struct scap_spool *spool, uint32_t slot);

/* Gives the disk space back if no block is left. */
void scap_spool_shrink(struct scap_spool *spool);

#endif
