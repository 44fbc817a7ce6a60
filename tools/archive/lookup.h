/* SPDX-License-Identifier: GPL-2.0-only */
/* Asks the index where a selection's packets can be. */
#ifndef SCAP_TOOLS_ARCHIVE_LOOKUP_H
#define SCAP_TOOLS_ARCHIVE_LOOKUP_H

#include "lib/archive/catalog.h"
#include "tools/ctl/selection.h"

/*
 * Sets an extent for each segment of the catalog. One that ends before it begins holds nothing of
 * the selection. index may be NULL. Returns an SQLite code, and after a failure the extents are
 * whole.
 */
int lookup_extents(sqlite3 *index, const struct scap_archive_catalog *catalog,
		   const struct selection *selection, struct scap_archive_extent *extents);

#endif
