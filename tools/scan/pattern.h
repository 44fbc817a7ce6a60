/* SPDX-License-Identifier: GPL-2.0-only */
/* Patterns, as read from their files. docs/applications.md describes the format. */
#ifndef SCAP_TOOLS_PATTERN_H
#define SCAP_TOOLS_PATTERN_H

#include "core/port.h"

#define PATTERN_MAX_LINE 8192

enum pattern_flag {
	PATTERN_CASELESS = 1 << 0,
	PATTERN_DOTALL = 1 << 1,
	PATTERN_MULTILINE = 1 << 2,
};

/* With neither of a pair, a pattern applies to both. */
enum pattern_scope {
	PATTERN_TCP = 1 << 0,
	PATTERN_UDP = 1 << 1,
	PATTERN_TO_SERVER = 1 << 2,
	PATTERN_TO_CLIENT = 1 << 3,
};

struct pattern {
	char *name;
	char *regex; /* a literal is spelled as one too */
	const char *file;
	unsigned line;
	unsigned flags;
	unsigned scope;
	bool literal;
};

struct pattern_list {
	struct pattern *items;
	size_t count, capacity;
};

/* Each appends to the list, or says what is wrong and where. The file's name must stay valid. */
bool pattern_list_load(struct pattern_list *list, const char *path);
bool pattern_list_parse(struct pattern_list *list, const char *file, const char *text);
void pattern_list_free(struct pattern_list *list);

/* Reads a line that is neither blank nor a comment. Returns NULL, or what is wrong with it. */
const char *pattern_parse_line(const char *line, struct pattern *pattern);

#endif
