/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Times a capture without an engine on as many cores as it has shards, and prints one JSON object.
 *
 * usage: shards_client hosts|flows|stock SHARDS PCAP OUT_INTERFACE IN_INTERFACE
 *
 * The cores cannot send and capture at once without each slowing the other. So the trace goes in
 * portions that fit the rings: the capture is stopped while a sender on each core fills them, and
 * is then let go. stock is a PACKET_FANOUT_HASH group whose readers copy each frame.
 */
#include <err.h>
#include <inttypes.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "lib/feed/feed.h"
#include "lib/source/packet_ring.h"
#include "lib/source/packet_socket.h"

/* Of which the rings get 64 MiB. No file is to be left on the machine. */
#define SETTINGS "backend=afpacket,memory=256M,spool-size=0,ledger=none,stats-file=none"
#define RINGS_SIZE (64UL << 20)

/* Any one ring can hold a whole portion, with the kernel's header for each frame. */
#define PORTION_SIZE (24UL << 20)
#define FRAME_OVERHEAD 100

/*
 * Each portion counts with its best times. The first pass touches the memory, which a running
 * sensor has long done, and whatever else wakes on the machine takes one of the cores.
 */
#define PASSES 5
#define MOST_PORTIONS 4096

enum { MOST_SHARDS = 2, BATCH = 64, TIMEOUT_MS = 100, NAP_US = 30000, MOST_NAPS = 300 };

/* In memory that both processes share. */
static struct progress {
	_Alignas(64) atomic_ullong packets;
	atomic_ullong done_ns; /* when the shard last had nothing more at hand */
	atomic_bool ready;
} * progress;

static struct shard {
	struct scap_packet_ring ring; /* stock's */
	struct scap_ring_losses losses;
	struct scap_shard *shard; /* the feed's */

	int core, link;
	struct iovec *frames; /* its sender's part of the portion */
	size_t frame_count;
} shards[MOST_SHARDS];

static unsigned int shard_count;
static clockid_t capture_clock;

static struct portion {
	uint64_t packets;
	uint64_t busiest; /* the packets of its busiest shard */
	uint64_t fill_ns, drain_ns, drain_cpu_ns;
} portions[MOST_PORTIONS];

static void *need(void *memory)
{
	if (!memory)
		errx(1, "out of memory");
	return memory;
}

static void start(pthread_t *thread, void *(*run)(void *), void *argument)
{
	if (pthread_create(thread, NULL, run, argument) != 0)
		errx(1, "cannot start a thread");
}

static void keep_best(uint64_t *best_ns, uint64_t ns)
{
	if (!*best_ns || ns < *best_ns)
		*best_ns = ns;
}

static void pin(const struct shard *shard)
{
	cpu_set_t core;

	CPU_ZERO(&core);
	CPU_SET(shard->core, &core);
	sched_setaffinity(0, sizeof(core), &core);
}

static void publish(const struct shard *shard, uint64_t packets)
{
	struct progress *own = &progress[shard - shards];

	atomic_store_explicit(&own->done_ns, scap_clock_ns(CLOCK_MONOTONIC), memory_order_relaxed);
	atomic_store_explicit(&own->packets, packets, memory_order_release);
}

static void *work(void *argument)
{
	struct shard *shard = argument;
	const struct scap_feed_packet *packet;
	uint64_t packets = 0;
	int count;

	pin(shard);
	while ((count = scap_shard_receive(shard->shard, &packet, 1, TIMEOUT_MS)) >= 0) {
		if (!count)
			continue;
		packets += scap_shard_wire_packets(shard->shard, packet);
		scap_shard_finalize(shard->shard, packet, SCAP_VERDICT_INSPECTED);
		if (!scap_shard_has_batch(shard->shard))
			publish(shard, packets);
	}
	errx(1, "the feed has ended");
}

static void open_feed(const char *balance, const char *interface)
{
	struct scap_options options;
	struct scap_error error;
	struct scap_feed *feed;
	char text[256];

	snprintf(text, sizeof(text), SETTINGS ",interface=%s,threads=%u,balance=%s", interface,
		 shard_count, balance);
	scap_options_init(&options);
	feed = scap_options_parse(&options, text, &error) ? scap_feed_open(&options, NULL, &error) :
							    NULL;
	if (!feed || !scap_feed_start(feed, &error))
		errx(1, "%s", error.text);
	if (scap_feed_source(feed)->ring_count != shard_count)
		errx(1, "the shards have no rings of their own");
	for (unsigned int i = 0; i < shard_count; i++)
		shards[i].shard = scap_feed_shard(feed, i);
}

static void *copy(void *argument)
{
	struct shard *shard = argument;
	uint8_t *copies = need(malloc(SCAP_BLOCK_SIZE));
	struct scap_frame frames[BATCH];

	pin(shard);
	for (;;) {
		int count;

		while (scap_packet_ring_release(&shard->ring) &&
		       !scap_packet_ring_open_block(&shard->ring))
			poll(&(struct pollfd){ shard->ring.fd, POLLIN, 0 }, 1, TIMEOUT_MS);
		count = scap_packet_ring_take(&shard->ring, frames, BATCH);
		/* A batch comes from one block of the ring, so it fits. */
		for (size_t i = 0, at = 0; i < (size_t)count; at += frames[i++].captured_len)
			memcpy(copies + at, frames[i].data, frames[i].captured_len);
		__asm__ volatile("" : : "r"(copies) : "memory");
		if (count)
			publish(shard, shard->ring.consumed);
	}
	return NULL;
}

static void open_stock(const char *name)
{
	struct scap_interface interface = { 0 };
	uint32_t group = 1 | PACKET_FANOUT_HASH << 16;
	struct scap_error error;

	if (!scap_interface_find(&interface, name, &error))
		errx(1, "%s", error.text);
	for (struct shard *shard = shards; shard < shards + shard_count; shard++) {
		if (!scap_packet_ring_open(&shard->ring, &interface, RINGS_SIZE / shard_count,
					   &shard->losses, &error) ||
		    !scap_interface_bind(&interface, shard->ring.fd, ETH_P_ALL, &error))
			errx(1, "%s", error.text);
		if (setsockopt(shard->ring.fd, SOL_PACKET, PACKET_FANOUT, &group, sizeof(group)))
			err(1, "cannot join the fanout group");
	}
}

static _Noreturn void capture(const char *kind, const char *interface)
{
	bool is_stock = strcmp(kind, "stock") == 0;
	pthread_t thread;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (is_stock)
		open_stock(interface);
	else
		open_feed(kind, interface);
	for (unsigned int i = 0; i < shard_count; i++)
		start(&thread, is_stock ? copy : work, &shards[i]);
	progress->ready = true;
	for (;;)
		pause();
}

static void *send_part(void *argument)
{
	struct shard *shard = argument;
	struct mmsghdr messages[BATCH] = { 0 };

	pin(shard);
	for (size_t at = 0; at < shard->frame_count; at += BATCH) {
		int count = (int)SCAP_MIN(shard->frame_count - at, BATCH);

		for (int i = 0; i < count; i++)
			messages[i].msg_hdr = (struct msghdr){ .msg_iov = &shard->frames[at + i],
							       .msg_iovlen = 1 };
		if (sendmmsg(shard->link, messages, (unsigned int)count, 0) != count)
			err(1, "cannot send");
	}
	return NULL;
}

/* As a card's queues would, it gives a flow to one sender, by a hash that is not the capture's. */
static void deal(const struct scap_decoder *decoder, const struct scap_frame *frame)
{
	static const struct scap_hash_secret secret = { { 1, 2 } };
	struct scap_packet packet;
	struct shard *shard;

	scap_decode(decoder, frame->data, frame->captured_len, frame->wire_len, &packet);
	shard = &shards[scap_hash_flow(&secret, &packet.key) % shard_count];
	shard->frames[shard->frame_count++] =
		(struct iovec){ memcpy(need(malloc(frame->captured_len)), frame->data,
				       frame->captured_len),
				frame->captured_len };
}

/* Returns how many packets it has dealt out. */
static uint64_t read_portion(struct scap_source *file)
{
	struct scap_frame frame;
	struct scap_error error;
	uint64_t packets = 0;

	for (struct shard *shard = shards; shard < shards + shard_count; shard++)
		while (shard->frame_count)
			free(shard->frames[--shard->frame_count].iov_base);
	for (size_t size = 0; size < PORTION_SIZE; size += frame.captured_len + FRAME_OVERHEAD) {
		int count = file->ops->read(file, 0, &frame, 1, 0, &error);

		if (count == SCAP_SOURCE_FAILED)
			errx(1, "%s", error.text);
		if (count <= 0)
			break;
		deal(&file->decoder, &frame);
		packets++;
	}
	return packets;
}

static uint64_t fill(pid_t child)
{
	pthread_t threads[MOST_SHARDS];
	unsigned int senders = shard_count;
	uint64_t start_ns;

	kill(child, SIGSTOP);
	waitpid(child, NULL, WUNTRACED);
	start_ns = scap_clock_ns(CLOCK_MONOTONIC);
	for (unsigned int i = 0; i < senders; i++)
		start(&threads[i], send_part, &shards[i]);
	for (unsigned int i = 0; i < senders; i++)
		pthread_join(threads[i], NULL);
	return scap_clock_ns(CLOCK_MONOTONIC) - start_ns;
}

static void drain(pid_t child, uint64_t packets, struct portion *portion)
{
	uint64_t before[MOST_SHARDS] = { 0 }, cpu_ns, start_ns, end_ns = 0, busiest = 0, got = 0;

	/* The kernel hands the last block over only after a timeout. */
	usleep(NAP_US);
	for (unsigned int i = 0; i < shard_count; i++)
		before[i] = progress[i].packets;
	cpu_ns = scap_clock_ns(capture_clock);
	start_ns = scap_clock_ns(CLOCK_MONOTONIC);
	kill(child, SIGCONT);
	for (int naps = 0; got != packets; naps++) {
		if (naps == MOST_NAPS)
			errx(1, "invalid run: %" PRIu64 " of %" PRIu64 " packets came", got,
			     packets);
		usleep(NAP_US);
		got = 0;
		for (unsigned int i = 0; i < shard_count; i++)
			got += progress[i].packets - before[i];
	}
	for (unsigned int i = 0; i < shard_count; i++) {
		busiest = SCAP_MAX(busiest, progress[i].packets - before[i]);
		end_ns = SCAP_MAX(end_ns, progress[i].done_ns);
	}
	portion->packets = packets;
	portion->busiest = busiest;
	keep_best(&portion->drain_ns, end_ns - start_ns);
	keep_best(&portion->drain_cpu_ns, scap_clock_ns(capture_clock) - cpu_ns);
}

static void play(const char *path, pid_t child)
{
	struct scap_source_config config = { .dialect = SCAP_USUAL_DIALECT };
	struct portion *portion = portions;
	struct scap_error error;
	struct scap_source *file = scap_file_open(&config, path, &error);

	if (!file)
		errx(1, "%s", error.text);
	for (uint64_t packets; portion < portions + MOST_PORTIONS && (packets = read_portion(file));
	     portion++) {
		keep_best(&portion->fill_ns, fill(child));
		drain(child, packets, portion);
	}
	file->ops->close(file);
}

/* Confines this process, and so the capture, to a core for each shard. */
static void take_cores(void)
{
	cpu_set_t allowed, taken;
	unsigned int count = 0;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	CPU_ZERO(&taken);
	for (int core = 0; core < CPU_SETSIZE && count < shard_count; core++)
		if (CPU_ISSET(core, &allowed)) {
			CPU_SET(core, &taken);
			shards[count++].core = core;
		}
	if (count < shard_count || sched_setaffinity(0, sizeof(taken), &taken) != 0)
		errx(1, "it needs %u cores", shard_count);
}

static void open_sender(struct shard *shard, const char *interface)
{
	int yes = 1;

	shard->frames = need(calloc(PORTION_SIZE / FRAME_OVERHEAD + 1, sizeof(*shard->frames)));
	shard->link = scap_packet_socket_open();
	if (!scap_packet_socket_bind(shard->link, (int)if_nametoindex(interface), 0) ||
	    setsockopt(shard->link, SOL_PACKET, PACKET_QDISC_BYPASS, &yes, sizeof(yes)) != 0)
		err(1, "%s", interface);
}

static void report(void)
{
	struct portion sum = { 0 };

	for (const struct portion *each = portions; each < portions + MOST_PORTIONS; each++) {
		sum.packets += each->packets;
		sum.busiest += each->busiest;
		sum.fill_ns += each->fill_ns;
		sum.drain_ns += each->drain_ns;
		sum.drain_cpu_ns += each->drain_cpu_ns;
	}
	printf("{\"packets\":%" PRIu64 ",\"busiest\":%" PRIu64 ",\"fill_ns\":%" PRIu64
	       ",\"drain_ns\":%" PRIu64 ",\"drain_cpu_ns\":%" PRIu64 "}\n",
	       sum.packets, sum.busiest, sum.fill_ns, sum.drain_ns, sum.drain_cpu_ns);
}

int main(int argc, char **argv)
{
	pid_t child;

	shard_count = argc == 6 ? (unsigned int)strtoul(argv[2], NULL, 10) : 0;
	if (!shard_count || shard_count > MOST_SHARDS)
		errx(2,
		     "usage: shards_client hosts|flows|stock 1|2 PCAP OUT_INTERFACE IN_INTERFACE");
	take_cores();
	progress = mmap(NULL, MOST_SHARDS * sizeof(*progress), PROT_READ | PROT_WRITE,
			MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	child = progress == MAP_FAILED ? -1 : fork();
	if (child < 0)
		err(1, "cannot start the capture");
	if (!child)
		capture(argv[1], argv[5]);
	clock_getcpuclockid(child, &capture_clock);
	while (!progress->ready) {
		if (waitpid(child, NULL, WNOHANG))
			return 1;
		usleep(NAP_US);
	}
	for (unsigned int i = 0; i < shard_count; i++)
		open_sender(&shards[i], argv[4]);
	for (int pass = 0; pass < PASSES; pass++)
		play(argv[3], child);
	kill(child, SIGKILL);
	waitpid(child, NULL, 0);
	report();
	return 0;
}
