/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads from Snort's configuration what the feed needs to know. Snort itself reports mistakes. */
#ifndef SCAP_DAQ_SNORT_CONF_H
#define SCAP_DAQ_SNORT_CONF_H

#include <limits.h>

#include "lib/config/options.h"
#include "lib/triage/scope.h"

struct scap_snort_conf {
	const struct scap_paths *definitions; /* each NAME=VALUE of -S */
	struct scap_paths *rules; /* to which the files are added that triage must read */
	struct scap_error *error;
	/* The shortest; 0 if TCP is not tracked or nothing could be read. */
	uint64_t tcp_timeout_ms;
	char log_dir[PATH_MAX];	    /* empty if it names none */
	uint32_t ignored_checksums; /* SCAP_FRAME_ANY_ flags */
	/* Where it has a setting that only an inline sensor needs; empty if nowhere. */
	struct scap_error inline_policy, inline_daq;
	struct scap_ports gtp_ports;
	bool opens_gtp, opens_esp, opens_teredo_anywhere;
	bool vlan_agnostic;
	bool failed;
};

/* False if memory has run out. */
bool scap_snort_conf_read(const char *path, struct scap_snort_conf *conf);

/* How Snort opens tunnels and tells flows apart under what has been read. */
struct scap_dialect scap_snort_conf_dialect(const struct scap_snort_conf *conf);

#endif
