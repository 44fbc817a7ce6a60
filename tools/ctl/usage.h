/* SPDX-License-Identifier: GPL-2.0-only */
/* scapctl's list of commands. Both functions print it, and return the exit status. */
#ifndef SCAP_TOOLS_CTL_USAGE_H
#define SCAP_TOOLS_CTL_USAGE_H

/* For after the mistake has been named. */
int ctl_misuse(void);

int ctl_help(void);

#endif
