/* SPDX-License-Identifier: GPL-2.0-only */
/* The worker threads and their memory, wherever their events come from. */
#include <sched.h>
#include <sys/resource.h>

#include "lib/base/system.h"
#include "lib/streams/capture.h"

#define WORKER_NICENESS 5

bool scap_workers_create(scap_t *sc, size_t connections, size_t slots, struct scap_error *error)
{
	sc->clients_size = connections * sizeof(*sc->clients);
	sc->workers_size =
		(size_t)sc->worker_count * sizeof(*sc->workers) + slots * sizeof(struct scap_slot);
	sc->clients = scap_memory_reserve(sc->clients_size);
	sc->workers = sc->clients ? scap_memory_reserve(sc->workers_size) : NULL;
	if (!sc->workers)
		return scap_fail(error, SCAP_CANNOT_RESERVE);
	for (int i = 0; i < sc->worker_count; i++)
		sc->workers[i].capture = sc;
	return true;
}

void scap_workers_destroy(scap_t *sc)
{
	scap_memory_release(sc->workers, sc->workers_size);
	scap_memory_release(sc->clients, sc->clients_size);
}

static void pin(pthread_t thread, int number)
{
	cpu_set_t allowed, one;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0)
		return;
	number %= CPU_COUNT(&allowed);
	CPU_ZERO(&one);
	for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed) && number-- == 0)
			CPU_SET(cpu, &one);
	pthread_setaffinity_np(thread, sizeof(one), &one);
}

bool scap_workers_launch_next(scap_t *sc, void *(*work)(void *worker), struct scap_error *error)
{
	struct scap_worker *worker = &sc->workers[sc->threads_running];

	if (!scap_thread_start(&worker->thread, "scap-worker", work, worker, error))
		return false;
	pin(worker->thread, sc->threads_running++);
	return true;
}

/* On a CPU that they share, capture must not wait for a busy callback. This is per thread. */
void scap_worker_give_way(const struct scap_worker *worker)
{
	if (worker->capture->live)
		setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + WORKER_NICENESS);
}
