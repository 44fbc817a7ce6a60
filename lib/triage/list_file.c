/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/list_file.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/base/quantity.h"
#include "lib/triage/lines.h"

void scap_tell(const struct scap_listener *listener, enum scap_log_level level, const char *format,
	       ...)
{
	struct scap_error message;
	va_list arguments;

	if (!listener)
		return;
	va_start(arguments, format);
	vsnprintf(message.text, sizeof(message.text), format, arguments);
	va_end(arguments);
	listener->hear(level, message.text, listener->context);
}

static int open_lines(struct scap_lines *lines, const char *path)
{
	struct stat status;

	if (stat(path, &status) != 0)
		return errno;
	/* A pipe can be read only once, and that is for the engine. */
	return S_ISREG(status.st_mode) ? scap_lines_open(lines, path) : ESPIPE;
}

enum scap_row scap_list_file_read(const char *path, const struct scap_list_reader *reader)
{
	char text[SCAP_MAX_STATEMENT];
	struct scap_statement row = { .text = text };
	enum scap_row worst = SCAP_ROW_TAKEN;
	struct scap_lines lines;
	int failure = open_lines(&lines, path);

	lines.are_rows = true;
	while (!failure && worst != SCAP_ROW_TOO_MANY && scap_lines_next(&lines, &row)) {
		enum scap_row result =
			row.problem ? SCAP_ROW_MALFORMED : reader->take(text, reader->context);

		if (result == SCAP_ROW_MALFORMED && worst == SCAP_ROW_TAKEN)
			scap_tell(reader->listener, SCAP_LOG_WARNING,
				  "%s:%u: this line and any like it are left out: expected %s",
				  path, row.line, reader->expected);
		worst = SCAP_MAX(worst, result);
	}
	if (!failure)
		failure = scap_lines_close(&lines);
	if (!failure)
		return worst;
	scap_tell(reader->listener, SCAP_LOG_WARNING, "cannot read the list in %s: %s", path,
		  scap_statements_failure(failure));
	return SCAP_MAX(worst, SCAP_ROW_MALFORMED);
}

void scap_list_file_locate(char *path, const char *directory, const char *name)
{
	bool joins = directory && *directory && *name != '/';

	snprintf(path, PATH_MAX, "%s%s%s", joins ? directory : "", joins ? "/" : "", name);
}

struct scap_comparison scap_comparison_parse(const char *symbol, const char *operand)
{
	struct scap_comparison comparison = { 0 };

	if (!scap_is_one_of(symbol, "< <= = == >= >") ||
	    !scap_parse_count(operand, &comparison.operand))
		return comparison;
	comparison.refuses_less = !strchr(symbol, '<');
	comparison.refuses_equal = !strchr(symbol, '=');
	comparison.refuses_greater = !strchr(symbol, '>');
	return comparison;
}

bool scap_comparison_admits(const struct scap_comparison *comparison, uint64_t value)
{
	if (value == comparison->operand)
		return !comparison->refuses_equal;
	return value < comparison->operand ? !comparison->refuses_less :
					     !comparison->refuses_greater;
}
