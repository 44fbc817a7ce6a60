/* SPDX-License-Identifier: GPL-2.0-only */
/* The SIGBUS handler of a mapped file, as a program that has its own uses for the signal sees it.
 */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "lib/source/file_guard.h"

static struct scap_guarded mapping;
static struct scap_file_guard guard;
static struct sigaction chained;
static volatile sig_atomic_t first_calls, second_calls, was_masked;

static bool is_blocked(int number)
{
	sigset_t mask;

	pthread_sigmask(SIG_BLOCK, NULL, &mask);
	return sigismember(&mask, number);
}

static void first_handler(int number)
{
	(void)number;
	first_calls++;
	was_masked = is_blocked(SIGUSR1);
}

static void second_handler(int number, siginfo_t *info, void *context)
{
	if (second_calls++ < 10)
		chained.sa_sigaction(number, info, context);
}

static void set_handler(void (*handler)(int), int flags)
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = flags };

	first_calls = second_calls = was_masked = 0;
	sigaddset(&action.sa_mask, SIGUSR1);
	sigaction(SIGBUS, &action, NULL);
}

static struct sigaction present(void)
{
	struct sigaction action;

	sigaction(SIGBUS, NULL, &action);
	return action;
}

static void chain_a_handler_meanwhile(void)
{
	struct sigaction action = { .sa_sigaction = second_handler, .sa_flags = SA_SIGINFO };

	set_handler(first_handler, 0);
	scap_file_guard_enter(&guard, &mapping);
	sigaction(SIGBUS, &action, &chained);
	scap_file_guard_leave(&guard);
}

static void raise_while_guarded(void)
{
	scap_file_guard_enter(&guard, &mapping);
	raise(SIGBUS);
	scap_file_guard_leave(&guard);
}

static void a_handler_keeps_its_mask(void **state)
{
	(void)state;
	set_handler(first_handler, 0);
	raise_while_guarded();
	assert_true(first_calls == 1 && was_masked);
	assert_true(present().sa_handler == first_handler);
}

/* Or a handler that logs a fault and returns would be called for ever. */
static void a_handler_for_one_signal_is_used_up(void **state)
{
	(void)state;
	set_handler(first_handler, (int)SA_RESETHAND);
	raise_while_guarded();
	assert_int_equal(first_calls, 1);
	assert_true(present().sa_handler == SIG_DFL);
}

static void a_blocked_signal_stays_pending(void **state)
{
	sigset_t bus;
	int taken;

	(void)state;
	set_handler(first_handler, 0);
	sigemptyset(&bus);
	sigaddset(&bus, SIGBUS);
	pthread_sigmask(SIG_BLOCK, &bus, NULL);
	kill(getpid(), SIGBUS);
	scap_file_guard_enter(&guard, &mapping);
	scap_file_guard_leave(&guard);
	assert_true(is_blocked(SIGBUS));
	taken = sigtimedwait(&bus, NULL, &(struct timespec){ 0 });
	pthread_sigmask(SIG_UNBLOCK, &bus, NULL);
	assert_int_equal(taken, SIGBUS);
	assert_int_equal(first_calls, 0);
}

static void a_chained_handler_makes_no_circle(void **state)
{
	(void)state;
	chain_a_handler_meanwhile();
	assert_false(scap_file_guard_is_available());
	raise_while_guarded();
	assert_int_equal(second_calls, 1);
	assert_int_equal(first_calls, 1);
}

static void a_handler_that_is_put_back_late_makes_no_circle(void **state)
{
	(void)state;
	chain_a_handler_meanwhile();
	sigaction(SIGBUS, &chained, NULL);
	assert_true(scap_file_guard_is_available());
	scap_file_guard_enter(&guard, &mapping);
	scap_file_guard_leave(&guard);
	assert_true(present().sa_handler == first_handler);
}

static void the_guard_lasts_until_the_last_capture_ends(void **state)
{
	size_t size = (size_t)sysconf(_SC_PAGESIZE);
	int empty = memfd_create("empty", 0);
	struct scap_guarded lost = { .bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, empty, 0),
				     .len = size,
				     .page_size = size };
	struct scap_file_guard inner;

	(void)state;
	set_handler(SIG_DFL, 0);
	scap_file_guard_enter(&guard, &lost);
	scap_file_guard_enter(&inner, &mapping);
	scap_file_guard_leave(&inner);
	assert_int_equal(*(volatile uint8_t *)lost.bytes, 0);
	scap_file_guard_leave(&guard);
	assert_true(lost.failed && present().sa_handler == SIG_DFL);
	munmap(lost.bytes, size);
	close(empty);
}

static void an_ignored_signal_is_ignored_whatever_its_flags(void **state)
{
	(void)state;
	set_handler(SIG_IGN, SA_SIGINFO);
	raise_while_guarded();
	assert_true(present().sa_handler == SIG_IGN);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_handler_keeps_its_mask),
		cmocka_unit_test(a_handler_for_one_signal_is_used_up),
		cmocka_unit_test(a_blocked_signal_stays_pending),
		cmocka_unit_test(a_chained_handler_makes_no_circle),
		cmocka_unit_test(a_handler_that_is_put_back_late_makes_no_circle),
		cmocka_unit_test(the_guard_lasts_until_the_last_capture_ends),
		cmocka_unit_test(an_ignored_signal_is_ignored_whatever_its_flags),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
