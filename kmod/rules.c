/* SPDX-License-Identifier: GPL-2.0-only */
/* Copies a process's rules in, checks them, and puts them in force while packets flow. */
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "kmod/instance.h"

static bool classes_are_sane(const struct scap_classes *classes, s64 least, s64 most)
{
	if (classes->count > SCAP_MAX_CLASSES)
		return false;
	for (u32 i = 0; i < classes->count; i++)
		if (classes->list[i].value < least || classes->list[i].value > most)
			return false;
	return true;
}

static bool is_sane(const struct scap_rules *rules)
{
	if (rules->subnet_count > SCAP_MAX_SUBNETS)
		return false;
	for (u32 i = 0; i < rules->subnet_count; i++)
		if (rules->subnets[i].bits > 128 ||
		    rules->subnets[i].policy >= SCAP_OVERLAP_POLICIES)
			return false;
	return rules->policy < SCAP_OVERLAP_POLICIES && rules->priority < SCAP_STREAM_PRIORITIES &&
	       classes_are_sane(&rules->cutoffs, -1, S32_MAX) &&
	       classes_are_sane(&rules->priorities, 0, SCAP_STREAM_PRIORITIES - 1);
}

/* Returns NULL after the last. */
static struct scap_filter *filter_at(struct scap_rules *rules, u32 index)
{
	if (index < rules->cutoffs.count)
		return &rules->cutoffs.list[index].filter;
	index -= rules->cutoffs.count;
	if (index < rules->priorities.count)
		return &rules->priorities.list[index].filter;
	return index == rules->priorities.count ? &rules->filter : NULL;
}

static int copy_code(struct scap_kernel_rules *copy)
{
	struct scap_instruction *to = copy->code;
	struct scap_filter *filter;
	u32 steps = 0;

	for (u32 i = 0; (filter = filter_at(&copy->rules, i)); i++) {
		const void __user *from = (__force const void __user *)filter->code;

		if (copy_from_user(to, from, filter->count * sizeof(*to)))
			return -EFAULT;
		filter->code = to;
		to += filter->count;
		steps += scap_filter_most_steps(filter);
	}
	return steps > SCAP_KMOD_MAX_STEPS ? -E2BIG : 0;
}

void scap_kernel_rules_free(struct scap_kernel_rules *rules)
{
	struct scap_region region;

	if (!rules)
		return;
	region = rules->region;
	scap_region_free(&region);
}

/* In given, the addresses of the code are still the process's. */
static int install(struct scap_instance *instance, struct scap_rules *given)
{
	struct scap_kernel_rules *copy, *old;
	const struct scap_filter *filter;
	struct scap_region region;
	size_t instructions = 0;
	int error;

	if (!is_sane(given))
		return -EINVAL;
	for (u32 i = 0; (filter = filter_at(given, i)); i++) {
		if (filter->count > SCAP_KMOD_MAX_INSTRUCTIONS)
			return -E2BIG;
		instructions += filter->count;
	}
	error = scap_region_alloc(&region, struct_size(copy, code, instructions));
	if (error)
		return error;
	copy = (struct scap_kernel_rules *)region.bytes;
	copy->region = region;
	copy->rules = *given;
	copy->priorities = scap_rules_priorities(given);
	error = copy_code(copy);
	if (error) {
		scap_kernel_rules_free(copy);
		return error;
	}
	old = rcu_dereference_protected(instance->rules, lockdep_is_held(&instance->lock));
	copy->generation = old ? old->generation + 1 : 1;
	rcu_assign_pointer(instance->rules, copy);
	/* Until it runs, nothing has read the old ones. */
	if (instance->stage >= SCAP_RUNNING)
		synchronize_rcu();
	scap_kernel_rules_free(old);
	return 0;
}

int scap_kernel_rules_replace(struct scap_instance *instance, const void __user *address)
{
	struct scap_rules *given = kvzalloc(sizeof(*given), GFP_KERNEL_ACCOUNT | __GFP_NOWARN);
	int error = -EFAULT;

	if (!given)
		return -ENOMEM;
	given->cutoff = -1;
	given->direction_cutoff[0] = given->direction_cutoff[1] = SCAP_UNSET;
	if (!address || !copy_from_user(given, address, sizeof(*given)))
		error = install(instance, given);
	kvfree(given);
	return error;
}
