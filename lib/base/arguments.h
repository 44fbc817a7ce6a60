/* SPDX-License-Identifier: GPL-2.0-only */
/* The host's command line, for what it does not pass on to its plugins. */
#ifndef SCAP_BASE_ARGUMENTS_H
#define SCAP_BASE_ARGUMENTS_H

#include <stdbool.h>

/* Calls visit with each value of an option such as -c or --daq-var, until it returns false. */
bool scap_each_argument(const char *flag, bool (*visit)(const char *value, void *context),
			void *context);

#endif
