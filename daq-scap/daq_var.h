/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns what either libdaq passes to a module into the feed's options. */
#ifndef SCAP_DAQ_DAQ_VAR_H
#define SCAP_DAQ_DAQ_VAR_H

#include "lib/config/options.h"

/* One --daq-var, which may set several options. value is NULL if it has no equals sign. */
bool scap_daq_set_variable(struct scap_options *options, const char *name, const char *value,
			   struct scap_error *error);

/* That of -i or -r. Without one, the option "interface" must have been set. */
bool scap_daq_set_input(struct scap_options *options, const char *input, bool is_file,
			struct scap_error *error);

#endif
