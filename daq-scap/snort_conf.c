/* SPDX-License-Identifier: GPL-2.0-only */
#include "daq-scap/snort_conf.h"

#include <ctype.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/port.h"

#define DEFAULT_TCP_TIMEOUT_S 30
#define MAX_DEPTH 8
#define MAX_FILES 4096
#define MAX_VARIABLES 256
#define MAX_LINE 32768
#define SPACE " \t\r\n"

struct walk {
	struct scap_snort_conf *conf;
	char directory[PATH_MAX];
	FILE *files[MAX_DEPTH];
	int depth, opened;
	struct {
		char name[64], value[512];
	} variables[MAX_VARIABLES];
	int variable_count;
	char line[MAX_LINE];
};

/* Joins continued lines and leaves comments out. False at the end of the file. */
static bool read_line(FILE *file, char *line)
{
	size_t len = 0;

	while (len < MAX_LINE - 1 && fgets(line + len, (int)(MAX_LINE - len), file)) {
		char *part = line + len;

		if (part[strspn(part, SPACE)] == '#') {
			*part = '\0';
			continue;
		}
		len += strlen(part);
		while (len && isspace((unsigned char)line[len - 1]))
			line[--len] = '\0';
		if (!len || line[len - 1] != '\\')
			return true;
		line[--len] = '\0';
	}
	return len > 0;
}

static const char *value_of(const struct walk *walk, const char *name, size_t len)
{
	for (int i = walk->variable_count; i--;)
		if (strlen(walk->variables[i].name) == len &&
		    strncmp(walk->variables[i].name, name, len) == 0)
			return walk->variables[i].value;
	return "";
}

/* Replaces $NAME and $(NAME). What does not fit is cut off, and then names no file. */
static void expand(const struct walk *walk, const char *text, char *to, size_t size)
{
	size_t at = 0;

	while (*text && at < size - 1) {
		bool enclosed = text[1] == '(';
		size_t len = 0;

		if (*text != '$') {
			to[at++] = *text++;
			continue;
		}
		text += 1 + enclosed;
		while (isalnum((unsigned char)text[len]) || text[len] == '_')
			len++;
		at += (size_t)snprintf(to + at, size - at, "%s", value_of(walk, text, len));
		text += enclosed ? strcspn(text, ")") + (strchr(text, ')') != NULL) : len;
	}
	to[SCAP_MIN(at, size - 1)] = '\0';
}

/* Snort tries its working directory first, and then that of the outermost file. */
static void enter(struct walk *walk, const char *path)
{
	char beside[2 * PATH_MAX];
	struct stat status;

	if (access(path, F_OK) != 0) {
		snprintf(beside, sizeof(beside), "%s/%s", walk->directory, path);
		path = beside;
	}
	/* A pipe can be read only once, and that is for Snort. */
	if (walk->depth < MAX_DEPTH && walk->opened++ < MAX_FILES && stat(path, &status) == 0 &&
	    S_ISREG(status.st_mode) && (walk->files[walk->depth] = fopen(path, "re")))
		walk->depth++;
}

static void read_tcp_policy(struct scap_snort_conf *conf, char **rest)
{
	uint64_t seconds = DEFAULT_TCP_TIMEOUT_S;
	const char *word;

	while ((word = strtok_r(NULL, SPACE ",:", rest)))
		if (strcasecmp(word, "timeout") == 0 && (word = strtok_r(NULL, SPACE ",", rest)))
			seconds = strtoull(word, NULL, 10);
	seconds = SCAP_MAX(SCAP_MIN(seconds, 86400), 1);
	if (!conf->tcp_timeout_ms || seconds * 1000 < conf->tcp_timeout_ms)
		conf->tcp_timeout_ms = seconds * 1000;
}

static void interpret(struct walk *walk)
{
	char *rest, *keyword = strtok_r(walk->line, SPACE, &rest), *first;
	char text[PATH_MAX];

	if (!keyword)
		return;
	first = strtok_r(NULL, strcasecmp(keyword, "preprocessor") == 0 ? SPACE ":" : SPACE, &rest);
	if (!first)
		return;
	if (strcasecmp(keyword, "include") == 0) {
		expand(walk, first, text, sizeof(text));
		enter(walk, text);
	} else if (strcasecmp(keyword, "var") == 0 && walk->variable_count < MAX_VARIABLES) {
		const char *value = strtok_r(NULL, SPACE, &rest);

		expand(walk, value ? value : "", walk->variables[walk->variable_count].value,
		       sizeof(walk->variables->value));
		snprintf(walk->variables[walk->variable_count++].name,
			 sizeof(walk->variables->name), "%s", first);
	} else if (strcasecmp(keyword, "preprocessor") == 0 &&
		   strcasecmp(first, "stream5_tcp") == 0) {
		read_tcp_policy(walk->conf, &rest);
	}
}

void scap_snort_conf_read(const char *path, struct scap_snort_conf *conf)
{
	struct walk *walk = calloc(1, sizeof(*walk));
	char copy[PATH_MAX];

	if (!walk)
		return;
	walk->conf = conf;
	snprintf(copy, sizeof(copy), "%s", path);
	snprintf(walk->directory, sizeof(walk->directory), "%s", dirname(copy));
	enter(walk, path);
	while (walk->depth)
		if (read_line(walk->files[walk->depth - 1], walk->line))
			interpret(walk);
		else
			fclose(walk->files[--walk->depth]);
	free(walk);
}
