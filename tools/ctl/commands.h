/* SPDX-License-Identifier: GPL-2.0-only */
/* scapctl's commands. argv[0] is the command's own word, and each returns the exit status. */
#ifndef SCAP_TOOLS_CTL_COMMANDS_H
#define SCAP_TOOLS_CTL_COMMANDS_H

#include "tools/ctl/flags.h"
#include "tools/ctl/usage.h"

int doctor_command(int argc, char **argv);
int ledger_command(int argc, char **argv);
int metrics_command(int argc, char **argv);
int reinspect_command(int argc, char **argv);
int rules_command(int argc, char **argv);
int status_command(int argc, char **argv);
int top_command(int argc, char **argv);

#endif
