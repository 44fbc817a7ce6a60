/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/streams/queues.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "lib/streams/callback.h"
#include "lib/streams/refusal.h"
#include "lib/streams/worker_thread.h"

/* Unless the kernel is waiting to hear of one, events go back this many to a system call. */
#define RELEASE_BATCH 32

struct queue {
	_Alignas(64) const struct scap_queues *all;
	struct scap_worker_thread thread;
	int fd;
	const struct scap_kmod_queue *positions;
	struct scap_slot *slots;
	uint32_t ring_slots;
	struct scap_kmod_release release;
	uint32_t unreleased;
	struct scap_client client;
};

struct scap_queues {
	struct scap_kept_budget kept_budget;
	size_t size; /* with the queues, and the connections' states that follow them */
	bool live;
	atomic_bool drained;
	int drained_fd;
	unsigned int running;
	struct queue queues[];
};

static bool has_work(const struct queue *queue, int ring)
{
	return queue->release.done[ring] !=
	       __atomic_load_n(&queue->positions->filled[ring], __ATOMIC_ACQUIRE);
}

static void release(struct queue *queue)
{
	scap_module_request(queue->fd, SCAP_IOC_RELEASE, &queue->release);
	queue->unreleased = 0;
}

static void run_next(struct queue *queue, int ring)
{
	uint32_t index = queue->release.done[ring]++ & (queue->ring_slots - 1);
	struct scap_slot *slot = &queue->slots[(uint32_t)ring * queue->ring_slots + index];
	bool awaited;

	scap_callback_run(&queue->client, &slot->event, slot->requests);
	awaited = ring == SCAP_KMOD_CREATIONS ?
			  !has_work(queue, ring) :
			  slot->requests[0].changed | slot->requests[1].changed;
	if (++queue->unreleased == RELEASE_BATCH || awaited)
		release(queue);
}

static void *work(void *argument)
{
	struct queue *queue = argument;
	struct pollfd events[] = { { queue->fd, POLLIN, 0 },
				   { queue->all->drained_fd, POLLIN, 0 } };

	if (queue->all->live)
		scap_worker_thread_give_way();
	for (;;) {
		bool stopping = queue->all->drained;
		/* In this order: an event seen here cannot be ahead of its stream's creation. */
		bool has_other = has_work(queue, SCAP_KMOD_OTHERS);

		if (has_work(queue, SCAP_KMOD_CREATIONS))
			run_next(queue, SCAP_KMOD_CREATIONS);
		else if (has_other)
			run_next(queue, SCAP_KMOD_OTHERS);
		else if (queue->unreleased)
			release(queue);
		else if (stopping)
			return NULL;
		else
			poll(events, SCAP_COUNT_OF(events), -1);
	}
}

static bool start_next(struct scap_queues *queues, const struct scap_module *module,
		       struct scap_error *error)
{
	const struct scap_kmod_layout *layout = &module->layout;
	size_t index = queues->running;
	struct queue *queue = &queues->queues[index];

	queue->all = queues;
	queue->positions = (struct scap_kmod_queue *)(module->mapping + layout->control_at) + index;
	queue->slots = (struct scap_slot *)(module->mapping + layout->table_at) +
		       index * SCAP_KMOD_RINGS * layout->ring_slots;
	queue->ring_slots = layout->ring_slots;
	queue->fd = queues->drained_fd < 0 ?
			    -1 :
			    ioctl(module->fd, SCAP_IOC_QUEUE, (unsigned long)index);
	if (queue->fd < 0)
		return scap_fail(error, "backend kmod: cannot open a worker's queue: %m");
	if (!scap_worker_thread_start(&queue->thread, queues->running, work, queue, error)) {
		close(queue->fd);
		return false;
	}
	queues->running++;
	return true;
}

struct scap_queues *scap_queues_start(const struct scap_settings *settings,
				      const struct scap_module *module, struct scap_error *error)
{
	const struct scap_kmod_layout *layout = &module->layout;
	size_t size = sizeof(struct scap_queues) + settings->worker_count * sizeof(struct queue) +
		      layout->connections * sizeof(struct scap_client_state);
	struct scap_queues *queues = scap_memory_reserve(size);
	struct scap_event_space space;

	if (!queues) {
		scap_fail(error, SCAP_CANNOT_RESERVE);
		return NULL;
	}
	space = (struct scap_event_space){
		.states = (struct scap_client_state *)&queues->queues[settings->worker_count],
		.chunk_memory = (char *)module->mapping + layout->data_at,
		.largest_chunk = layout->data_size / layout->shards / 4,
	};
	queues->kept_budget.limit = settings->memory_size;
	queues->size = size;
	queues->live = !settings->engine.lossless;
	queues->drained_fd = eventfd(0, EFD_CLOEXEC);
	while (queues->running < settings->worker_count) {
		scap_client_init(&queues->queues[queues->running].client, settings, &space,
				 &queues->kept_budget);
		if (!start_next(queues, module, error)) {
			scap_queues_stop(queues);
			return NULL;
		}
	}
	return queues;
}

void scap_queues_stop(struct scap_queues *queues)
{
	queues->drained = true;
	eventfd_write(queues->drained_fd, 1);
	for (unsigned int i = 0; i < queues->running; i++) {
		pthread_join(queues->queues[i].thread.id, NULL);
		close(queues->queues[i].fd);
	}
	if (queues->drained_fd >= 0)
		close(queues->drained_fd);
	scap_memory_release(queues, queues->size);
}
