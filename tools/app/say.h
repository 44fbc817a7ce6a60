/* SPDX-License-Identifier: GPL-2.0-only */
/* An application's messages to its user. */
#ifndef SCAP_TOOLS_SAY_H
#define SCAP_TOOLS_SAY_H

#include <stdbool.h>

void app_say_as(const char *program);

/* One line on standard error, after the program's name. Returns false, for use in failures. */
__attribute__((format(printf, 1, 2))) bool app_say(const char *format, ...);

#endif
