/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/source/link_watch.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include "lib/base/system.h"

#define CHECK_INTERVAL_MS 250

bool scap_link_watch_open(struct scap_link_watch *watch, struct scap_error *error)
{
	sem_init(&watch->wake, 0, 0);
	watch->ended_fd = eventfd(0, EFD_CLOEXEC);
	return watch->ended_fd >= 0 || scap_fail(error, "cannot make an event descriptor: %m");
}

void scap_link_watch_close(struct scap_link_watch *watch)
{
	if (watch->has_thread) {
		scap_link_watch_interrupt(watch);
		pthread_join(watch->thread, NULL);
	}
	if (watch->ended_fd >= 0)
		close(watch->ended_fd);
	sem_destroy(&watch->wake);
}

static void end(struct scap_link_watch *watch, enum scap_watch_state state)
{
	watch->state = state;
	eventfd_write(watch->ended_fd, 1);
}

static void *run(void *argument)
{
	struct scap_link_watch *watch = argument;
	bool works = true;

	while (works && !watch->interrupted) {
		works = watch->check(watch->context, &watch->failure);
		if (works)
			scap_semaphore_wait(&watch->wake, CHECK_INTERVAL_MS);
	}
	watch->mute(watch->context);
	end(watch, works ? SCAP_WATCH_MUTED : SCAP_WATCH_FAILED);
	return NULL;
}

enum scap_watch_state scap_link_watch_state(struct scap_link_watch *watch, struct scap_error *error)
{
	enum scap_watch_state state = watch->state;

	if (state == SCAP_WATCH_UNSTARTED &&
	    atomic_compare_exchange_strong(&watch->state, &state, SCAP_WATCH_RUNNING)) {
		watch->has_thread =
			scap_thread_start(&watch->thread, "scap-link", run, watch, &watch->failure);
		if (!watch->has_thread)
			end(watch, SCAP_WATCH_FAILED);
		state = watch->state;
	}
	if (state == SCAP_WATCH_FAILED)
		*error = watch->failure;
	return state;
}

void scap_link_watch_wake(struct scap_link_watch *watch)
{
	sem_post(&watch->wake);
}

void scap_link_watch_interrupt(struct scap_link_watch *watch)
{
	watch->interrupted = true;
	sem_post(&watch->wake);
}
