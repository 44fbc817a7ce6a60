/* SPDX-License-Identifier: GPL-2.0-only */
/* A thread that runs callbacks, wherever its events come from. */
#ifndef SCAP_STREAMS_WORKER_THREAD_H
#define SCAP_STREAMS_WORKER_THREAD_H

#include <pthread.h>
#include <semaphore.h>

#include "lib/base/message.h"

struct scap_worker_thread {
	pthread_t id;
	sem_t pinned;
	void *(*work)(void *argument);
	void *argument;
};

/* Starts it, pinned to the allowed CPU that its number names. */
bool scap_worker_thread_start(struct scap_worker_thread *thread, unsigned int number,
			      void *(*work)(void *), void *argument, struct scap_error *error);

/* For a live capture's workers: on a CPU that they share, capture must not wait for a callback. */
void scap_worker_thread_give_way(void);

#endif
