/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds a spool its file: private, held by one sensor, and clear of what earlier runs left. */
#ifndef SCAP_SPOOL_PLACE_H
#define SCAP_SPOOL_PLACE_H

#include <linux/limits.h>

#include "lib/spool/leftovers.h"

#define SCAP_SPOOL_AUTO_SIZE UINT64_MAX

struct scap_spool_request {
	const char *directory; /* NULL for the system's or the user's */
	bool named;	       /* by the operator, so that a second sensor there is a mistake */
	const char *interface;
	uint64_t size;
	struct scap_deletion_audience audience; /* its log takes every other message too */
};

struct scap_spool_place {
	int fd;
	uint64_t size;		    /* what earlier runs' files leave of the size wished for */
	struct scap_excess *excess; /* to be deleted before all of size is used; or NULL */
	struct scap_span left;	    /* by the run before this one */
	char path[PATH_MAX];
};

/* wished, or for NULL the system's or the user's. */
bool scap_spool_name_directory(const char *wished, char *path, size_t size,
			       struct scap_error *error);

/* The descriptor is all that is needed later, so a chroot or a new user does not matter. */
bool scap_spool_place_find(const struct scap_spool_request *request, struct scap_spool_place *place,
			   struct scap_error *error);

/* For one that no spool has taken over. */
void scap_spool_place_close(const struct scap_spool_place *place);

#endif
