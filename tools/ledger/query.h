/* SPDX-License-Identifier: GPL-2.0-only */
/* Was this traffic inspected between these times, and if not, why? */
#ifndef SCAP_TOOLS_LEDGER_QUERY_H
#define SCAP_TOOLS_LEDGER_QUERY_H

#include "tools/ledger/answer.h"

/* Prints the answer, and returns the exit status. CTL_EXIT_USAGE means that there is none. */
int ledger_ask(struct question *question, const char *path);

#endif
