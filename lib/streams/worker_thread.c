/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/streams/worker_thread.h"

#include <sched.h>

#include "lib/base/system.h"

#define WORKER_NICENESS 5

static void pin(pthread_t thread, unsigned int number)
{
	cpu_set_t allowed, one;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0)
		return;
	number %= (unsigned int)CPU_COUNT(&allowed);
	CPU_ZERO(&one);
	for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed) && number-- == 0)
			CPU_SET(cpu, &one);
	pthread_setaffinity_np(thread, sizeof(one), &one);
}

static void *work_once_pinned(void *argument)
{
	struct scap_worker_thread *thread = argument;

	while (sem_wait(&thread->pinned) != 0)
		continue;
	return thread->work(thread->argument);
}

bool scap_worker_thread_start(struct scap_worker_thread *thread, unsigned int number,
			      void *(*work)(void *), void *argument, struct scap_error *error)
{
	thread->work = work;
	thread->argument = argument;
	sem_init(&thread->pinned, 0, 0);
	if (!scap_thread_start(&thread->id, "scap-worker", work_once_pinned, thread, error))
		return false;
	pin(thread->id, number);
	sem_post(&thread->pinned);
	return true;
}

void scap_worker_thread_give_way(void)
{
	scap_niceness_set(scap_niceness() + WORKER_NICENESS);
}
