/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/agent/job.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "tools/agent/worker.h"

#define MOST_REMARKS 32
#define PIPE_BYTES 65536

static void send_message(const struct broker *broker, const char *reply, uint64_t parts,
			 const char *data, size_t len, bool is_last)
{
	natsMsg *message = NULL;
	char number[24];

	snprintf(number, sizeof(number), "%" PRIu64, parts);
	if (natsMsg_Create(&message, reply, NULL, data, (int)len) == NATS_OK &&
	    natsMsgHeader_Set(message, HEADER_PARTS, number) == NATS_OK &&
	    (!is_last || natsMsgHeader_Set(message, HEADER_LAST, "1") == NATS_OK))
		natsConnection_PublishMsg(broker->connection, message);
	natsMsg_Destroy(message);
}

void job_send_ending(const struct broker *broker, const char *reply, uint64_t parts, json_t *ending)
{
	static const char too_long[] = "{\"version\":1,\"error\":\"its answer is too long\"}";
	static char text[FLEET_MOST_ANSWER - SUBJECT_SIZE];
	size_t len;

	json_object_set_new(ending, "version", json_integer(FLEET_VERSION));
	len = json_dumpb(ending, text, sizeof(text), JSON_COMPACT);
	json_decref(ending);
	if (len <= sizeof(text))
		send_message(broker, reply, parts, text, len, true);
	else
		send_message(broker, reply, parts, too_long, strlen(too_long), true);
}

void job_send_error(const struct broker *broker, const char *reply, uint64_t parts, const char *why)
{
	job_send_ending(broker, reply, parts, json_pack("{so}", "error", record_string(why)));
}

static void close_all(const int *fds, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (fds[i] > 0)
			close(fds[i]);
}

/* fds become the worker's first four. SIGTERM is held until a watch is ready for it. */
static bool spawn(pid_t *worker, const int fds[WORKER_RESULT_FD + 1])
{
	char *argv[] = { "scap-agent", WORKER_FLAG, NULL };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t held;

	sigemptyset(&held);
	sigaddset(&held, SIGTERM);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &held);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	posix_spawn_file_actions_init(&actions);
	for (int i = 0; i <= WORKER_RESULT_FD; i++)
		posix_spawn_file_actions_adddup2(&actions, fds[i], i);
	posix_spawn_file_actions_addclosefrom_np(&actions, WORKER_RESULT_FD + 1);
	errno = posix_spawn(worker, "/proc/self/exe", &actions, &attributes, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	return !errno;
}

bool job_start(struct job *job, const json_t *order)
{
	int output[2] = { 0 }, remarks[2] = { 0 }, result[2] = { 0 }, why;
	int input = memfd_create("order", MFD_CLOEXEC);
	/* The last two are read only at the end, so what does not fit them is dropped. */
	bool ok = input >= 0 && json_dumpfd(order, input, JSON_COMPACT) == 0 &&
		  lseek(input, 0, SEEK_SET) == 0 && pipe2(output, O_CLOEXEC) == 0 &&
		  pipe2(remarks, O_CLOEXEC | O_NONBLOCK) == 0 &&
		  pipe2(result, O_CLOEXEC | O_NONBLOCK) == 0;
	const int theirs[] = { input, output[1], remarks[1], result[1] };

	job->output = output[0];
	job->remarks = remarks[0];
	job->result = result[0];
	job->renewed_ms = scap_clock_ms();
	if (ok)
		fcntl(job->output, F_SETPIPE_SZ, 2 * FLEET_PART_SIZE);
	ok = ok && spawn(&job->worker, theirs);
	why = errno;
	close_all(theirs, SCAP_COUNT_OF(theirs));
	if (!ok)
		job_drop(job);
	errno = why;
	return ok;
}

void job_renew(struct job *job, const struct broker *broker, uint64_t wanted)
{
	job->renewed_ms = scap_clock_ms();
	job->wanted = SCAP_MIN(wanted, job->sent + FLEET_MOST_WINDOW);
	send_message(broker, job->reply, job->sent, NULL, 0, false);
}

/* Only the latest are kept, since the last says why a task has failed. */
static json_t *read_remarks(int fd)
{
	static char text[PIPE_BYTES + 1];
	ssize_t len = read(fd, text, PIPE_BYTES);
	json_t *remarks = json_array();
	char *rest = text;

	text[SCAP_MAX(len, 0)] = '\0';
	while (rest && *rest) {
		struct scap_error line;

		scap_fail(&line, "%s", strsep(&rest, "\n"));
		json_array_append_new(remarks, record_string(line.text));
		if (json_array_size(remarks) > MOST_REMARKS)
			json_array_remove(remarks, 0);
	}
	return remarks;
}

static json_t *make_ending(struct job *job)
{
	json_t *remarks, *result, *ending;
	int status = 0;
	size_t count;

	waitpid(job->worker, &status, 0);
	job->worker = 0;
	remarks = read_remarks(job->remarks);
	count = json_array_size(remarks);
	result = status ? NULL : json_loadfd(job->result, 0, NULL);
	ending = json_pack("{so,so*}", "remarks", remarks, "result", result);
	if (WIFSIGNALED(status)) {
		json_object_set_new(ending, "error",
				    json_sprintf("its agent's worker was ended by signal %d",
						 WTERMSIG(status)));
	} else if (!result) {
		json_object_set(ending, "error", json_array_get(remarks, count - 1));
		json_array_remove(remarks, count - 1);
	}
	return ending;
}

void job_send(struct job *job, const struct broker *broker)
{
	static char part[FLEET_PART_SIZE];
	ssize_t len = read(job->output, part, sizeof(part));

	if (len > 0) {
		send_message(broker, job->reply, job->sent++, part, (size_t)len, false);
	} else if (!len) {
		job_send_ending(broker, job->reply, job->sent, make_ending(job));
		job_drop(job);
	}
}

void job_stop(const struct job *job)
{
	kill(job->worker, SIGTERM);
}

void job_drop(struct job *job)
{
	const int pipes[] = { job->output, job->remarks, job->result };

	if (job->worker) {
		kill(job->worker, SIGKILL);
		waitpid(job->worker, NULL, 0);
	}
	close_all(pipes, SCAP_COUNT_OF(pipes));
	*job = (struct job){ 0 };
}
