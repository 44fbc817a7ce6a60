/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns Snort's DAQ configuration into the feed's options. */
#ifndef SCAP_DAQ_VARIABLES_H
#define SCAP_DAQ_VARIABLES_H

#include <daq_api.h>

#include "lib/config/options.h"

bool scap_daq_read_config(const DAQ_Config_t *config, struct scap_options *options,
			  struct scap_error *error);

#endif
