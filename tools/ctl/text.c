/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/ctl/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "lib/base/system.h"

/* The year 2500, which nanoseconds can still hold. */
#define LATEST_SECONDS 16725225600.0

const char *ctl_prefix = "scapctl: ";

__attribute__((format(printf, 3, 0))) static void put_line(FILE *out, const char *prefix,
							   const char *format, va_list args)
{
	struct scap_error clean;
	char raw[sizeof(clean.text) + 1]; /* so that it is scap_fail() that cuts it short */

	vsnprintf(raw, sizeof(raw), format, args);
	scap_fail(&clean, "%s", raw);
	fprintf(out, "%s%s\n", prefix, clean.text);
}

bool ctl_say(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	put_line(stderr, ctl_prefix, format, args);
	va_end(args);
	return false;
}

void ctl_log(enum scap_log_level level, const char *text)
{
	(void)level;
	ctl_say("%s", text);
}

void ctl_print(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	put_line(stdout, "", format, args);
	va_end(args);
}

int ctl_finish(int status)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		return status;
	ctl_say("cannot write the output: %m");
	return EXIT_FAILURE;
}

struct ctl_word ctl_size(uint64_t bytes)
{
	static const char *const units[] = { "bytes", "KiB", "MiB", "GiB", "TiB" };
	double value = (double)bytes;
	struct ctl_word word;
	size_t unit = 0;

	for (; value >= 1024 && unit + 1 < SCAP_COUNT_OF(units); unit++)
		value /= 1024;
	snprintf(word.text, sizeof(word.text), "%.*f %s", unit > 0, value, units[unit]);
	return word;
}

struct ctl_word ctl_time_ns(uint64_t time_ns)
{
	struct ctl_word word;

	scap_clock_text(word.text, time_ns);
	return word;
}

struct ctl_word ctl_time(double seconds)
{
	return ctl_time_ns((uint64_t)SCAP_MIN(SCAP_MAX(seconds, 0), LATEST_SECONDS) *
			   SCAP_NS_PER_S);
}
