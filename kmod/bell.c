/* SPDX-License-Identifier: GPL-2.0-only */
#include "kmod/bell.h"

#include "kmod/compat.h"

/* A wake-up for each packet would cost more than the packet. */
#define PATIENCE_MS 8

static void wake(struct scap_bell *bell)
{
	if (xchg(&bell->expected, 0))
		wake_up_interruptible(&bell->sleepers);
}

static void on_timer(struct timer_list *timer)
{
	wake(container_of(timer, struct scap_bell, timer));
}

void scap_bell_init(struct scap_bell *bell)
{
	init_waitqueue_head(&bell->sleepers);
	timer_setup(&bell->timer, on_timer, 0);
}

void scap_bell_destroy(struct scap_bell *bell)
{
	timer_delete_sync(&bell->timer);
}

void scap_bell_ring(struct scap_bell *bell, bool urgent)
{
	smp_mb(); /* with that in scap_bell_await(), so that one side sees the other */
	if (!READ_ONCE(bell->expected))
		return;
	if (urgent)
		wake(bell);
	else if (!timer_pending(&bell->timer))
		mod_timer(&bell->timer, jiffies + msecs_to_jiffies(PATIENCE_MS));
}

void scap_bell_await(struct scap_bell *bell, struct file *file, poll_table *table)
{
	poll_wait(file, &bell->sleepers, table);
	WRITE_ONCE(bell->expected, 1);
	smp_mb();
}
