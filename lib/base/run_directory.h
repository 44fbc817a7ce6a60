/* SPDX-License-Identifier: GPL-2.0-only */
/* Where sensors keep their default statistics files, and so where scapctl finds them. */
#ifndef SCAP_BASE_RUN_DIRECTORY_H
#define SCAP_BASE_RUN_DIRECTORY_H

/* If this variable is set, it names the only such directory. */
#define SCAP_RUN_DIRECTORY_VARIABLE "SCAP_RUN_DIR"

#define SCAP_RUN_DIRECTORY "/run/streamcap"

/* With the user's id appended, for a user who may not write to the other. */
#define SCAP_USER_RUN_DIRECTORY "/dev/shm/streamcap-"

#endif
