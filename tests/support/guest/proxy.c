/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Stands on the host for a command in the guest: same input, output, signals and end.
 *
 * usage: proxy SOCKET COMMAND [ARGUMENT]...
 */
#include "message.h"

#include <err.h>
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define BROKEN 125
#define GATHER_US 5000

static int hub;
static struct message message;

/* A failure shows as the end of the socket, at the next read. */
static void tell(enum kind kind, uint32_t value, size_t size)
{
	message.header = (struct header){ .kind = kind, .value = value, .size = size };
	send(hub, &message, sizeof(message.header) + size, MSG_NOSIGNAL);
}

static void forward(int number)
{
	struct header header = { .kind = SIGNAL, .value = number };
	int saved = errno;

	send(hub, &header, sizeof(header), MSG_NOSIGNAL);
	errno = saved;
}

static size_t append(size_t used, char *const *words)
{
	for (; *words; words++) {
		size_t size = strlen(*words) + 1;

		if (size > sizeof(message.data) - used)
			errx(BROKEN, "the command and its environment are too long");
		memcpy(message.data + used, *words, size);
		used += size;
	}
	return used;
}

static void start(int count, char **command)
{
	static const int forwarded[] = { SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGTERM };
	struct sigaction action = { .sa_handler = forward, .sa_flags = SA_RESTART };
	struct stat out, error;
	bool joined = fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &error) == 0 &&
		      out.st_dev == error.st_dev && out.st_ino == error.st_ino;

	if (!getcwd(message.data, sizeof(message.data)))
		err(BROKEN, "getcwd");
	tell(joined ? JOINED : START, count,
	     append(append(strlen(message.data) + 1, command), environ));
	for (size_t i = 0; i < sizeof(forwarded) / sizeof(*forwarded); i++)
		sigaction(forwarded[i], &action, NULL);
}

static void print(int descriptor, const char *data, size_t size)
{
	while (size) {
		ssize_t written = write(descriptor, data, size);

		if (written < 0)
			err(BROKEN, "write");
		data += written;
		size -= written;
	}
}

static void end_like(int status)
{
	if (WIFSIGNALED(status)) {
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
		signal(WTERMSIG(status), SIG_DFL);
		raise(WTERMSIG(status));
	}
	exit(WIFEXITED(status) ? WEXITSTATUS(status) : BROKEN);
}

static void relay(void)
{
	struct pollfd waits[] = { { hub, POLLIN, 0 }, { STDIN_FILENO, POLLIN, 0 } };
	bool more_input = true;

	for (;;) {
		if (poll(waits, 2, -1) < 0)
			continue;
		if (waits[1].revents) {
			ssize_t size = read(STDIN_FILENO, message.data, PIPE_BUF);

			more_input = size > 0;
			tell(DATA, STDIN_FILENO, more_input ? size : 0);
			waits[1].fd = -1;
		}
		if (!waits[0].revents)
			continue;
		if (recv(hub, &message, sizeof(message), 0) <= 0)
			errx(BROKEN, "the guest is gone");
		if (message.header.kind == ENDED)
			end_like(message.header.value);
		if (message.header.kind == TAKEN && more_input)
			waits[1].fd = STDIN_FILENO;
		if (message.header.kind == DATA) {
			print(message.header.value, message.data, message.header.size);
			/* Lets lines gather, since each message is slow to emulate. */
			if (message.header.size < sizeof(message.data) / 4)
				usleep(GATHER_US);
			tell(TAKEN, 0, 0);
		}
	}
}

int main(int argc, char **argv)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	if (argc < 3)
		errx(BROKEN, "usage: proxy SOCKET COMMAND [ARGUMENT]...");
	snprintf(address.sun_path, sizeof(address.sun_path), "%s", argv[1]);
	hub = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	if (hub < 0 || connect(hub, (struct sockaddr *)&address, sizeof(address)) != 0)
		err(BROKEN, "the guest is gone");
	start(argc - 2, argv + 2);
	relay();
}
