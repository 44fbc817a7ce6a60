/* SPDX-License-Identifier: GPL-2.0-only */
/* Snort's interface for dynamic preprocessors. Its headers need this order. */
#ifndef SCAP_SPD_SNORT_H
#define SCAP_SPD_SNORT_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include <sf_snort_packet.h>

#include <sf_dynamic_preprocessor.h>

#define SPD_EXPORT __attribute__((visibility("default")))

/*
 * Snort stops calling a preprocessor with an id of its own once it knows a session's service.
 * This id is exempt, and Snort 2.9 itself does not use it.
 */
#define SPD_ID PP_PREFILTER_RULE_ENGINE

/* After Session, and before frag3 and Stream. At Session's own priority, 0, it would never run. */
#define SPD_PRIORITY 1

#endif
