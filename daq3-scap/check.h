/* SPDX-License-Identifier: GPL-2.0-only */
/* Under -T Snort 3 loads the DAQ modules but makes no instance, so nothing would be checked. */
#ifndef SCAP_DAQ3_CHECK_H
#define SCAP_DAQ3_CHECK_H

#include "lib/base/message.h"

/* If Snort runs with -T and with this module, checks its interfaces and variables. */
bool scap_daq3_check_if_asked(struct scap_error *error);

#endif
