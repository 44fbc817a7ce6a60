/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells systemd that the capture runs, which Snort does not do by itself. */
#ifndef SCAP_DAQ_READINESS_H
#define SCAP_DAQ_READINESS_H

#include "lib/base/message.h"

/* Does nothing outside a service of Type=notify. */
bool scap_readiness_announce(struct scap_error *error);

#endif
