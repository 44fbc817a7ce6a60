/* SPDX-License-Identifier: GPL-2.0-only */
/* scapctl's list of commands. Each function returns the exit status. */
#ifndef SCAP_TOOLS_CTL_USAGE_H
#define SCAP_TOOLS_CTL_USAGE_H

/* Both print the list. The first is for after the mistake has been named. */
int ctl_misuse(void);
int ctl_help(void);

struct ctl_command {
	const char *name;
	int (*run)(int argc, char **argv);
};

/* Runs argv[1]. The list ends with an empty entry. context is the command before it, with a space.
 */
int ctl_run_one_of(const struct ctl_command *commands, const char *context, int argc, char **argv);

#endif
