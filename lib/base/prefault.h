/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A thread that gives RAM to growing regions before they are used. Clearing a huge page takes long,
 * and finding one can take far longer. A user that overtakes the thread gets small pages.
 *
 * It also keeps the libraries that an intake runs in RAM. The kernel drops code that a calm sensor
 * does not use, and the next overload would wait for it behind the spool's writes. Unlike mlock(),
 * using the pages now and then takes no privilege.
 */
#ifndef SCAP_BASE_PREFAULT_H
#define SCAP_BASE_PREFAULT_H

#include "lib/base/message.h"
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Memory from scap_memory_reserve_small() that is used from one end. */
struct scap_prefault_region {
	uint8_t *start;
	size_t size;
	bool grows_down;
	atomic_size_t wanted;
	size_t ready; /* the thread's */
	struct scap_prefault_region *next;
};

struct scap_prefaulter {
	struct scap_prefault_region *regions;
	sem_t work;
	atomic_bool stops;
	bool runs;
	pthread_t thread;
};

void scap_prefaulter_init(struct scap_prefaulter *prefaulter);

/* Only before start. The region must have its first three members, and outlast the thread. */
void scap_prefaulter_add(struct scap_prefaulter *prefaulter, struct scap_prefault_region *region);

bool scap_prefaulter_start(struct scap_prefaulter *prefaulter, struct scap_error *error);

/* Stops the thread, if it runs. */
void scap_prefaulter_destroy(struct scap_prefaulter *prefaulter);

/* Asks for so many bytes of the region. It does not block, and is for one thread at a time. */
void scap_prefaulter_ask(struct scap_prefaulter *prefaulter, struct scap_prefault_region *region,
			 size_t bytes);

#endif
