/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads from Snort's configuration what the feed needs to know. Snort itself reports mistakes. */
#ifndef SCAP_DAQ_SNORT_CONF_H
#define SCAP_DAQ_SNORT_CONF_H

#include <stdint.h>

struct scap_snort_conf {
	uint64_t
		tcp_timeout_ms; /* the shortest; 0 if TCP is not tracked or nothing could be read */
};

void scap_snort_conf_read(const char *path, struct scap_snort_conf *conf);

#endif
