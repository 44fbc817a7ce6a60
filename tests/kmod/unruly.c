/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A client that does everything wrong. In each round, one thread writes all over the mapping of
 * a new instance while others send it nonsense. Prints how much of that was accepted, as JSON.
 *
 * usage: unruly packets|streams|injected INTERFACE SEED ROUNDS <FRAMES
 */
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/packet.h"
#include "nonsense.h"

#define MAX_FRAMES 2048
#define MAX_QUEUES 2
#define TICK_US 10000
#define TICKS_PER_ROUND 40
#define SCRIBBLE_WORDS 8192

static struct frame frames[MAX_FRAMES];
static uint32_t frame_count, mode;
static const char *interface;
static bool injects;

static struct scap_kmod_setup setup;
static int device, queues[MAX_QUEUES];
static uint8_t *mapping;
static atomic_bool over;
static atomic_long refused, setups, rules_taken, released, injected, sweeps, reached;

static bool request(int fd, unsigned long number, const void *argument)
{
	bool accepted = ioctl(fd, number, argument) >= 0;

	refused += !accepted;
	return accepted;
}

static void scribble(void)
{
	static size_t at;
	uint32_t *words = (uint32_t *)mapping;
	struct scap_kmod_ring *ring = (void *)(mapping + setup.layout.control_at);

	for (int i = 0; i < SCRIBBLE_WORDS; i++, at++) {
		if (at >= setup.layout.size / sizeof(*words)) {
			at = 0;
			sweeps++;
		}
		words[at] = (uint32_t)any();
	}
	/* A position that is near the truth keeps the ring turning. */
	for (uint32_t i = 0; mode == SCAP_KMOD_PACKETS && i < setup.queues; i++)
		ring[i].consumed = ring[i].produced - (one_in(2) ? 0 : edgy());
}

static void release(void)
{
	static _Thread_local struct scap_kmod_release known[MAX_QUEUES];
	uint32_t index = below(setup.queues), kind = below(SCAP_KMOD_RINGS);
	uint32_t count = one_in(16) ? (uint32_t)edgy() : 1 + below(1U << below(5));
	struct scap_slot *slots =
		(struct scap_slot *)(mapping + setup.layout.table_at) +
		(size_t)(index * SCAP_KMOD_RINGS + kind) * setup.layout.ring_slots;
	struct scap_kmod_release asked = known[index];

	for (uint32_t i = 0; i < 4; i++)
		random_request(&slots[(asked.done[kind] + i / 2) % setup.layout.ring_slots]
					.requests[i % 2]);
	asked.done[kind] += count;
	if (request(queues[index], SCAP_IOC_RELEASE, &asked)) {
		known[index] = asked;
		released += count;
	} else if (one_in(8)) {
		usleep(200);
	}
}

static void inject(void)
{
	static _Thread_local uint64_t now_ns;
	static _Thread_local uint32_t next;
	struct frame frame = frames[(one_in(8) ? below(frame_count) : next++) % frame_count];
	struct scap_kmod_injection injection;

	spoil_frame(&frame);
	now_ns += below(1U << below(28));
	injection = (struct scap_kmod_injection){
		.address = (uintptr_t)(one_in(64) ? bad_pointer() : frame.bytes),
		.time_ns = one_in(256) ? edgy() : now_ns,
		.captured_len = one_in(64) ? (uint32_t)edgy() : frame.len,
		.wire_len = one_in(16) ? (uint32_t)edgy() : frame.len,
	};
	injected += request(device, SCAP_IOC_INJECT, &injection);
}

static void send_anything(int fd)
{
	static const unsigned long numbers[] = { SCAP_IOC_VERSION,	  SCAP_IOC_SETUP,
						 SCAP_IOC_RULES,	  SCAP_IOC_STATUS,
						 SCAP_IOC_RELEASE,	  SCAP_IOC_INJECT,
						 _IO(SCAP_KMOD_MAGIC, 99) };
	struct pollfd event = { fd, POLLIN, 0 };
	size_t size = one_in(2) ? setup.layout.size + below(3) * 4096UL : edgy();
	void *other = mmap(NULL, size, PROT_READ, one_in(2) ? MAP_SHARED : MAP_PRIVATE, fd,
			   below(2) * 4096L);
	int queue = ioctl(fd, SCAP_IOC_QUEUE, edgy());

	if (other != MAP_FAILED)
		munmap(other, size);
	if (queue >= 0)
		close(queue);
	request(fd, numbers[below(sizeof(numbers) / sizeof(*numbers))], bad_pointer());
	poll(&event, 1, 0);
}

static void replace_rules(int fd)
{
	struct scap_rules rules;

	random_rules(&rules);
	rules_taken += request(fd, SCAP_IOC_RULES, &rules);
}

/* Another instance, which gets its requests in any order. */
static void jumble(void)
{
	int fd = open(SCAP_KMOD_PATH, O_RDWR | O_CLOEXEC);
	struct scap_kmod_setup odd;

	for (int i = 0; i < 12; i++) {
		sane_setup(&odd, mode, interface);
		spoil_setup(&odd);
		if (one_in(3))
			ioctl(fd, SCAP_IOC_VERSION, (unsigned long)SCAP_KMOD_VERSION);
		else if (one_in(2))
			setups += request(fd, SCAP_IOC_SETUP, &odd);
		else if (one_in(2))
			request(fd, one_in(3) ? SCAP_IOC_STOP : SCAP_IOC_START, NULL);
		else if (one_in(2))
			replace_rules(fd);
		else
			send_anything(fd);
	}
	close(fd);
}

static void pester(void)
{
	send_anything(one_in(4) ? queues[0] : device);
	request(device, one_in(2) ? SCAP_IOC_START : SCAP_IOC_SETUP, &setup);
	if (one_in(2))
		replace_rules(device);
	if (one_in(8))
		jumble();
	if (!injects)
		inject();
}

struct job {
	void (*step)(void);
	uint64_t seed;
	pthread_t thread;
};

static void *repeat(void *argument)
{
	const struct job *job = argument;

	seed_random(job->seed);
	while (!over)
		job->step();
	return NULL;
}

static void start_instance(void)
{
	sane_setup(&setup, mode, interface);
	setup.link = SCAP_LINK_ETHERNET;
	setup.flags |= injects ? SCAP_KMOD_INJECTED : 0;
	if (mode == SCAP_KMOD_STREAMS && one_in(4)) { /* enough for two shards */
		setup.memory = 32 << 20;
		setup.max_connections = 2048;
		setup.queues = MAX_QUEUES;
	}
	device = open(SCAP_KMOD_PATH, O_RDWR | O_CLOEXEC);
	if (device < 0 || ioctl(device, SCAP_IOC_VERSION, (unsigned long)SCAP_KMOD_VERSION) < 0 ||
	    ioctl(device, SCAP_IOC_SETUP, &setup) != 0 || ioctl(device, SCAP_IOC_START) != 0)
		err(EXIT_FAILURE, "cannot start an instance");
	mapping = mmap(NULL, setup.layout.size, PROT_READ | PROT_WRITE, MAP_SHARED, device, 0);
	if (mapping == MAP_FAILED)
		err(EXIT_FAILURE, "cannot map it");
	for (unsigned long i = 0; i < MAX_QUEUES; i++)
		queues[i] = ioctl(device, SCAP_IOC_QUEUE, i);
}

static void end_instance(void)
{
	struct scap_kmod_status status;

	if (ioctl(device, SCAP_IOC_STATUS, &status) != 0)
		err(EXIT_FAILURE, "cannot read the status");
	reached += (long)(status.connections_active + status.streams);
	close(device);
	munmap(mapping, setup.layout.size);
	for (int i = 0; i < MAX_QUEUES; i++)
		if (queues[i] >= 0)
			close(queues[i]);
}

static void stop_early(void)
{
	usleep(TICK_US);
	if (one_in(2 * TICKS_PER_ROUND))
		request(device, SCAP_IOC_STOP, NULL);
}

/* A request may sleep until its caller releases something, so signals keep interrupting them. */
static void play_round(void)
{
	struct job jobs[] = { { .step = scribble },
			      { .step = pester },
			      { .step = stop_early },
			      { .step = release },
			      { .step = inject } };
	int count = mode == SCAP_KMOD_PACKETS ? 3 : 4 + injects;

	start_instance();
	over = false;
	for (int i = 0; i < count; i++) {
		jobs[i].seed = any();
		if (pthread_create(&jobs[i].thread, NULL, repeat, &jobs[i]) != 0)
			abort();
	}
	for (int tick = 0; tick < TICKS_PER_ROUND; tick++) {
		usleep(TICK_US);
		pthread_kill(jobs[below((uint32_t)count)].thread, SIGUSR1);
	}
	over = true;
	for (int i = 0; i < count; i++)
		while (pthread_tryjoin_np(jobs[i].thread, NULL) != 0) {
			for (int other = i; other < count; other++)
				pthread_kill(jobs[other].thread, SIGUSR1);
			usleep(TICK_US);
		}
	end_instance();
}

static void on_signal(int number)
{
	(void)number;
}

int main(int argc, char **argv)
{
	struct sigaction action = { .sa_handler = on_signal };

	while (frame_count < MAX_FRAMES && read_frame(stdin, &frames[frame_count]))
		frame_count++;
	if (argc != 5 || !frame_count)
		return EXIT_FAILURE;
	mode = strcmp(argv[1], "packets") == 0 ? SCAP_KMOD_PACKETS : SCAP_KMOD_STREAMS;
	injects = strcmp(argv[1], "injected") == 0;
	interface = argv[2];
	seed_random(strtoull(argv[3], NULL, 10));
	sigaction(SIGUSR1, &action, NULL);
	for (long rounds = strtol(argv[4], NULL, 10); rounds > 0; rounds--)
		play_round();
	printf("{\"refused\":%ld,\"setups\":%ld,\"rules\":%ld,\"released\":%ld,\"injected\":%ld,"
	       "\"sweeps\":%ld,\"flows\":%ld}\n",
	       refused, setups, rules_taken, released, injected, sweeps, reached);
	return EXIT_SUCCESS;
}
