/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/snort3/probe.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/system.h"

#define TIME_LIMIT_MS 60000
#define MOST_OUTPUT (64U << 20)
#define SANDBOX_VARIABLE "SCAP_LUA_SANDBOX"
#define LAST_FACT "end="

__asm__(".section .rodata\nprobe_script: .incbin \"lib/snort3/probe.lua\"\n.byte 0\n.previous");
extern const char probe_script[] __attribute__((visibility("hidden")));

/*
 * Snort reads the script from its standard input. A sandbox would keep the script from printing,
 * so there it takes the place of the sandbox's file, which it then loads.
 */
static bool complete_command(struct scap_paths *command, bool has_sandbox, struct scap_error *error)
{
	/* With -T, a Snort that does not reach the script still captures nothing. */
	bool ok = scap_paths_add(command, "-T", error) && scap_paths_add(command, "-q", error);

	/* Snort joins the texts of --lua, and the user's last may end in a comment. */
	if (!has_sandbox)
		return ok && scap_paths_add(command, "--lua=\ndofile() scap_report()", error);
	return ok && scap_paths_add(command, "--lua-sandbox=/dev/stdin", error) &&
	       scap_paths_add(command, "--lua=\nscap_report()", error);
}

static bool make_environment(struct scap_paths *environment, const char *sandbox,
			     struct scap_error *error)
{
	bool ok = scap_paths_print(environment, error, SANDBOX_VARIABLE "=%s", sandbox ?: "");

	for (char **entry = environ; ok && entry && *entry; entry++)
		ok = scap_paths_add(environment, *entry, error);
	return ok;
}

/* Returns the same strings with NULL after them, or NULL. */
static char **as_vector(const struct scap_paths *strings)
{
	char **vector = calloc(strings->count + 1, sizeof(*vector));

	return vector ? memcpy(vector, strings->list, strings->count * sizeof(*vector)) : NULL;
}

/* Returns 0 or an errno. The child gets none of the capture's descriptors. */
static int spawn(pid_t *pid, const struct scap_paths *command, const struct scap_paths *environment,
		 int input, int output)
{
	char **argv = as_vector(command), **envp = as_vector(environment);
	posix_spawn_file_actions_t actions;
	int failure;

	posix_spawn_file_actions_init(&actions);
	failure =
		!argv || !envp || posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO) ||
				posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) ||
				posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO) ||
				posix_spawn_file_actions_addclosefrom_np(&actions, 3) ?
			ENOMEM :
			posix_spawnp(pid, argv[0], &actions, NULL, argv, envp);
	posix_spawn_file_actions_destroy(&actions);
	free(argv);
	free(envp);
	return failure;
}

/* Returns the pipe that has all it prints, or -1. */
static int start(pid_t *pid, const struct scap_paths *command, const struct scap_paths *environment,
		 struct scap_error *error)
{
	int script = memfd_create("probe.lua", MFD_CLOEXEC), ends[2] = { -1, -1 };
	ssize_t len = (ssize_t)strlen(probe_script);
	bool ok = script >= 0 && pwrite(script, probe_script, (size_t)len, 0) == len &&
		  pipe2(ends, O_CLOEXEC) == 0;

	if (ok)
		ok = !(errno = spawn(pid, command, environment, script, ends[1]));
	if (!ok) {
		scap_fail(error, "cannot run %s to evaluate Snort's configuration: %m",
			  command->list[0]);
		close(ends[0]);
	}
	close(script);
	close(ends[1]);
	return ok ? ends[0] : -1;
}

/* Returns why the output is not whole, or NULL. */
static const char *collect(int fd, FILE *output)
{
	uint32_t started_ms = scap_clock_ms(), taken_ms;
	char block[16384];
	size_t total = 0;

	while ((taken_ms = scap_clock_ms() - started_ms) < TIME_LIMIT_MS) {
		ssize_t len;

		if (poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, (int)(TIME_LIMIT_MS - taken_ms)) <=
		    0)
			continue;
		len = read(fd, block, sizeof(block));
		if (len <= 0)
			return NULL;
		total += (size_t)len;
		if (total > MOST_OUTPUT)
			return "it holds more than 64 MiB";
		if (!fwrite(block, (size_t)len, 1, output))
			return "out of memory";
	}
	return "it has taken more than a minute";
}

/* The first error is the cause of the others, and the configuration may have printed before it. */
static bool explain(const char *log, struct scap_error *error)
{
	const char *line = strstr(log, "ERROR") ?: log + strspn(log, "\n");

	return scap_fail(error, "cannot evaluate the configuration with Snort 3: %.*s",
			 *line ? (int)strcspn(line, "\n") : -1,
			 *line ? line : "it has ended without an answer");
}

/* A zero byte follows Snort's own log, and each fact. */
static bool split(const char *output, size_t size, struct scap_paths *facts,
		  struct scap_error *error)
{
	for (size_t at = strlen(output) + 1; at < size; at += strlen(output + at) + 1) {
		if (strcmp(output + at, LAST_FACT) == 0)
			return true;
		if (!scap_paths_add(facts, output + at, error))
			return scap_fail(error, "Snort's configuration has too many settings");
	}
	return explain(output, error);
}

static bool run(const struct scap_paths *command, const struct scap_paths *environment,
		struct scap_paths *facts, struct scap_error *error)
{
	const char *problem = "out of memory";
	char *text = NULL;
	size_t size = 0;
	FILE *output;
	pid_t pid = -1;
	int fd = start(&pid, command, environment, error);
	bool ok;

	if (fd < 0)
		return false;
	output = open_memstream(&text, &size);
	if (output) {
		problem = collect(fd, output);
		problem = fclose(output) == 0 ? problem : "out of memory";
	}
	close(fd);
	if (waitpid(pid, NULL, WNOHANG) == 0) {
		kill(pid, SIGKILL);
		while (waitpid(pid, NULL, 0) < 0 && errno == EINTR)
			continue;
	}
	ok = problem ? scap_fail(error, "cannot evaluate Snort's configuration: %s", problem) :
		       split(text, size, facts, error);
	free(text);
	return ok;
}

bool scap_snort3_is_probe(void)
{
	return secure_getenv(SANDBOX_VARIABLE) != NULL;
}

bool scap_snort3_probe(struct scap_paths *command, const char *sandbox, struct scap_paths *facts,
		       struct scap_error *error)
{
	struct scap_paths environment = { 0 };
	bool ok = complete_command(command, sandbox && *sandbox, error) &&
		  make_environment(&environment, sandbox, error) &&
		  run(command, &environment, facts, error);

	scap_paths_free(&environment);
	return ok;
}
