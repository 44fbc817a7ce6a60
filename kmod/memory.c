/* SPDX-License-Identifier: GPL-2.0-only */
#include "kmod/memory.h"

#include <linux/moduleparam.h>
#include <linux/sched/signal.h>
#include <linux/vmalloc.h>

#include "kmod/compat.h"

/* A capture that does not fit must fail, not call the OOM killer on something else. */
#define REGION_GFP (GFP_KERNEL_ACCOUNT | __GFP_ZERO | __GFP_NOWARN | __GFP_RETRY_MAYFAIL)

static unsigned long memory_limit;
module_param(memory_limit, ulong, 0644);
MODULE_PARM_DESC(memory_limit, "Bytes for all captures together (default: a quarter of the RAM)");

static unsigned long memory_used;
module_param(memory_used, ulong, 0444);
MODULE_PARM_DESC(memory_used, "Bytes in use now; read-only");

static DEFINE_SPINLOCK(used_lock);

void scap_memory_init(void)
{
	memory_used = 0;
	if (!memory_limit)
		memory_limit = totalram_pages() / 4 * PAGE_SIZE;
}

static bool charge(size_t size)
{
	unsigned long limit = READ_ONCE(memory_limit);
	bool fits;

	spin_lock(&used_lock);
	fits = size <= limit && memory_used <= limit - size;
	if (fits)
		memory_used += size;
	spin_unlock(&used_lock);
	return fits;
}

static void refund(size_t size)
{
	spin_lock(&used_lock);
	memory_used -= size;
	spin_unlock(&used_lock);
}

int scap_region_alloc(struct scap_region *region, size_t size)
{
	size = PAGE_ALIGN(size);
	if (!charge(size))
		return -EDQUOT;
	region->bytes = size / PAGE_SIZE < si_mem_available() ? __vmalloc(size, REGION_GFP) : NULL;
	if (!region->bytes) {
		refund(size);
		return -ENOMEM;
	}
	region->size = size;
	return 0;
}

void scap_region_free(struct scap_region *region)
{
	vfree(region->bytes);
	refund(region->size);
	*region = (struct scap_region){ NULL, 0 };
}

int scap_region_map(const struct scap_region *region, struct vm_area_struct *vma)
{
	if (vma->vm_pgoff || vma->vm_end - vma->vm_start != region->size ||
	    !(vma->vm_flags & VM_SHARED))
		return -EINVAL;
	vm_flags_set(vma, VM_DONTEXPAND | VM_DONTDUMP);
	for (size_t at = 0; at < region->size; at += PAGE_SIZE) {
		int error = vm_insert_page(vma, vma->vm_start + at,
					   vmalloc_to_page(region->bytes + at));

		if (error)
			return error;
		cond_resched();
	}
	return 0;
}
