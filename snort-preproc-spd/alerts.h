/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Snort tells a preprocessor nothing of alerts, so this library is an output module too. It thus
 * hears of exactly those that are raised, and not of matches that a threshold holds back.
 */
#ifndef SCAP_SPD_ALERTS_H
#define SCAP_SPD_ALERTS_H

#include "snort-preproc-spd/snort.h"

typedef void spd_alert_fn(SFSnortPacket *packet);

/* While Snort loads its plugins, because after a chroot this library's file is out of reach. */
void spd_alerts_load(void);

/* Once, in the packet thread. It lasts through reloads. False if Snort refused the module. */
bool spd_alerts_listen(spd_alert_fn *listener);

#endif
