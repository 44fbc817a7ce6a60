/* SPDX-License-Identifier: GPL-2.0-only */
/* Every large allocation: zeroed, charged to the caller's cgroup, and under one limit. */
#ifndef SCAP_KMOD_MEMORY_H
#define SCAP_KMOD_MEMORY_H

#include <linux/mm_types.h>

struct scap_region {
	u8 *bytes;
	size_t size;
};

/* Returns 0, -EDQUOT at the module's limit, or -ENOMEM. */
int scap_region_alloc(struct scap_region *region, size_t size);

/* Does nothing for a zeroed region. */
void scap_region_free(struct scap_region *region);

int scap_region_map(const struct scap_region *region, struct vm_area_struct *vma);

/* Lays a region out: returns where a part of this size starts, and moves the end on. */
static inline size_t scap_region_place(size_t *end, size_t size)
{
	size_t at = *end;

	*end += ALIGN(size, SMP_CACHE_BYTES);
	return at;
}

void scap_memory_init(void);

#endif
