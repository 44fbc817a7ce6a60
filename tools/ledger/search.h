/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the ledger for a command line that names none. */
#ifndef SCAP_TOOLS_LEDGER_SEARCH_H
#define SCAP_TOOLS_LEDGER_SEARCH_H

/* source may be NULL for any. Returns a path to be freed, or says why not and returns NULL. */
char *ledger_search(const char *source);

#endif
