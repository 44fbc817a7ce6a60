/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/reinspect/late.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/log_file.h"
#include "lib/base/system.h"
#include "tools/reinspect/child.h"
#include "tools/reinspect/known.h"

/* It names hosts, as the ledger does. */
#define MODE 0640

struct lines {
	FILE *file;
	char *text;
	size_t size, count;
	bool *is_known; /* for each line, or NULL */
};

static bool next_line(struct lines *lines)
{
	return getline(&lines->text, &lines->size, lines->file) > 0;
}

static bool find_known(const struct late_log *log, struct lines *lines)
{
	uint64_t pass = scap_clock_ns(CLOCK_REALTIME);
	bool ok;

	while (next_line(lines))
		lines->count++;
	lines->is_known = calloc(lines->count + 1, sizeof(*lines->is_known));
	if (!lines->is_known)
		return ctl_say("out of memory");
	ok = scap_database_run(log->looks, "BEGIN IMMEDIATE");
	for (enum known_match match = 0; ok && match < KNOWN_MATCHES; match++) {
		struct alert alert;

		rewind(lines->file);
		for (size_t i = 0; i < lines->count && next_line(lines); i++)
			lines->is_known[i] =
				lines->is_known[i] ||
				(alert_of_line(lines->text, &alert) &&
				 known_claim(log->looks, pass, match, &alert, log->plan));
	}
	rewind(lines->file);
	return looks_commit(log->looks, ok);
}

/* The packet's number is one in a pipe, and would mislead. */
static void put_event(const struct late_log *log, json_t *event, FILE *out)
{
	json_object_del(event, "pcap_cnt");
	json_object_del(event, "pcap_filename");
	json_object_del(event, "pkt_num");
	if (log->source)
		json_object_set_new(event, json_object_get(event, "iface") ? "iface" : "in_iface",
				    json_string(log->source));
	json_object_set_new(event, "scap",
			    json_pack("{sb,ss}", log->mark, true, "inspected",
				      ctl_time_ns(scap_clock_ns(CLOCK_REALTIME)).text));
	json_dumpf(event, out, JSON_COMPACT | JSON_REAL_PRECISION(15));
	fputc('\n', out);
}

/* A line that cannot be read is still the engine's word, and is kept. */
static void put_line(const struct late_log *log, const char *line, FILE *out)
{
	json_t *event = *line == '{' ? alert_load_json(line) : NULL;
	struct alert alert;

	if (event)
		put_event(log, event, out);
	else if (alert_of_line(line, &alert))
		fprintf(out, "%.*s[%s] %s", (int)alert.message_at, line, log->mark,
			line + alert.message_at);
	else
		fputs(line, out);
	json_decref(event);
}

/* Root may write it in a directory of the engine's user, who could have planted a link there. */
static FILE *open_log(const char *path)
{
	const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
	char parent[PATH_MAX];
	int directory_fd, fd;

	if (strcmp(path, "-") == 0)
		return fdopen(dup(STDOUT_FILENO), "w");
	snprintf(parent, sizeof(parent), "%.*s.", (int)(name - path), path);
	directory_fd = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (directory_fd < 0)
		return NULL;
	fd = scap_file_create_private(directory_fd, name, O_WRONLY | O_APPEND | O_EXCL);
	if (fd >= 0)
		fchmod(fd, MODE);
	else if (errno == EEXIST)
		fd = scap_file_open_in(directory_fd, name,
				       O_WRONLY | O_APPEND | O_NONBLOCK | O_CLOEXEC, 0);
	if (fd >= 0 && fcntl(fd, F_SETFL, O_APPEND) == 0)
		scap_file_end_line(fd, directory_fd, name);
	close(directory_fd);
	return fd < 0 ? NULL : fdopen(fd, "w");
}

static bool copy(const struct late_log *log, struct lines *lines, uint64_t *written)
{
	FILE *out = open_log(log->path);
	bool ok;

	if (!out)
		return ctl_say("cannot write %s: %m", log->path);
	for (size_t i = 0; next_line(lines); i++)
		if (i >= lines->count || !lines->is_known[i]) {
			put_line(log, lines->text, out);
			++*written;
		}
	/* The debts count as paid next, so the alerts must be on the disk by then. */
	ok = fflush(out) == 0 && !ferror(out) && (fdatasync(fileno(out)) == 0 || errno == EINVAL);
	ok = ok || ctl_say("cannot write %s: %m", log->path);
	fclose(out);
	return ok;
}

bool late_write(const struct late_log *log, const char *engine_alerts, uint64_t *written)
{
	struct lines lines = { .file = child_open_output(engine_alerts) };
	bool ok;

	*written = 0;
	if (!lines.file)
		return ctl_say("the engine has written no log of alerts: %m");
	ok = (!log->looks || find_known(log, &lines)) && copy(log, &lines, written);
	fclose(lines.file);
	free(lines.text);
	free(lines.is_known);
	return ok;
}
