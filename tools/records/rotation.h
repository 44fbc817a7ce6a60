/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds what a log has been rotated to: NAME.old, NAME.1, NAME.2.gz or NAME-20260101. */
#ifndef SCAP_TOOLS_RECORDS_ROTATION_H
#define SCAP_TOOLS_RECORDS_ROTATION_H

#include <stddef.h>

#define ROTATION_MOST 4096

struct rotated {
	char *path;
	double order;
};

/* Returns how many it has found, in the order that a function gives each. The caller frees the
 * paths. */
size_t rotation_find(const char *path, double (*order_of)(const char *path),
		     struct rotated found[ROTATION_MOST]);

#endif
