/* SPDX-License-Identifier: GPL-2.0-only */
/* scapctl's output. Whatever names are in a line, it stays one line of text. */
#ifndef SCAP_TOOLS_CTL_TEXT_H
#define SCAP_TOOLS_CTL_TEXT_H

#include <stdint.h>

#include "lib/base/message.h"

/* Beside 0 and 1. */
#define CTL_EXIT_USAGE 2
#define CTL_EXIT_UNSURE 3

/* What each line on standard error begins with. */
extern const char *ctl_prefix;

/* To standard error. Always returns false. */
bool ctl_say(const char *format, ...) SCAP_PRINTF(1);

/* The same, as a log for the library. */
void ctl_log(enum scap_log_level level, const char *text);

/* To standard output, with a newline. */
void ctl_print(const char *format, ...) SCAP_PRINTF(1);

/* Returns status, or a failure if standard output has not taken everything. */
int ctl_finish(int status);

/* Returned by value, so that one can stand in an argument list. */
struct ctl_word {
	char text[128];
};

struct ctl_word ctl_size(uint64_t bytes);
struct ctl_word ctl_time(double seconds);
struct ctl_word ctl_time_ns(uint64_t time_ns);

#endif
