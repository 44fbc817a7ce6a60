/* SPDX-License-Identifier: GPL-2.0-only */
/* scapctl fleet setup: makes a fleet, or changes its members. */
#ifndef SCAP_TOOLS_AUTHORITY_SETUP_H
#define SCAP_TOOLS_AUTHORITY_SETUP_H

int setup_command(int argc, char **argv);

#endif
