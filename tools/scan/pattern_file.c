/* SPDX-License-Identifier: GPL-2.0-only */
/* Splits pattern files into lines, however an editor has saved them. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/app/app.h"
#include "tools/scan/pattern.h"

#define MAX_FILE_MIB 16
#define MAX_FILE_SIZE ((size_t)MAX_FILE_MIB << 20)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define END_OF_FILE_MARK "\x1a"

static struct pattern *append(struct pattern_list *list)
{
	if (list->count == list->capacity) {
		size_t capacity = 2 * list->capacity + 64;
		struct pattern *items = reallocarray(list->items, capacity, sizeof(*items));

		if (!items)
			return NULL;
		list->items = items;
		list->capacity = capacity;
	}
	return memset(&list->items[list->count++], 0, sizeof(*list->items));
}

static const char *parse_line(struct pattern_list *list, const char *file, unsigned number,
			      const char *text, size_t len)
{
	char line[PATTERN_MAX_LINE + 1];
	struct pattern *pattern;

	if (len == 0 || *text == '#')
		return NULL;
	if (len > PATTERN_MAX_LINE)
		return "the line is longer than 8192 bytes";
	memcpy(line, text, len);
	line[len] = '\0';
	pattern = append(list);
	if (!pattern)
		return "out of memory";
	pattern->file = file;
	pattern->line = number;
	return pattern_parse_line(line, pattern);
}

bool pattern_list_parse(struct pattern_list *list, const char *file, const char *text)
{
	size_t count_before = list->count;

	for (unsigned number = 1; *text && strcmp(text, END_OF_FILE_MARK) != 0; number++) {
		const char *problem;
		size_t len;

		text += strspn(text, " \t");
		len = strcspn(text, "\r\n");
		problem = parse_line(list, file, number, text, len);
		if (problem)
			return app_say("%s:%u: %s", file, number, problem);
		text += len;
		text += *text == '\r';
		text += *text == '\n';
	}
	return list->count > count_before || app_say("%s: there is no pattern in it", file);
}

static bool parse_contents(struct pattern_list *list, const char *path, char *text, size_t len)
{
	if (len > MAX_FILE_SIZE)
		return app_say("%s: a pattern file holds at most %d MiB", path, MAX_FILE_MIB);
	if (memchr(text, '\0', len))
		return app_say("%s: this is binary or UTF-16; save the patterns as UTF-8", path);
	text[len] = '\0';
	if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		text += strlen(BYTE_ORDER_MARK);
	return pattern_list_parse(list, path, text);
}

bool pattern_list_load(struct pattern_list *list, const char *path)
{
	char *text = malloc(MAX_FILE_SIZE + 1);
	FILE *file = text ? fopen(path, "re") : NULL;
	size_t len = file ? fread(text, 1, MAX_FILE_SIZE + 1, file) : 0;
	bool ok = file && !ferror(file) ? parse_contents(list, path, text, len) :
					  app_say("cannot read %s: %s", path, strerror(errno));

	if (file)
		fclose(file);
	free(text);
	return ok;
}

void pattern_list_free(struct pattern_list *list)
{
	for (size_t i = 0; i < list->count; i++) {
		free(list->items[i].name);
		free(list->items[i].regex);
	}
	free(list->items);
	*list = (struct pattern_list){ 0 };
}
