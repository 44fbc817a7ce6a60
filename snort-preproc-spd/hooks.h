/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Two things that Snort does not tell a preprocessor: that it has finished a packet, and whether
 * a rule matched. It does both through tables of functions that it shares with preprocessors, so
 * two entries of those are wrapped.
 */
#ifndef SCAP_SPD_HOOKS_H
#define SCAP_SPD_HOOKS_H

#include "snort-preproc-spd/snort.h"

/* Also for rebuilt packets, which nest inside others. The packet's session is still there. */
typedef void spd_finished_fn(SFSnortPacket *packet, bool alerted);

/* Once. They stay for good, so the library is linked to stay loaded. */
void spd_hooks_install(spd_finished_fn *finished);

#endif
