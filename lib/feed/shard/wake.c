/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/shard/wake.h"

#include <sys/eventfd.h>

static void wake_worker(struct scap_shard *shard)
{
	if (shard->bell >= 0)
		eventfd_write(shard->bell, 1);
	else
		sem_post(&shard->work);
}

void scap_shard_unlock(struct scap_shard *shard)
{
	bool wake = shard->worker_sleeps &&
		    (shard->inbox.first || shard->queue.count || shard->paging.packets ||
		     shard->watchdog.deferral.packets || shard->parking.ready.first ||
		     !TAILQ_EMPTY(&shard->parking.flows) || shard->end);

	shard->worker_sleeps &= !wake;
	pthread_mutex_unlock(&shard->lock);
	if (wake)
		wake_worker(shard);
}

bool scap_shard_wait_for_room(struct scap_shard *shard)
{
	if (shard->store.stopping || !scap_gather_bytes_outside(&shard->gathering))
		return false;
	if (shard->worker_sleeps)
		wake_worker(shard);
	shard->worker_sleeps = false;
	shard->intake_waits = true;
	pthread_cond_wait(&shard->room, &shard->lock);
	shard->intake_waits = false;
	return true;
}
