/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/app/say.h"

#include <stdarg.h>
#include <stdio.h>

static const char *speaker;

void app_say_as(const char *program)
{
	speaker = program;
}

bool app_say(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	fprintf(stderr, "%s: ", speaker);
	vfprintf(stderr, format, arguments);
	fputc('\n', stderr);
	va_end(arguments);
	return false;
}
