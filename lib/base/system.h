/* SPDX-License-Identifier: GPL-2.0-only */
/* Clocks, memory, randomness and threads, as the library uses them. */
#ifndef SCAP_BASE_SYSTEM_H
#define SCAP_BASE_SYSTEM_H

#include <pthread.h>
#include <semaphore.h>
#include <time.h>

#include "core/hash.h"
#include "lib/base/message.h"

uint64_t scap_clock_ns(clockid_t clock);

/* Monotonic, and wrapping: only differences mean anything. */
uint32_t scap_clock_ms(void);

#define SCAP_TIME_TEXT_SIZE sizeof("2000-01-01T00:00:00Z")

/* Writes a time since the epoch in that form, and returns text. */
const char *scap_clock_text(char text[SCAP_TIME_TEXT_SIZE], uint64_t time_ns);

/* Zeroed address space that takes RAM only where it is touched. NULL on failure. */
void *scap_memory_reserve(size_t size);
/* The same in small pages. A huge one's first touch can wait for the kernel to compact memory. */
void *scap_memory_reserve_small(size_t size);

/* Gives RAM to a part of that, in huge pages where it can. It keeps what has been written. */
void scap_memory_populate(void *start, size_t size);

void scap_memory_release(void *memory, size_t size);

bool scap_secret_draw(struct scap_hash_secret *secret, struct scap_error *error);

/* Starts a thread that takes none of the host's signals, on the main thread's CPUs. */
bool scap_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
		       struct scap_error *error);

/* Of the calling thread, from which the threads that it starts take theirs. */
int scap_niceness(void);
bool scap_niceness_set(int niceness);

/* Lets threads go down to this niceness after the privileges are gone, if it can be allowed. */
void scap_niceness_allow(int niceness);

/* False on a timeout or a signal. */
bool scap_semaphore_wait(sem_t *semaphore, unsigned int timeout_ms);

/* Returns false on a timeout. */
bool scap_condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock, unsigned int timeout_ms);
bool scap_thread_join(pthread_t thread, unsigned int timeout_ms);

#endif
