/* SPDX-License-Identifier: GPL-2.0-only */
/* Wakes a process that sleeps in poll: at once when there is much to do, otherwise a bit later. */
#ifndef SCAP_KMOD_BELL_H
#define SCAP_KMOD_BELL_H

#include <linux/poll.h>
#include <linux/timer.h>

struct scap_bell {
	wait_queue_head_t sleepers;
	struct timer_list timer;
	int expected; /* somebody has gone to sleep since it last rang */
};

void scap_bell_init(struct scap_bell *bell);
void scap_bell_destroy(struct scap_bell *bell);

/* ring comes after the news is published, and await before it is looked for. */
void scap_bell_ring(struct scap_bell *bell, bool urgent);
void scap_bell_await(struct scap_bell *bell, struct file *file, poll_table *table);

#endif
