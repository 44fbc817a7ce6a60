/* SPDX-License-Identifier: GPL-2.0-only */
/* The commands of scapctl fleet. argv[0] is the command's own word. Each returns the exit status.
 */
#ifndef SCAP_TOOLS_FLEET_COMMANDS_H
#define SCAP_TOOLS_FLEET_COMMANDS_H

#include "tools/ctl/flags.h"
#include "tools/ctl/usage.h"

int fleet_export_command(int argc, char **argv);
int fleet_ledger_command(int argc, char **argv);
int fleet_loss_command(int argc, char **argv);
int fleet_measure_command(int argc, char **argv);
int fleet_status_command(int argc, char **argv);
int fleet_top_command(int argc, char **argv);

#endif
