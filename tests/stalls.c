/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Preloaded into a real engine, this makes chosen packets take a fixed CPU time on any machine.
 * It acts when a rule's regular expression is run on a payload with one of these words:
 *
 * inert-slow=x           The match costs at least STALL_NS, every time.
 * inert-pause=steal:N    The thread does not run, but its CPU clock does, as in a stopped machine.
 * inert-pause=faults:N   The kernel works on the thread's page faults.
 * inert-pause=spin:N     The thread spins, which no clock can tell from the engine's own work.
 *
 * An engine may inspect a payload twice, so each pause has a number and happens once.
 *
 * With STALLS_LATE_TICKS set, time() begins each second as late as a much slower tick would.
 * With STALLS_SLOW_RING set, each look at a packet ring's counters takes STALL_NS.
 */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "tests/spin.h"

#define NS_PER_S 1000000000LL
#define STALL_NS 45000000LL /* more than two of the timer's longest intervals */
#define STORM_BYTES ((size_t)32 << 20)
#define MOST_PAUSES 1024
#define LATE_TICK_NS 100000000

static __thread int64_t stolen_ns;
static bool has_happened[MOST_PAUSES];

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved. */
int clock_gettime(clockid_t clock, struct timespec *time)
{
	int result = (int)syscall(SYS_clock_gettime, clock, time);

	if (result == 0 && clock == CLOCK_THREAD_CPUTIME_ID) {
		int64_t ns = time->tv_nsec + stolen_ns;

		*time = (struct timespec){ time->tv_sec + ns / NS_PER_S, ns % NS_PER_S };
	}
	return result;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved. */
time_t time(time_t *result)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	if (now.tv_nsec < LATE_TICK_NS && secure_getenv("STALLS_LATE_TICKS"))
		now.tv_sec--;
	if (result)
		*result = now.tv_sec;
	return now.tv_sec;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved. */
int getsockopt(int fd, int level, int option, void *value, socklen_t *len)
{
	if (level == SOL_PACKET && secure_getenv("STALLS_SLOW_RING"))
		usleep(STALL_NS / 1000);
	return (int)syscall(SYS_getsockopt, fd, level, option, value, len);
}

static void steal(void)
{
	usleep(STALL_NS / 1000);
	stolen_ns += STALL_NS;
}

static void fault(void)
{
	munmap(mmap(NULL, STORM_BYTES, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0),
	       STORM_BYTES);
}

static void repeat(void (*step)(void))
{
	int64_t until_ns = thread_ns(CLOCK_THREAD_CPUTIME_ID) + STALL_NS;

	while (thread_ns(CLOCK_THREAD_CPUTIME_ID) < until_ns)
		step();
}

static void stall(const char *subject, size_t len)
{
	static const char slow[] = "inert-slow=x", pause[] = "inert-pause=";
	const char *found = memmem(subject, len, pause, sizeof(pause) - 1);
	char word[32] = "", kind[8];
	unsigned int number;

	if (memmem(subject, len, slow, sizeof(slow) - 1))
		spin_for(STALL_NS);
	if (!found)
		return;
	len -= (size_t)(found - subject);
	memcpy(word, found, len < sizeof(word) ? len : sizeof(word) - 1);
	/* NOLINTNEXTLINE(cert-err34-c): four digits cannot overflow. */
	if (sscanf(word, "inert-pause=%7[a-z]:%4u", kind, &number) != 2 || number >= MOST_PAUSES ||
	    has_happened[number])
		return;
	has_happened[number] = true;
	if (strcmp(kind, "spin") == 0)
		spin_for(STALL_NS);
	else
		repeat(strcmp(kind, "steal") == 0 ? steal : fault);
	dprintf(STDERR_FILENO, "paused %u\n", number);
}

typedef int snort_match_fn(const void *code, const void *extra, const char *subject, int len,
			   int start, int options, int *offsets, int offset_count);
typedef int suricata_match_fn(const void *code, const char *subject, size_t len, size_t start,
			      uint32_t options, void *match_data, void *context);

snort_match_fn pcre_exec;
suricata_match_fn pcre2_match_8;

int pcre_exec(const void *code, const void *extra, const char *subject, int len, int start,
	      int options, int *offsets, int offset_count)
{
	snort_match_fn *match = (snort_match_fn *)dlsym(RTLD_NEXT, "pcre_exec");

	stall(subject, (size_t)len);
	return match(code, extra, subject, len, start, options, offsets, offset_count);
}

int pcre2_match_8(const void *code, const char *subject, size_t len, size_t start, uint32_t options,
		  void *match_data, void *context)
{
	suricata_match_fn *match = (suricata_match_fn *)dlsym(RTLD_NEXT, "pcre2_match_8");

	stall(subject, len);
	return match(code, subject, len, start, options, match_data, context);
}
