/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The guest's first process. It runs the commands that arrive on a virtio port.
 *
 * usage: agent PORT
 */
#include "message.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_JOBS 64
#define MAX_WORDS 4096
#define HEARTBEAT_MS 2000

struct job {
	uint32_t id; /* 0 for a free entry */
	pid_t pid;
	int pipes[3]; /* by the command's descriptor; -1 once closed */
	int status;
	bool ended, abandoned, output_in_flight, input_in_flight;
};

static struct job jobs[MAX_JOBS];
static struct message message;
static int port;

static void tell(uint32_t job, enum kind kind, uint32_t value, size_t size)
{
	const char *next = (const char *)&message;

	message.header = (struct header){ job, kind, value, size };
	for (size += sizeof(message.header); size;) {
		ssize_t written = write(port, next, size);

		if (written < 0 && errno != ENOMEM)
			err(1, "writing to the host");
		next += written > 0 ? written : 0;
		size -= written > 0 ? written : 0;
	}
}

static void receive(void *buffer, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = read(port, (char *)buffer + done, size - done);

		if (got <= 0)
			errx(1, "the host is gone");
		done += got;
	}
}

static struct job *find(uint32_t id)
{
	for (struct job *job = jobs; job < jobs + MAX_JOBS; job++) {
		if (job->id == id)
			return job;
	}
	return NULL;
}

static void close_pipe(struct job *job, int descriptor)
{
	if (job->pipes[descriptor] >= 0)
		close(job->pipes[descriptor]);
	job->pipes[descriptor] = -1;
}

static void become_command(int in, int out, int error)
{
	static char *words[MAX_WORDS + 2];
	char *word = message.data + strlen(message.data) + 1;
	sigset_t none;

	for (size_t i = 0; i < MAX_WORDS && word < message.data + message.header.size; i++) {
		words[i + (i >= message.header.value)] = word;
		word += strlen(word) + 1;
	}
	environ = words + message.header.value + 1;
	setsid();
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	dup2(in, STDIN_FILENO);
	dup2(out, STDOUT_FILENO);
	dup2(error, STDERR_FILENO);
	if (words[0] && chdir(message.data) == 0)
		execvp(words[0], words);
	warn("%s in %s", words[0], message.data);
	_exit(127);
}

static void start(void)
{
	struct job *job = find(0);
	int in[2], out[2], error[2];

	if (!job || pipe2(in, O_CLOEXEC) || pipe2(out, O_CLOEXEC) || pipe2(error, O_CLOEXEC))
		errx(1, "too many commands");
	*job = (struct job){ .id = message.header.job, .pipes = { in[1], out[0], error[0] } };
	job->pid = fork();
	if (job->pid < 0)
		err(1, "fork");
	if (job->pid == 0)
		become_command(in[0], out[1], message.header.kind == JOINED ? out[1] : error[1]);
	close(in[0]);
	close(out[1]);
	close(error[1]);
	fcntl(out[0], F_SETFL, O_NONBLOCK);
	fcntl(error[0], F_SETFL, O_NONBLOCK);
	tell(job->id, STARTED, job->pid, 0);
}

/* TAKEN is sent when the pipe has room for PIPE_BUF bytes, so this does not block. */
static void give_input(struct job *job)
{
	size_t size = message.header.size;

	job->input_in_flight = size && write(job->pipes[0], message.data, size) > 0;
	if (!job->input_in_flight)
		close_pipe(job, 0);
}

static void obey(void)
{
	struct job *job;

	receive(&message.header, sizeof(message.header));
	receive(message.data, message.header.size);
	job = find(message.header.job);
	if (message.header.kind == START || message.header.kind == JOINED) {
		start();
	} else if (!job) {
		return;
	} else if (message.header.kind == DATA) {
		give_input(job);
	} else if (message.header.kind == TAKEN) {
		job->output_in_flight = false;
	} else if (message.header.kind == SIGNAL && !job->ended) {
		kill(job->pid, message.header.value);
	} else if (message.header.kind == ABANDON) {
		job->abandoned = true;
		/* The command first, which may not have made its group yet. */
		if (!job->ended)
			kill(job->pid, SIGKILL);
		kill(-job->pid, SIGKILL);
	}
}

static void reap(int children)
{
	struct signalfd_siginfo unused;
	int status;
	pid_t pid;

	if (read(children, &unused, sizeof(unused)) < 0)
		err(1, "signalfd");
	while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
		for (struct job *job = jobs; job < jobs + MAX_JOBS; job++) {
			if (job->id && !job->ended && job->pid == pid) {
				job->ended = true;
				job->status = status;
			}
		}
	}
}

static void send_output(struct job *job, int descriptor)
{
	ssize_t size = read(job->pipes[descriptor], message.data, sizeof(message.data));

	if (size > 0) {
		tell(job->id, DATA, descriptor, size);
		job->output_in_flight = true;
	} else if (size == 0 || job->ended) {
		close_pipe(job, descriptor);
	}
}

static void serve(struct job *job, const struct pollfd *waits)
{
	if (waits[0].revents && job->input_in_flight) {
		job->input_in_flight = false;
		tell(job->id, TAKEN, 0, 0);
	}
	for (int i = 2; i >= 1; i--) {
		if (job->abandoned)
			close_pipe(job, i);
		if (job->pipes[i] >= 0 && !job->output_in_flight &&
		    (waits[i].revents || job->ended))
			send_output(job, i);
	}
	if (job->ended && job->pipes[1] < 0 && job->pipes[2] < 0) {
		close_pipe(job, 0);
		tell(job->id, ENDED, job->status, 0);
		job->id = 0;
	}
}

static void take_turn(int children)
{
	struct pollfd waits[2 + 3 * MAX_JOBS] = { { port, POLLIN, 0 }, { children, POLLIN, 0 } };
	size_t used = 0;

	for (size_t i = 0; i < MAX_JOBS; i++) {
		const struct job *job = &jobs[i];
		struct pollfd *own = &waits[2 + 3 * i];
		bool writes = job->id && job->input_in_flight;
		bool reads = job->id && !job->output_in_flight;

		own[0] = (struct pollfd){ writes ? job->pipes[0] : -1, POLLOUT, 0 };
		own[1] = (struct pollfd){ reads ? job->pipes[1] : -1, POLLIN, 0 };
		own[2] = (struct pollfd){ reads ? job->pipes[2] : -1, POLLIN, 0 };
		used = job->id ? i + 1 : used;
	}
	if (poll(waits, 2 + 3 * used, HEARTBEAT_MS) == 0)
		tell(0, ALIVE, 0, 0);
	if (waits[0].revents)
		obey();
	if (waits[1].revents)
		reap(children);
	for (size_t i = 0; i < used; i++) {
		if (jobs[i].id)
			serve(&jobs[i], &waits[2 + 3 * i]);
	}
}

int main(int argc, char **argv)
{
	sigset_t signals;
	int children;

	if (argc != 2)
		errx(1, "usage: agent PORT");
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	children = signalfd(-1, &signals, SFD_CLOEXEC);
	sigaddset(&signals, SIGPIPE);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	port = open(argv[1], O_RDWR | O_CLOEXEC);
	if (port < 0 || children < 0)
		err(1, "%s", argv[1]);
	/* So that it still answers when a test has used up the memory. */
	mlockall(MCL_CURRENT | MCL_ONFAULT);
	tell(0, ALIVE, 0, 0);
	for (;;)
		take_turn(children);
}
