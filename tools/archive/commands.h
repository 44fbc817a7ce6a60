/* SPDX-License-Identifier: GPL-2.0-only */
/* The commands of scapctl archive. argv[0] is the command's own word. Each returns the exit status.
 */
#ifndef SCAP_TOOLS_ARCHIVE_COMMANDS_H
#define SCAP_TOOLS_ARCHIVE_COMMANDS_H

#include "tools/ctl/flags.h"
#include "tools/ctl/usage.h"

#define ARCHIVE_OPERAND "an archive's directory"

int archive_export_command(int argc, char **argv);
int archive_import_command(int argc, char **argv);
int archive_list_command(int argc, char **argv);
int archive_reindex_command(int argc, char **argv);

#endif
