/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/base/message.h"

#include <stdarg.h>
#include <stdio.h>

static void replace_controls(char *text)
{
	for (unsigned char *at = (unsigned char *)text; *at; at++) {
		bool c1_control = at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0;

		if (c1_control)
			*at++ = '?';
		if (c1_control || *at < 0x20 || *at == 0x7f)
			*at = '?';
	}
}

bool scap_fail(struct scap_error *error, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(error->text, sizeof(error->text), format, args);
	va_end(args);
	replace_controls(error->text);
	return false;
}

void scap_log(scap_log_fn *log, enum scap_log_level level, const char *format, ...)
{
	char text[512];
	va_list args;

	if (!log)
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	replace_controls(text);
	log(level, text);
}
