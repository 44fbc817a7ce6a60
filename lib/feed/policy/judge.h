/* SPDX-License-Identifier: GPL-2.0-only */
/* Decides for screening whether a head stays. Each flow's packets must be judged in their order. */
#ifndef SCAP_FEED_POLICY_JUDGE_H
#define SCAP_FEED_POLICY_JUDGE_H

#include "lib/feed/policy/screen.h"

/* Returns why the packet is to be left out, or 0 if it stays. */
enum scap_reason scap_judge(struct scap_screen *screen, struct scap_held_packet *packet);

/* Returns the least that a flow without a hit would get at present. */
enum scap_depth scap_judge_least_depth(const struct scap_screen *screen);

#endif
