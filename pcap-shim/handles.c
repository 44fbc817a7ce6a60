/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds a handle's capture, and looks after all of them at a fork and at exit. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "pcap-shim/capture.h"

/* Slots are reused but never freed, so that finding one needs no lock. */
struct slot {
	_Atomic(const pcap_t *) pcap;
	struct shim_capture *capture;
	struct slot *next;
};

static _Atomic(struct slot *) slots;
static pthread_mutex_t slots_lock = PTHREAD_MUTEX_INITIALIZER; /* for changes */
static _Thread_local volatile sig_atomic_t holds_lock __attribute__((tls_model("initial-exec")));

static struct slot *slot_of(const pcap_t *pcap)
{
	struct slot *slot = slots;

	while (slot && slot->pcap != pcap)
		slot = slot->next;
	return slot;
}

struct shim_capture *shim_find(const pcap_t *pcap)
{
	const struct slot *slot = pcap ? slot_of(pcap) : NULL;

	return slot ? slot->capture : NULL;
}

struct shim_capture *shim_find_served(const pcap_t *pcap)
{
	struct shim_capture *capture = shim_find(pcap);

	return capture && capture->state != SHIM_STOCK ? capture : NULL;
}

bool shim_lock(struct shim_capture *capture)
{
	if (holds_lock)
		return false;
	holds_lock = true;
	pthread_mutex_lock(&capture->lock);
	return true;
}

void shim_unlock(struct shim_capture *capture)
{
	pthread_mutex_unlock(&capture->lock);
	holds_lock = false;
}

static void before_fork(void)
{
	pthread_mutex_lock(&slots_lock);
	for (struct slot *slot = slots; slot; slot = slot->next)
		if (slot->pcap && slot->capture->state == SHIM_LISTENING)
			slot->capture->shared = true;
}

static void in_parent(void)
{
	pthread_mutex_unlock(&slots_lock);
}

/* A running feed's threads stay behind, and so do its files. */
static void in_child(void)
{
	for (struct slot *slot = slots; slot; slot = slot->next) {
		struct shim_capture *capture = slot->capture;

		if (!slot->pcap)
			continue;
		pthread_mutex_init(&capture->lock, NULL);
		if (capture->state == SHIM_STOCK || capture->state == SHIM_LISTENING)
			continue;
		capture->shared = true;
		capture->state = SHIM_FAILED;
		shim_fail(capture->pcap, "scap: the capture was read before the fork, "
					 "and goes on only in the parent");
	}
	pthread_mutex_unlock(&slots_lock);
}

/* Runs after the program's own exit handlers. Another thread may be in a callback. */
__attribute__((destructor)) static void at_exit(void)
{
	pthread_mutex_lock(&slots_lock);
	for (struct slot *slot = slots; slot; slot = slot->next) {
		if (!slot->pcap || !slot->capture->feed || !shim_lock(slot->capture))
			continue;
		shim_finish(slot->capture);
		slot->capture->state = SHIM_EXITED;
		shim_unlock(slot->capture);
	}
	pthread_mutex_unlock(&slots_lock);
}

static bool occupy_slot(struct shim_capture *capture)
{
	struct slot *slot;

	pthread_mutex_lock(&slots_lock);
	slot = slot_of(NULL);
	if (!slot && (slot = calloc(1, sizeof(*slot)))) {
		if (!slots)
			pthread_atfork(before_fork, in_parent, in_child);
		slot->next = slots;
		slots = slot;
	}
	if (slot) {
		slot->capture = capture;
		slot->pcap = capture->pcap;
	}
	pthread_mutex_unlock(&slots_lock);
	return slot != NULL;
}

struct shim_capture *shim_add(pcap_t *pcap, const char *device)
{
	struct shim_capture *capture = calloc(1, sizeof(*capture));

	if (!capture)
		return NULL;
	capture->pcap = pcap;
	capture->device = strdup(device ? device : "any");
	capture->bell = capture->selectable = -1;
	pthread_mutex_init(&capture->lock, NULL);
	if (capture->device && occupy_slot(capture))
		return capture;
	free(capture->device);
	free(capture);
	return NULL;
}

void shim_remove(struct shim_capture *capture)
{
	pthread_mutex_lock(&slots_lock);
	slot_of(capture->pcap)->pcap = NULL;
	pthread_mutex_unlock(&slots_lock);
	/* A signal handler that got in there can only exit, so nothing needs freeing. */
	if (!shim_lock(capture))
		return;
	shim_detach(capture);
	shim_unlock(capture);
	if (capture->bell >= 0)
		close(capture->bell);
	if (capture->selectable >= 0)
		close(capture->selectable);
	pthread_mutex_destroy(&capture->lock);
	free(capture->program.bf_insns);
	free((void *)capture->filter.code);
	free(capture->device);
	free(capture);
}
