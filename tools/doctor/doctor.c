/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/doctor/doctor.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "lib/source/group.h"
#include "tools/ctl/commands.h"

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

static void check_interfaces(struct doctor *doctor, const char *name)
{
	static struct scap_group group;
	struct scap_error error;

	if (!scap_group_find(&group, name, false, NULL, &error)) {
		doctor_find(doctor, FINDING_FAILURE, "interface", "%s", error.text);
		return;
	}
	if (group.count > 1 && doctor->options.backend >= SCAP_BACKEND_KMOD) {
		doctor_find(doctor, FINDING_FAILURE, "backend", "only afpacket joins interfaces");
		doctor_hint("set backend=afpacket");
	}
	for (unsigned int i = 0; i < group.count; i++)
		doctor_check_card(doctor, group.members[i].name);
}

int doctor_command(int argc, char **argv)
{
	struct doctor doctor = { 0 };
	struct scap_error error;
	bool ok;

	if (!flags_check_only_operands(argc, argv, 1, 2, "an interface", ctl_say))
		return ctl_misuse();
	scap_options_init(&doctor.options);
	ok = scap_options_parse(&doctor.options, argv[optind + 1] ?: "", &error) &&
	     scap_options_settle(&doctor.options, &error);
	if (ok) {
		doctor_check_host(&doctor);
		check_interfaces(&doctor, argv[optind]);
		doctor_check_spool(&doctor);
	} else {
		ctl_say("%s", error.text);
	}
	scap_options_free(&doctor.options);
	if (!ok)
		return CTL_EXIT_USAGE;
	return ctl_finish(doctor.worst >= FINDING_WARNING ? EXIT_FAILURE : EXIT_SUCCESS);
}
