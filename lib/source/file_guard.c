/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/source/file_guard.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

static _Thread_local struct scap_file_guard *innermost __attribute__((tls_model("initial-exec")));

/* The lock guards the next three. previous changes only while the handler is out of use. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned int threads;
static struct sigaction previous;
static bool is_installed; /* though perhaps under a handler that the program has set since */

/* The previous handler was for one signal only, and has had it. */
static atomic_bool is_used_up;

static bool mend(struct scap_guarded *mapping, const void *address)
{
	size_t at = (uintptr_t)address - (uintptr_t)mapping->bytes, size = mapping->page_size;
	void *zeros;

	if (at >= mapping->len)
		return false;
	at -= at % size;
	mapping->failed = true;
	/* TSan would take an mmap right over the page for a write that races with readers. */
	zeros = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return zeros != MAP_FAILED && mremap(zeros, size, size, MREMAP_MAYMOVE | MREMAP_FIXED,
					     mapping->bytes + at) != MAP_FAILED;
}

static bool is_function(const struct sigaction *action)
{
	return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

static void pass_on(int number, siginfo_t *info, void *context, bool is_fault)
{
	if (previous.sa_handler == SIG_IGN && !is_fault)
		return;
	if (!is_function(&previous) || ((unsigned int)previous.sa_flags & SA_RESETHAND &&
					atomic_exchange(&is_used_up, true))) {
		signal(number, SIG_DFL);
		raise(number);
	} else if (previous.sa_flags & SA_SIGINFO) {
		previous.sa_sigaction(number, info, context);
	} else {
		previous.sa_handler(number);
	}
}

/* Returns false unless the thread would have the signal blocked, were it not for a guard. */
static bool put_off(const siginfo_t *info)
{
	for (struct scap_file_guard *guard = innermost; guard; guard = guard->outer) {
		if (!guard->was_blocked)
			continue;
		if (info->si_code == SI_TKILL)
			guard->owes_thread = true;
		else
			guard->owes_process = true;
		return true;
	}
	return false;
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
	bool is_fault = info->si_code > 0 && info->si_code != BUS_MCEERR_AO;
	int saved = errno;

	if (!(is_fault ? innermost && mend(innermost->mapping, info->si_addr) : put_off(info)))
		pass_on(number, info, context, is_fault);
	errno = saved;
}

/* A handler that was set over ours may call ours, which must then not call it in turn. */
static bool is_displaced(const struct sigaction *present)
{
	return is_installed && is_function(present) && present->sa_sigaction != on_bus_error &&
	       present->sa_handler != previous.sa_handler;
}

bool scap_file_guard_is_available(void)
{
	struct sigaction present;
	bool available;

	pthread_mutex_lock(&lock);
	available = sigaction(SIGBUS, NULL, &present) == 0 && !is_displaced(&present);
	pthread_mutex_unlock(&lock);
	return available;
}

static void install(void)
{
	struct sigaction ours = { .sa_flags = SA_ONSTACK | SA_RESTART }, present;

	if (sigaction(SIGBUS, NULL, &present) != 0 || present.sa_sigaction == on_bus_error ||
	    is_displaced(&present))
		return;
	previous = present;
	is_used_up = false;
	/* The program's handler is to run with the mask and on the stack that it asked for. */
	if (is_function(&present)) {
		ours.sa_mask = present.sa_mask;
		ours.sa_flags = present.sa_flags & (SA_ONSTACK | SA_RESTART | SA_NODEFER);
	}
	ours.sa_sigaction = on_bus_error;
	ours.sa_flags |= SA_SIGINFO;
	is_installed = sigaction(SIGBUS, &ours, NULL) == 0;
}

/* A handler that the program has set meanwhile stays. */
static void uninstall(void)
{
	struct sigaction present, restored = previous;

	if (sigaction(SIGBUS, NULL, &present) != 0 || is_displaced(&present))
		return;
	if (is_used_up)
		restored.sa_handler = SIG_DFL;
	if (present.sa_sigaction == on_bus_error)
		sigaction(SIGBUS, &restored, NULL);
	is_installed = false;
}

static void mask(int how)
{
	sigset_t bus;

	sigemptyset(&bus);
	sigaddset(&bus, SIGBUS);
	pthread_sigmask(how, &bus, NULL);
}

void scap_file_guard_enter(struct scap_file_guard *guard, struct scap_guarded *mapping)
{
	sigset_t blocked;

	pthread_mutex_lock(&lock);
	threads++;
	install();
	pthread_mutex_unlock(&lock);
	pthread_sigmask(SIG_BLOCK, NULL, &blocked);
	*guard = (struct scap_file_guard){ .mapping = mapping,
					   .outer = innermost,
					   .was_blocked = sigismember(&blocked, SIGBUS) };
	innermost = guard;
	/* A fault that is blocked kills, whatever its handler. */
	mask(SIG_UNBLOCK);
}

void scap_file_guard_leave(const struct scap_file_guard *guard)
{
	if (guard->was_blocked)
		mask(SIG_BLOCK);
	innermost = guard->outer;
	pthread_mutex_lock(&lock);
	if (--threads == 0)
		uninstall();
	pthread_mutex_unlock(&lock);
	if (guard->owes_thread)
		raise(SIGBUS);
	if (guard->owes_process)
		kill(getpid(), SIGBUS);
}
