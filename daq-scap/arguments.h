/* SPDX-License-Identifier: GPL-2.0-only */
/* Snort's command line, for what libdaq does not pass on. */
#ifndef SCAP_DAQ_ARGUMENTS_H
#define SCAP_DAQ_ARGUMENTS_H

#include <stdbool.h>

/* Calls visit with each value of an option such as -c or --daq-var, until it returns false. */
bool scap_daq_each_argument(const char *flag, bool (*visit)(const char *value, void *context),
			    void *context);

#endif
