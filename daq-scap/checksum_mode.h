/* SPDX-License-Identifier: GPL-2.0-only */
/* Snort's -k and "config checksum_mode". */
#ifndef SCAP_DAQ_CHECKSUM_MODE_H
#define SCAP_DAQ_CHECKSUM_MODE_H

#include <stdint.h>

/* Returns the SCAP_FRAME_ANY_ flags for what Snort does not test. It takes the text apart. */
uint32_t scap_checksum_mode_ignores(char *words);

#endif
