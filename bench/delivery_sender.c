/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Sends a generated trace once to each of several veth links, in turns of a few packets, and
 * prints the CPU nanoseconds that each link took. They include the peer's receive softirq,
 * which runs within the system call. It starts on SIGUSR1.
 *
 * usage: delivery_sender PCAP INTERFACE...
 */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>

enum { FILE_HEADER = 24, RECORD_HEADER = 16, LENGTH_AT = 8, TURN = 64, MAX_LINKS = 8 };

static uint8_t *next, *end;
static struct iovec frames[TURN];
static struct mmsghdr messages[TURN];

static void map_trace(const char *path)
{
	int fd = open(path, O_RDONLY);
	struct stat file;

	if (fd < 0 || fstat(fd, &file) != 0)
		err(1, "%s", path);
	next = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, fd, 0);
	if (next == MAP_FAILED)
		err(1, "%s", path);
	end = next + file.st_size;
	next += FILE_HEADER;
}

static int open_link(const char *name)
{
	struct sockaddr_ll link = { AF_PACKET, .sll_ifindex = (int)if_nametoindex(name) };
	int fd = socket(AF_PACKET, SOCK_RAW, 0), yes = 1;

	if (fd < 0 || !link.sll_ifindex || bind(fd, (struct sockaddr *)&link, sizeof(link)) != 0 ||
	    setsockopt(fd, SOL_PACKET, PACKET_QDISC_BYPASS, &yes, sizeof(yes)) != 0)
		err(1, "%s", name);
	return fd;
}

static int read_turn(void)
{
	int count = 0;

	for (; count < TURN && end - next >= RECORD_HEADER; count++) {
		uint32_t length;

		memcpy(&length, next + LENGTH_AT, sizeof(length));
		next += RECORD_HEADER;
		if (length > end - next)
			errx(1, "the trace is damaged");
		frames[count] = (struct iovec){ next, length };
		messages[count].msg_hdr.msg_iov = &frames[count];
		messages[count].msg_hdr.msg_iovlen = 1;
		next += length;
	}
	return count;
}

static int64_t cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static void wait_for_start(void)
{
	sigset_t start;

	sigemptyset(&start);
	sigaddset(&start, SIGUSR1);
	sigprocmask(SIG_BLOCK, &start, NULL);
	puts("ready");
	fflush(stdout);
	sigwaitinfo(&start, NULL);
}

int main(int argc, char **argv)
{
	int links[MAX_LINKS], link_count = argc - 2, count;
	int64_t spent[MAX_LINKS] = { 0 };

	if (link_count < 1 || link_count > MAX_LINKS)
		return 2;
	map_trace(argv[1]);
	for (int i = 0; i < link_count; i++)
		links[i] = open_link(argv[2 + i]);
	wait_for_start();
	/* The first link of a turn finds the frames out of the cache, so that place rotates. */
	for (int turn = 0; (count = read_turn()); turn++) {
		for (int i = 0; i < link_count; i++) {
			int link = (turn + i) % link_count;
			int64_t before = cpu_ns();

			if (sendmmsg(links[link], messages, (unsigned int)count, 0) != count)
				err(1, "%s", argv[2 + link]);
			spent[link] += cpu_ns() - before;
		}
	}
	for (int i = 0; i < link_count; i++)
		printf("%" PRId64 "\n", spent[i]);
	return 0;
}
