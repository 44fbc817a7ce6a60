/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/base/system.h"

#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

uint64_t scap_clock_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * SCAP_NS_PER_S + (uint64_t)now.tv_nsec;
}

uint32_t scap_clock_ms(void)
{
	return (uint32_t)(scap_clock_ns(CLOCK_MONOTONIC_COARSE) / SCAP_NS_PER_MS);
}

const char *scap_clock_text(char text[SCAP_TIME_TEXT_SIZE], uint64_t time_ns)
{
	time_t seconds = (time_t)(time_ns / SCAP_NS_PER_S);
	struct tm parts;

	strftime(text, SCAP_TIME_TEXT_SIZE, "%FT%TZ", gmtime_r(&seconds, &parts));
	return text;
}

static void *reserve(size_t size, int advice)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (memory == MAP_FAILED)
		return NULL;
	madvise(memory, size, advice);
	return memory;
}

/* Tables are read at random, and huge pages spare most of the TLB misses. */
void *scap_memory_reserve(size_t size)
{
	return reserve(size, MADV_HUGEPAGE);
}

void *scap_memory_reserve_small(size_t size)
{
	return reserve(size, MADV_NOHUGEPAGE);
}

void scap_memory_populate(void *start, size_t size)
{
	madvise(start, size, MADV_HUGEPAGE);
	madvise(start, size, MADV_POPULATE_WRITE);
}

void scap_memory_release(void *memory, size_t size)
{
	if (memory)
		munmap(memory, size);
}

bool scap_secret_draw(struct scap_hash_secret *secret, struct scap_error *error)
{
	return getrandom(secret, sizeof(*secret), 0) == sizeof(*secret) ||
	       scap_fail(error, "cannot draw a hash key: %m");
}

bool scap_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
		       struct scap_error *error)
{
	sigset_t all, previous;
	cpu_set_t cpus;
	int failure;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	failure = pthread_create(thread, NULL, run, argument);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	if (failure)
		return scap_fail(error, "cannot start thread %s: %s", name, strerror(failure));
	pthread_setname_np(*thread, name);
	/* The caller may be a worker that is pinned to one CPU. */
	if (sched_getaffinity(getpid(), sizeof(cpus), &cpus) == 0)
		pthread_setaffinity_np(*thread, sizeof(cpus), &cpus);
	return true;
}

int scap_niceness(void)
{
	return getpriority(PRIO_PROCESS, (id_t)gettid());
}

bool scap_niceness_set(int niceness)
{
	return setpriority(PRIO_PROCESS, (id_t)gettid(), niceness) == 0;
}

void scap_niceness_allow(int niceness)
{
	rlim_t wanted = (rlim_t)(PRIO_MAX - SCAP_MAX(niceness, PRIO_MIN));
	struct rlimit limit;

	if (getrlimit(RLIMIT_NICE, &limit) == 0 && limit.rlim_cur < wanted)
		setrlimit(RLIMIT_NICE,
			  &(struct rlimit){ wanted, SCAP_MAX(limit.rlim_max, wanted) });
}

static struct timespec deadline(clockid_t clock, unsigned int timeout_ms)
{
	uint64_t time_ns = scap_clock_ns(clock) + timeout_ms * SCAP_NS_PER_MS;

	return (struct timespec){ (time_t)(time_ns / SCAP_NS_PER_S),
				  (long)(time_ns % SCAP_NS_PER_S) };
}

bool scap_semaphore_wait(sem_t *semaphore, unsigned int timeout_ms)
{
	struct timespec until = deadline(CLOCK_MONOTONIC, timeout_ms);

	return sem_clockwait(semaphore, CLOCK_MONOTONIC, &until) == 0;
}

bool scap_condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock, unsigned int timeout_ms)
{
	struct timespec until = deadline(CLOCK_MONOTONIC, timeout_ms);

	return pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &until) == 0;
}

bool scap_thread_join(pthread_t thread, unsigned int timeout_ms)
{
	struct timespec until = deadline(CLOCK_REALTIME, timeout_ms);

	return pthread_timedjoin_np(thread, NULL, &until) == 0;
}
