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

#include "core/port.h"
#include "lib/triage/file_names.h"
#include "lib/triage/lines.h"
#include "lib/triage/settings.h"
#include "lib/triage/snort3_lines.h"
#include "lib/triage/syntax.h"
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
		bool is_snort3;
		bool is_text; /* and no file, so that the path is only a name */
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
	bool is_snort3; /* the file that was entered last */
	/* From the settings of a Snort 3, or NULL. */
	const char *snort3_config, *include_path, *includer;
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
	if (walk->reader->syntax == SCAP_SYNTAX_GUESSED && !walk->snort3_config)
		walk->is_snort3 = scap_syntax_looks_like_snort3(path, walk->is_snort3);
	walk->open[walk->depth].is_snort3 = walk->is_snort3;
	walk->open[walk->depth].is_text = false;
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

/* Enters the file if the directory, which is the first len bytes of a path, has it. */
static bool enter_in(struct walk *walk, const char *directory, size_t len, const char *name)
{
	char path[2 * PATH_MAX];

	snprintf(path, sizeof(path), "%.*s/%s", (int)SCAP_MIN(len, PATH_MAX - 1), directory, name);
	if (access(path, F_OK) != 0)
		return false;
	enter(walk, strncmp(path, "./", 2) == 0 ? path + 2 : path);
	return true;
}

static bool enter_beside(struct walk *walk, const char *file, const char *name)
{
	const char *slash = strrchr(file, '/');

	return slash ? enter_in(walk, file, (size_t)(slash - file), name) :
		       enter_in(walk, ".", 1, name);
}

/* Snort 3 tries --include-path, the includer's directory, the configuration's and its own. */
static void include_as_snort3(struct walk *walk, const char *name)
{
	bool is_in_file = walk->depth && !walk->open[walk->depth - 1].is_text;
	const char *includer = is_in_file ? walk->open[walk->depth - 1].path : walk->includer;
	const char *first = walk->include_path ?: "";
	char path[PATH_MAX];

	scap_variables_expand(&walk->variables, name, path, sizeof(path));
	if (*path == '/' || !((*first && enter_in(walk, first, strlen(first), path)) ||
			      enter_beside(walk, includer ?: "", path) ||
			      enter_in(walk, walk->directory, strlen(walk->directory), path)))
		enter(walk, path);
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
	if (first && file && walk->open[walk->depth - 1].is_snort3)
		include_as_snort3(walk, first);
	else if (first && file)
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
						    .variables = &walk->variables,
						    .is_snort3 =
							    walk->open[walk->depth - 1].is_snort3 };

		if (!going || !(statement.is_snort3 ? scap_snort3_lines_next(lines, &statement) :
						      scap_lines_next(lines, &statement))) {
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

/* Takes NAME=TEXT. */
static void enter_text(struct walk *walk, const char *value)
{
	const char *equals = strchrnul(value, '=');

	if (!*equals || !equals[1])
		return;
	snprintf(walk->open->path, sizeof(walk->open->path), "%.*s", (int)(equals - value), value);
	walk->open->lines = (struct scap_lines){ .file = fmemopen((char *)equals + 1,
								  strlen(equals + 1), "r") };
	walk->open->is_snort3 = walk->open->is_text = true;
	if (walk->open->lines.file)
		walk->depth++;
	else
		report(walk, walk->open->path, ENOMEM);
}

/* Takes NAME=VALUE, and does what the statement of Snort 2 with this keyword would. */
static bool define(struct walk *walk, const char *keyword, const char *value)
{
	struct scap_statement statement = { .path = walk->snort3_config,
					    .text = walk->text,
					    .variables = &walk->variables };
	const char *equals = strchrnul(value, '=');

	return snprintf(walk->text, sizeof(walk->text), "%s %.*s %s", keyword,
			(int)(equals - value), value,
			equals + (*equals == '=')) >= (int)sizeof(walk->text) ||
	       follow(walk) || walk->reader->statement(&statement, walk->reader->context);
}

static bool read_snort3_config(struct walk *walk)
{
	const struct scap_paths *settings = walk->reader->settings;
	bool going = true;

	report(walk, walk->snort3_config, access(walk->snort3_config, R_OK) == 0 ? 0 : errno);
	for (size_t i = 0; going && i < settings->count; i++) {
		const char *setting = settings->list[i], *value;

		if (scap_settings_value(setting, SCAP_SNORT3_POLICY))
			walk->variables.count = 0;
		else if ((value = scap_settings_value(setting, SCAP_SNORT3_NET)))
			going = define(walk, "ipvar", value);
		else if ((value = scap_settings_value(setting, SCAP_SNORT3_PATH)))
			going = define(walk, "var", value);
		else if ((value = scap_settings_value(setting, SCAP_SNORT3_INCLUDER)))
			walk->includer = value;
		else if ((value = scap_settings_value(setting, SCAP_SNORT3_INCLUDE)))
			include_as_snort3(walk, value);
		else if ((value = scap_settings_value(setting, SCAP_SNORT3_TEXT)))
			enter_text(walk, value);
		going = going && read_entered(walk);
	}
	return going;
}

static bool read_outermost(const char *path, int failure, void *context)
{
	struct walk *walk = context;
	bool is_snort3_config = walk->snort3_config && strcmp(path, walk->snort3_config) == 0;
	char copy[PATH_MAX];
	bool going;

	/* In a chroot that file may be out of reach, while those that it names are not. */
	if (failure && !is_snort3_config) {
		report(walk, path, failure);
		return true;
	}
	snprintf(copy, sizeof(copy), "%s", path);
	snprintf(walk->directory, sizeof(walk->directory), "%s", dirname(copy));
	if (is_snort3_config)
		return read_snort3_config(walk);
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
	if (reader->settings) {
		walk->snort3_config = scap_settings_get(reader->settings, SCAP_SNORT3_CONFIG);
		walk->include_path = scap_settings_get(reader->settings, SCAP_SNORT3_INCLUDE_PATH);
	}
	walk->is_snort3 = walk->snort3_config || reader->syntax == SCAP_SYNTAX_SNORT3;
	for (size_t i = 0; i < reader->definition_count; i++)
		scap_variables_fix(&walk->variables, reader->definitions[i]);
	finished = scap_file_names_each(paths, count, read_outermost, walk);
	free(walk);
	return finished;
}
