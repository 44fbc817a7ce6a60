/* SPDX-License-Identifier: GPL-2.0-only */
/* What the DAQ 3 module learns about the Snort 3 whose process it runs in. */
#ifndef SCAP_SNORT3_ENGINE_H
#define SCAP_SNORT3_ENGINE_H

#include "lib/config/options.h"

/* http_inspect takes a body by 16 KiB, and up to a segment more. */
#define SCAP_SNORT3_SECTION_SIZE (16384 + 1460)

/* The default of the option head. It holds a header and its body's first section. */
#define SCAP_SNORT3_HEAD (20 * 1024ULL)

/*
 * If Snort runs with -T, adds its options to an empty list, in order and as in -i=eth0. What its
 * table "daq" sets is among them, as the options that stand for it.
 */
bool scap_snort3_tested_options(struct scap_paths *options, struct scap_error *error);

/*
 * Fills the host profile, and the options that follow the engine. Call it for each feed, after the
 * user's options and the interface are set. Only the first call evaluates the configuration.
 * It refuses an inline configuration on a live interface.
 */
bool scap_snort3_follow(struct scap_options *options, struct scap_error *error);

/*
 * Gives what scap_feed_reload_rules() takes, by the configuration as it is now. It blocks while
 * Snort evaluates that. The lists start empty, and are the caller's to free even on failure.
 * In a chroot it fails, and a reload without either list reads the same files again.
 */
bool scap_snort3_find_rules(struct scap_paths *found, struct scap_paths *settings,
			    struct scap_error *error);

#endif
