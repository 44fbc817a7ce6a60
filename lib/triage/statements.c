/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/statements.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "lib/base/paths.h"
#include "lib/triage/file_names.h"
#include "lib/triage/lines.h"
#include "lib/triage/variables.h"

#define MAX_DEPTH 16
#define MAX_FILES 4096
#define NULL_DEVICE makedev(1, 3)

struct walk {
	const struct scap_statement_reader *reader;
	char directory[PATH_MAX]; /* of the outermost file */
	struct {
		struct scap_lines lines;
		char path[2 * PATH_MAX];
	} open[MAX_DEPTH];
	int depth;
	struct {
		dev_t device;
		ino_t inode;
	} seen[MAX_FILES];
	int seen_count;
	struct scap_variables variables;
	struct scap_paths policies; /* bound to some VLANs or networks, and still to be read */
	char text[SCAP_MAX_STATEMENT];
};

const char *scap_statements_failure(int failure)
{
	switch (failure) {
	case ESPIPE:
		return "it is not a regular file";
	case EILSEQ:
		return "it is not plain text; unpack it, or save it as UTF-8";
	case EMSGSIZE:
		return "a line is longer than 16 MiB";
	case E2BIG:
		return "there are too many files, or they include each other too deeply";
	default:
		return strerror(failure);
	}
}

static void report(const struct walk *walk, const char *path, int failure)
{
	if (walk->reader->file)
		walk->reader->file(path, failure, walk->reader->context);
}

static bool was_seen(const struct walk *walk, const struct stat *status)
{
	for (int i = 0; i < walk->seen_count; i++)
		if (walk->seen[i].device == status->st_dev && walk->seen[i].inode == status->st_ino)
			return true;
	return false;
}

static void enter(struct walk *walk, const char *path)
{
	struct stat status;
	int failure;

	if (stat(path, &status) != 0)
		failure = errno;
	else if ((S_ISCHR(status.st_mode) && status.st_rdev == NULL_DEVICE) ||
		 was_seen(walk, &status))
		return; /* /dev/null is the usual way to name no rules */
	else if (!S_ISREG(status.st_mode))
		failure = ESPIPE; /* a pipe can be read only once, and that is for the engine */
	else if (walk->depth == MAX_DEPTH || walk->seen_count == MAX_FILES)
		failure = E2BIG;
	else
		failure = scap_lines_open(&walk->open[walk->depth].lines, path);
	report(walk, path, failure);
	if (failure)
		return;
	snprintf(walk->open[walk->depth++].path, sizeof(walk->open->path), "%s", path);
	walk->seen[walk->seen_count].device = status.st_dev;
	walk->seen[walk->seen_count++].inode = status.st_ino;
}

/* Snort tries its working directory first, and then that of the outermost file. */
static void include(struct walk *walk, const char *name)
{
	char path[PATH_MAX], beside[2 * PATH_MAX];

	scap_variables_expand(&walk->variables, name, path, sizeof(path));
	snprintf(beside, sizeof(beside), "%s/%s", walk->directory, path);
	enter(walk, *path == '/' || access(path, F_OK) == 0 ? path : beside);
}

static void bind_policy(struct walk *walk, const char *name)
{
	struct scap_error unused;
	char path[PATH_MAX];

	scap_variables_expand(&walk->variables, name, path, sizeof(path));
	if (walk->policies.count == MAX_FILES)
		report(walk, path, E2BIG);
	else if (!scap_paths_add(&walk->policies, path, &unused))
		report(walk, path, ENOMEM);
}

/* What follows the word and its dividers at the start of the text, or NULL. */
static char *after(char *text, const char *word, const char *dividers)
{
	size_t len = strlen(word);

	if (!text || strncasecmp(text, word, len) != 0 || !strspn(text + len, dividers))
		return NULL;
	return text + len + strspn(text + len, dividers);
}

/* Acts on the statements that set variables or decide which files are read. False for any other. */
static bool follow(struct walk *walk)
{
	char *file = after(walk->text, "include", SCAP_SPACE);
	char *variable = after(walk->text, "var", SCAP_SPACE);
	char *policy = after(after(walk->text, "config", SCAP_SPACE), "binding", SCAP_SPACE ":");
	char *ports = after(walk->text, "portvar", SCAP_SPACE);
	char *rest = file ? file : variable, *first, *second;

	/* A list of ports may have spaces in it. */
	if (ports && (first = strtok_r(ports, SCAP_SPACE, &rest))) {
		scap_variables_set(&walk->variables, first, rest);
		return true;
	}
	if (!rest && !policy)
		return false;
	first = strtok_r(rest ? rest : policy, SCAP_SPACE, &rest);
	second = strtok_r(NULL, SCAP_SPACE, &rest);
	if (first && file)
		include(walk, first);
	else if (first && policy)
		bind_policy(walk, first);
	else if (first && second)
		scap_variables_set(&walk->variables, first, second);
	return true;
}

static bool read_entered(struct walk *walk)
{
	bool going = true;

	while (walk->depth) {
		struct scap_lines *lines = &walk->open[walk->depth - 1].lines;
		struct scap_statement statement = { .path = walk->open[walk->depth - 1].path,
						    .text = walk->text,
						    .variables = &walk->variables };

		if (!going || !scap_lines_next(lines, &statement)) {
			int failure = scap_lines_close(lines);

			if (failure)
				report(walk, statement.path, failure);
			walk->depth--;
		} else if (statement.problem || !follow(walk)) {
			going = walk->reader->statement(&statement, walk->reader->context);
		}
	}
	return going;
}

static bool read_outermost(const char *path, int failure, void *context)
{
	struct walk *walk = context;
	char copy[PATH_MAX];
	bool going;

	if (failure) {
		report(walk, path, failure);
		return true;
	}
	snprintf(copy, sizeof(copy), "%s", path);
	snprintf(walk->directory, sizeof(walk->directory), "%s", dirname(copy));
	enter(walk, path);
	going = read_entered(walk);
	/* Snort reads these last, each with variables of its own. */
	for (size_t i = 0; going && i < walk->policies.count; i++) {
		walk->variables.count = walk->variables.fixed;
		include(walk, walk->policies.list[i]);
		going = read_entered(walk);
	}
	scap_paths_free(&walk->policies);
	return going;
}

bool scap_statements_read(char *const *paths, size_t count,
			  const struct scap_statement_reader *reader)
{
	struct walk *walk = calloc(1, sizeof(*walk));
	bool finished;

	if (!walk)
		return false;
	walk->reader = reader;
	for (size_t i = 0; i < reader->definition_count; i++)
		scap_variables_fix(&walk->variables, reader->definitions[i]);
	finished = scap_file_names_each(paths, count, read_outermost, walk);
	free(walk);
	return finished;
}
