/* SPDX-License-Identifier: GPL-2.0-only */
/* Writes one JSON value into a fixed buffer, without allocating. */
#ifndef SCAP_BASE_JSON_H
#define SCAP_BASE_JSON_H

#include "core/port.h"

struct scap_json {
	char *text;
	size_t size;
	size_t len;
	bool needs_comma;
	bool overflowed; /* the text is incomplete and must not be used */
};

#define SCAP_JSON_ON(buffer) ((struct scap_json){ .text = (buffer), .size = sizeof(buffer) })

/* key is NULL inside an array and for the outermost value. bracket is one of {}[]. */
void scap_json_open(struct scap_json *json, const char *key, char bracket);
void scap_json_close(struct scap_json *json, char bracket);

/* Bytes that are not valid UTF-8 are written as the code points of the same value. */
void scap_json_bytes(struct scap_json *json, const char *key, const void *bytes, size_t len);
void scap_json_string(struct scap_json *json, const char *key, const char *text);
void scap_json_number(struct scap_json *json, const char *key, uint64_t value);
void scap_json_bool(struct scap_json *json, const char *key, bool value);
void scap_json_null(struct scap_json *json, const char *key);

/* Seconds since the epoch, to the microsecond. */
void scap_json_time(struct scap_json *json, const char *key, uint64_t ns);

/* Closes the outermost object and ends the line. */
void scap_json_finish(struct scap_json *json);

#endif
