/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/doctor/doctor.h"

#include <stdarg.h>
#include <string.h>

#include "core/port.h"

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:@"

void doctor_find(struct doctor *doctor, enum finding finding, const char *topic, const char *format,
		 ...)
{
	static const char *const names[] = { "ok", "note", "WARN", "FAIL" };
	struct scap_error line;
	va_list args;

	va_start(args, format);
	vsnprintf(line.text, sizeof(line.text), format, args);
	va_end(args);
	ctl_print("%-4s  %-9s %s", names[finding], topic, line.text);
	doctor->worst = SCAP_MAX(doctor->worst, finding);
}

/* Not through ctl_print(), which could cut a command short. */
void doctor_fix(const char *format, ...)
{
	va_list args;

	fputs("                fix: ", stdout);
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
}

void doctor_hint(const char *format, ...)
{
	struct scap_error line;
	va_list args;

	va_start(args, format);
	vsnprintf(line.text, sizeof(line.text), format, args);
	va_end(args);
	ctl_print("                hint: %s", line.text);
}

static bool is_printable(unsigned char byte)
{
	return byte >= ' ' && byte <= '~';
}

/* As $'...' where a byte could act on the terminal. */
struct shell_word doctor_quote(const char *name)
{
	size_t len = strnlen(name, PATH_MAX);
	bool plain = len && strspn(name, PLAIN) == len, escapes = false;
	struct shell_word word;
	char *end = word.text;

	for (size_t i = 0; i < len; i++)
		escapes |= !is_printable(name[i]) || name[i] == '\'';
	if (!plain)
		end = stpcpy(end, escapes ? "$'" : "'");
	for (size_t i = 0; i < len; i++) {
		if (escapes && (!is_printable(name[i]) || strchr("'\\", name[i])))
			end += sprintf(end, "\\%03o", (unsigned char)name[i]);
		else
			*end++ = name[i];
	}
	stpcpy(end, plain ? "" : "'");
	return word;
}
