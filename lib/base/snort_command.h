/* SPDX-License-Identifier: GPL-2.0-only */
/* Snort's command line, for what it does not pass on to its plugins. */
#ifndef SCAP_BASE_SNORT_COMMAND_H
#define SCAP_BASE_SNORT_COMMAND_H

#include "lib/base/paths.h"

struct scap_snort_command {
	struct scap_paths config;	 /* that of -c, if any */
	struct scap_paths definitions;	 /* each NAME=VALUE of -S */
	struct scap_paths log_dir;	 /* each of -l */
	struct scap_paths checksum_mode; /* each of -k */
	bool uses_scap_daq;
	bool tests_config; /* -T */
	bool tests_inline; /* --enable-inline-test */
};

/* Fills a command that is all zeros. False if memory has run out. */
bool scap_snort_command_read(struct scap_snort_command *command, struct scap_error *error);
void scap_snort_command_free(struct scap_snort_command *command);

/* Calls visit with each value of an option such as -c or --daq-var, until it returns false. */
bool scap_snort_command_each(const char *flag, bool (*visit)(const char *value, void *context),
			     void *context);

#endif
