/* SPDX-License-Identifier: GPL-2.0-only */
/* Applies the limit to Snort's packets, for any DAQ but scap. All of it runs in the packet thread.
 */
#ifndef SCAP_SPD_LIMITER_H
#define SCAP_SPD_LIMITER_H

#include "snort-preproc-spd/config.h"
#include "snort-preproc-spd/sieve.h"
#include "snort-preproc-spd/snort.h"
#include "snort-preproc-spd/stats.h"

/* All stay the caller's. config is NULL once a reload has removed the preprocessor. */
void spd_limiter_configure(const struct spd_config *config, struct spd_sieve *sieve, int stats_fd);

/* Around Snort's work on a packet. Stream's rebuilt packets must not come here. */
void spd_limiter_before(SFSnortPacket *packet);
void spd_limiter_after(SFSnortPacket *packet);

void spd_limiter_promote(void *session);
void spd_limiter_idle(void);
const struct spd_stats *spd_limiter_stats(void);

#endif
