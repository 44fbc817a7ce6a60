/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/reinspect/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/ctl/text.h"
#include "tools/reinspect/pause.h"

#define POLL_MS 100
#define EXIT_POLL_MS 10
#define PIPE_SIZE (1 << 20)
#define LOG_END_SIZE 1024
#define MOST_EARLY_ERRORS 5
#define EXIT_NOT_RUN 127

/* Returns false if the work is to end. */
static bool give_way(const struct child *child)
{
	if (!pause_is_due())
		return !pause_is_told_to_end();
	kill(child->pid, SIGSTOP);
	while (pause_is_due() && pause_sleep(POLL_MS))
		continue;
	kill(child->pid, SIGCONT);
	return !pause_is_told_to_end();
}

static ssize_t write_input(void *cookie, const char *data, size_t size)
{
	const struct child *child = cookie;
	size_t done = 0;

	while (done < size && give_way(child)) {
		ssize_t written = write(child->fd, data + done, size - done);

		if (written < 0 && errno != EAGAIN && errno != EINTR)
			break;
		if (written < 0)
			poll(&(struct pollfd){ child->fd, POLLOUT, 0 }, 1, POLL_MS);
		else
			done += (size_t)written;
	}
	return done == size ? (ssize_t)size : 0;
}

static _Noreturn void become(char **words, int input, int log)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	signal(SIGPIPE, SIG_DFL);
	/* It must not tell systemd anything in our name, or leave out what we read in its log. */
	unsetenv("NOTIFY_SOCKET");
	unsetenv("SC_LOG_LEVEL");
	if (dup2(input, STDIN_FILENO) >= 0 && dup2(log, STDOUT_FILENO) >= 0 &&
	    dup2(log, STDERR_FILENO) >= 0)
		execvp(words[0], words);
	dprintf(log, "cannot run it: %m\n");
	_exit(EXIT_NOT_RUN);
}

bool child_start(struct child *child, const struct scap_paths *command, const char *log)
{
	static char buffer[128 << 10];
	char **words = calloc(command->count + 1, sizeof(*words));
	int log_fd = open(log, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600), ends[2] = { -1, -1 };

	*child = (struct child){ .pid = -1, .name = command->list[0], .log = log };
	/* An engine may have become another user by the time that it opens /dev/stdin. */
	if (words && log_fd >= 0 && pipe2(ends, O_CLOEXEC) == 0 && fchmod(ends[0], 0644) == 0 &&
	    (child->input =
		     fopencookie(child, "w", (cookie_io_functions_t){ .write = write_input })) &&
	    (child->pid = fork()) == 0)
		become(memcpy(words, command->list, command->count * sizeof(*words)), ends[0],
		       log_fd);
	if (child->pid < 0)
		ctl_say("cannot start %s: %m", child->name);
	free(words);
	close(log_fd);
	close(ends[0]);
	child->fd = ends[1];
	if (child->pid < 0) {
		if (child->input)
			fclose(child->input);
		close(child->fd);
		return false;
	}
	fcntl(child->fd, F_SETFL, O_NONBLOCK);
	fcntl(child->fd, F_SETPIPE_SZ, PIPE_SIZE);
	setvbuf(child->input, buffer, _IOFBF, sizeof(buffer));
	return true;
}

FILE *child_open_output(const char *path)
{
	int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	return fd < 0 ? NULL : fdopen(fd, "r");
}

static void show_log(const struct child *child)
{
	FILE *log = child_open_output(child->log);
	struct stat status = { 0 };
	char line[LOG_END_SIZE];

	if (!log)
		return;
	fstat(fileno(log), &status);
	/* Snort 3 prints its errors at once, and what led up to them only as it ends. */
	for (int shown = 0; shown < MOST_EARLY_ERRORS && fgets(line, sizeof(line), log) &&
			    ftell(log) - (long)strlen(line) <= status.st_size - LOG_END_SIZE;)
		if (strncmp(line, "ERROR", strlen("ERROR")) == 0) {
			ctl_say("  %.*s", (int)strcspn(line, "\n"), line);
			shown++;
		}
	rewind(log);
	/* The first line from there on is only the end of one. */
	if (fseek(log, -LOG_END_SIZE, SEEK_END) != 0 || fgets(line, sizeof(line), log))
		while (fgets(line, sizeof(line), log))
			if (line[strspn(line, " \n")])
				ctl_say("  %.*s", (int)strcspn(line, "\n"), line);
	fclose(log);
}

bool child_finish(struct child *child, bool is_whole)
{
	bool has_taken_all = !ferror(child->input), is_killed = !is_whole && has_taken_all;
	int status = 0;

	if (is_killed)
		kill(child->pid, SIGKILL);
	has_taken_all &= fclose(child->input) == 0;
	close(child->fd);
	while (waitpid(child->pid, &status, WNOHANG) == 0) {
		if (!give_way(child))
			kill(child->pid, SIGKILL);
		poll(NULL, 0, EXIT_POLL_MS);
	}
	if (is_killed || pause_is_told_to_end())
		return false;
	if (has_taken_all && !status)
		return true;
	if (WIFSIGNALED(status))
		ctl_say("%s has died of signal %d; it said last:", child->name, WTERMSIG(status));
	else
		ctl_say("%s has %s, with status %d; it said last:", child->name,
			status ? "failed" : "ended early", WEXITSTATUS(status));
	show_log(child);
	return false;
}
