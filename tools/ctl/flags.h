/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads the command lines of scapctl and the applications, and names what is wrong with them. */
#ifndef SCAP_TOOLS_CTL_FLAGS_H
#define SCAP_TOOLS_CTL_FLAGS_H

#include <getopt.h>
#include <limits.h>
#include <stddef.h>

#include "lib/base/message.h"

/* The program's way to complain. */
typedef bool flags_say_fn(const char *format, ...) SCAP_PRINTF(1);

/* As getopt_long(), but it says why before it returns '?'. longs may be NULL. */
int flags_next(int argc, char **argv, const char *shorts, const struct option *longs,
	       flags_say_fn *say);

/* Checks how many words follow the options. argv[0] "needs" what is missing. */
bool flags_check_operands(int argc, char **argv, int least, int most, const char *needed,
			  flags_say_fn *say);

/* Both, for a command that has no options. */
bool flags_check_only_operands(int argc, char **argv, int least, int most, const char *needed,
			       flags_say_fn *say);

/* Joins the words of a BPF expression, as tcpdump takes them. */
bool flags_join_expression(char *text, size_t size, char *const *words, flags_say_fn *say);

#endif
