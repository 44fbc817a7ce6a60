/* SPDX-License-Identifier: GPL-2.0-only */
/* Where a DAQ module's messages go, since libdaq gives it no log. */
#ifndef SCAP_DAQ_LOG_H
#define SCAP_DAQ_LOG_H

#include "lib/base/message.h"

/* Writes to the standard error, or to syslog if Snort is a daemon. */
void scap_daq_log(enum scap_log_level level, const char *text);

#endif
