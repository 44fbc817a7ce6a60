/* SPDX-License-Identifier: GPL-2.0-only */
/* The workers of a capture in the kernel. Each takes its events straight from its own queue. */
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/streams/capture.h"

/* Unless the kernel is waiting to hear of one, events go back this many to a system call. */
#define RELEASE_BATCH 32

struct queue {
	struct scap_worker *worker;
	const struct scap_kmod_queue *positions;
	struct scap_slot *slots;
	uint32_t ring_slots;
	struct scap_kmod_release release;
	uint32_t unreleased;
};

static bool has_work(const struct queue *queue, int ring)
{
	return queue->release.done[ring] !=
	       __atomic_load_n(&queue->positions->filled[ring], __ATOMIC_ACQUIRE);
}

static void release(struct queue *queue)
{
	scap_module_request(queue->worker->queue_fd, SCAP_IOC_RELEASE, &queue->release);
	queue->unreleased = 0;
}

static void run_next(struct queue *queue, int ring)
{
	uint32_t index = queue->release.done[ring]++ & (queue->ring_slots - 1);
	struct scap_slot *slot = &queue->slots[(uint32_t)ring * queue->ring_slots + index];
	bool awaited;

	scap_callback_run(queue->worker, slot);
	awaited = ring == SCAP_KMOD_CREATIONS ?
			  !has_work(queue, ring) :
			  slot->requests[0].changed | slot->requests[1].changed;
	if (++queue->unreleased == RELEASE_BATCH || awaited)
		release(queue);
}

static void *work(void *argument)
{
	struct scap_worker *worker = argument;
	scap_t *sc = worker->capture;
	const struct scap_kmod_layout *layout = &sc->module.layout;
	size_t index = (size_t)(worker - sc->workers);
	struct pollfd events[] = { { worker->queue_fd, POLLIN, 0 }, { sc->drained_fd, POLLIN, 0 } };
	struct queue queue = {
		.worker = worker,
		.positions =
			(struct scap_kmod_queue *)(sc->module.mapping + layout->control_at) + index,
		.slots = (struct scap_slot *)(sc->module.mapping + layout->table_at) +
			 index * SCAP_KMOD_RINGS * layout->ring_slots,
		.ring_slots = layout->ring_slots,
	};

	scap_worker_give_way(worker);
	for (;;) {
		bool stopping = sc->workers_stop;
		/* In this order: an event seen here cannot be ahead of its stream's creation. */
		bool has_other = has_work(&queue, SCAP_KMOD_OTHERS);

		if (has_work(&queue, SCAP_KMOD_CREATIONS))
			run_next(&queue, SCAP_KMOD_CREATIONS);
		else if (has_other)
			run_next(&queue, SCAP_KMOD_OTHERS);
		else if (queue.unreleased)
			release(&queue);
		else if (stopping)
			return NULL;
		else
			poll(events, SCAP_COUNT_OF(events), -1);
	}
}

bool scap_queues_start(scap_t *sc, struct scap_error *error)
{
	sc->drained_fd = eventfd(0, EFD_CLOEXEC);
	while (sc->threads_running < sc->worker_count) {
		struct scap_worker *worker = &sc->workers[sc->threads_running];

		worker->queue_fd = sc->drained_fd < 0 ? -1 :
							ioctl(sc->module.fd, SCAP_IOC_QUEUE,
							      (unsigned long)sc->threads_running);
		if (worker->queue_fd < 0)
			return scap_fail(error, "backend kmod: cannot open a worker's queue: %m");
		if (!scap_workers_launch_next(sc, work, error)) {
			close(worker->queue_fd);
			return false;
		}
	}
	return true;
}

void scap_queues_stop(scap_t *sc)
{
	if (!sc->workers || sc->drained_fd < 0)
		return;
	sc->workers_stop = true;
	eventfd_write(sc->drained_fd, 1);
	for (int i = 0; i < sc->threads_running; i++) {
		pthread_join(sc->workers[i].thread, NULL);
		close(sc->workers[i].queue_fd);
	}
	close(sc->drained_fd);
}
