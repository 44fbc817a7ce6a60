/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A live source's own thread, for all that can block: it follows the interfaces, logs what becomes
 * of them, and stops the flow of packets. So the threads that read the rings only ever wait for
 * packets.
 */
#ifndef SCAP_SOURCE_LINK_WATCH_H
#define SCAP_SOURCE_LINK_WATCH_H

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "lib/base/message.h"

enum scap_watch_state {
	SCAP_WATCH_UNSTARTED,
	SCAP_WATCH_RUNNING,
	SCAP_WATCH_MUTED, /* nothing more enters the rings */
	SCAP_WATCH_FAILED,
};

struct scap_link_watch {
	/* The back end sets these. check returns false if capture cannot go on. */
	bool (*check)(void *context, struct scap_error *error);
	void (*mute)(void *context);
	void *context;

	int ended_fd; /* readable once the state is muted or failed */
	_Atomic enum scap_watch_state state;
	struct scap_error failure;
	atomic_bool interrupted;
	sem_t wake;
	pthread_t thread;
	bool has_thread;
};

/* Close it after a failure too. */
bool scap_link_watch_open(struct scap_link_watch *watch, struct scap_error *error);

/* No reader is left. */
void scap_link_watch_close(struct scap_link_watch *watch);

/*
 * For the readers. Fills in error if the state is failed. The first call starts the thread: by then
 * the host has forked and given up its privileges, which an earlier thread would have kept.
 */
enum scap_watch_state scap_link_watch_state(struct scap_link_watch *watch,
					    struct scap_error *error);

/* Asks for a check now. */
void scap_link_watch_wake(struct scap_link_watch *watch);

/* Asks for the muting. It is safe in a signal handler. */
void scap_link_watch_interrupt(struct scap_link_watch *watch);

#endif
