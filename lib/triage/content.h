/* SPDX-License-Identifier: GPL-2.0-only */
/* One content option of a rule, and the bytes that it implies on the wire. */
#ifndef SCAP_TRIAGE_CONTENT_H
#define SCAP_TRIAGE_CONTENT_H

#include <stddef.h>

#include "lib/triage/buffers.h"

#define SCAP_MAX_CONTENT 1024 /* the rest of a longer one is not considered */

struct scap_content {
	uint8_t bytes[SCAP_MAX_CONTENT];
	bool uncertain[SCAP_MAX_CONTENT]; /* the wire may have something else here */
	size_t len;
	struct scap_buffer buffer;
	bool negated;
	bool nocase;
	bool ends_buffer;
	size_t fast_offset, fast_len; /* the part that fast_pattern names */
};

/* Takes the option's value, such as !"a|0d 0a|". Returns what is wrong with it, or NULL. */
const char *scap_content_parse(const char *text, struct scap_content *content);

/* The same for Snort 3, which has C's escapes, and resolves them before it looks for bars. */
const char *scap_content_parse_snort3(const char *text, struct scap_content *content);

/* Gives each byte a width of 2 or 4, with zeros after it or before it. */
void scap_content_widen(struct scap_content *content, size_t width, bool is_little_endian);

/* Undoes what the buffer did where that is possible, and elsewhere marks the bytes. */
void scap_content_to_wire(struct scap_content *content);

#endif
