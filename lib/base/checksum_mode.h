/* SPDX-License-Identifier: GPL-2.0-only */
/* Snort's -k and "config checksum_mode", and Snort 3's network.checksum_eval. */
#ifndef SCAP_BASE_CHECKSUM_MODE_H
#define SCAP_BASE_CHECKSUM_MODE_H

#include <stdint.h>

/* Returns the SCAP_FRAME_ANY_ flags for what Snort does not test. */
uint32_t scap_checksum_mode_ignores(const char *words);

#endif
