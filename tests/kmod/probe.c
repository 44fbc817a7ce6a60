/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Talks to the module without the library. Each line of input is one step, and gets one line:
 * the step's result, or the name of its error.
 *
 * usage: probe INTERFACE
 *
 * open, close             an earlier descriptor stays open
 * version [DIFFERENCE]    offers the module's own version, plus this
 * packets|streams BYTES   sets up
 * rules PORT [CUTOFF]     takes only plain IPv4 from or to this port
 * start, stop, queue, unqueue, map, unmap
 * save PATH               writes the whole mapping
 * fill                    writes over the whole mapping
 * ignored                 counts the packets that the filter has rejected
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/packet.h"
#include "kmod/abi.h"

#define SOURCE_PORT_AT 34

static const char *interface;
static struct scap_kmod_layout layout;
static int device = -1, queue = -1;
static void *mapping;

static long set_up(uint32_t mode, uint64_t memory)
{
	struct scap_kmod_setup setup = {
		.mode = mode,
		.flags = SCAP_KMOD_CUT_TABLE | SCAP_KMOD_WANTS_DATA | SCAP_KMOD_WANTS_PACKETS,
		.memory = memory,
		.link = SCAP_LINK_ETHERNET,
		.base_threshold = 800,
		.max_connections = 1024,
		.queues = 1,
		.chunk_size = 4096,
		.idle_seconds = 600,
	};

	snprintf(setup.interface, sizeof(setup.interface), "%s", interface);
	if (ioctl(device, SCAP_IOC_SETUP, &setup) != 0)
		return -1;
	layout = setup.layout;
	return 0;
}

static long set_rules(uint32_t port, int32_t cutoff)
{
	const struct scap_instruction code[] = {
		BPF_STMT(BPF_LD | BPF_H | BPF_ABS, SOURCE_PORT_AT),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, port, 2, 0),
		BPF_STMT(BPF_LD | BPF_H | BPF_ABS, SOURCE_PORT_AT + 2),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, port, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SCAP_KMOD_MAX_FRAME),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};
	const struct scap_rules rules = {
		.filter = { .code = code, .count = sizeof(code) / sizeof(*code) },
		.cutoff = cutoff ? cutoff : -1,
		.direction_cutoff = { SCAP_UNSET, SCAP_UNSET },
	};

	return ioctl(device, SCAP_IOC_RULES, &rules);
}

static long save(const char *path)
{
	FILE *file = fopen(path, "we");
	size_t written;

	if (!file)
		return -1;
	written = fwrite(mapping, 1, layout.size, file);
	return fclose(file) == 0 && written == layout.size ? 0 : -1;
}

static long count_ignored(void)
{
	struct scap_kmod_status status;

	return ioctl(device, SCAP_IOC_STATUS, &status) == 0 ? (long)status.packets_ignored : -1;
}

static long use_mapping(const char *step, const char *path)
{
	if (strcmp(step, "map") == 0) {
		mapping = mmap(NULL, layout.size, PROT_READ | PROT_WRITE, MAP_SHARED, device, 0);
		return mapping == MAP_FAILED ? -1 : 0;
	}
	if (!mapping)
		abort();
	if (strcmp(step, "unmap") == 0)
		return munmap(mapping, layout.size);
	if (strcmp(step, "save") == 0)
		return save(path);
	if (strcmp(step, "fill") != 0)
		abort();
	memset(mapping, 0xa5, layout.size);
	return 0;
}

static long take(const char *step, const char *text)
{
	char *rest;
	long number = strtol(text, &rest, 10);

	if (strcmp(step, "open") == 0) {
		device = open(SCAP_KMOD_PATH, O_RDWR | O_CLOEXEC);
		return device < 0 ? -1 : 0;
	}
	if (strcmp(step, "queue") == 0) {
		queue = ioctl(device, SCAP_IOC_QUEUE, 0UL);
		return queue < 0 ? -1 : 0;
	}
	if (strcmp(step, "close") == 0)
		return close(device);
	if (strcmp(step, "unqueue") == 0)
		return close(queue);
	if (strcmp(step, "version") == 0)
		return ioctl(device, SCAP_IOC_VERSION, SCAP_KMOD_VERSION + number);
	if (strcmp(step, "packets") == 0)
		return set_up(SCAP_KMOD_PACKETS, (uint64_t)number);
	if (strcmp(step, "streams") == 0)
		return set_up(SCAP_KMOD_STREAMS, (uint64_t)number);
	if (strcmp(step, "rules") == 0)
		return set_rules((uint32_t)number, (int32_t)strtol(rest, NULL, 10));
	if (strcmp(step, "start") == 0)
		return ioctl(device, SCAP_IOC_START);
	if (strcmp(step, "stop") == 0)
		return ioctl(device, SCAP_IOC_STOP);
	return strcmp(step, "ignored") == 0 ? count_ignored() : use_mapping(step, text);
}

int main(int argc, char **argv)
{
	char line[4096];

	if (argc != 2)
		return EXIT_FAILURE;
	interface = argv[1];
	while (fgets(line, sizeof(line), stdin)) {
		char *text = line;
		long result;

		line[strcspn(line, "\n")] = '\0';
		strsep(&text, " ");
		result = take(line, text ? text : "");
		if (result < 0)
			puts(strerrorname_np(errno));
		else
			printf("%ld\n", result);
		fflush(stdout);
	}
	return EXIT_SUCCESS;
}
