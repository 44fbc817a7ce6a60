/* SPDX-License-Identifier: GPL-2.0-only */
/* Errors and log lines. Control characters in them are replaced, so that they stay text. */
#ifndef SCAP_BASE_MESSAGE_H
#define SCAP_BASE_MESSAGE_H

#include <stdbool.h>

#define SCAP_PRINTF(at) __attribute__((format(printf, at, (at) + 1)))

struct scap_error {
	char text[512];
};

/* Always returns false, for "return scap_fail(...)". %m stands for errno's text. */
bool scap_fail(struct scap_error *error, const char *format, ...) SCAP_PRINTF(2);

enum scap_log_level { SCAP_LOG_NOTICE, SCAP_LOG_WARNING };

/* The host's log. It is called from any thread; NULL discards. */
typedef void scap_log_fn(enum scap_log_level level, const char *text);

void scap_log(scap_log_fn *log, enum scap_log_level level, const char *format, ...) SCAP_PRINTF(3);

#endif
