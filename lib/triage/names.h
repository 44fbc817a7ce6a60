/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns the strings of a dataset into literals. */
#ifndef SCAP_TRIAGE_NAMES_H
#define SCAP_TRIAGE_NAMES_H

#include "lib/triage/list_file.h"
#include "lib/triage/literal_set.h"

/* For all rules together. Each adds to the time of loading, and slows the scan of requests. */
#define SCAP_MAX_NAMES 65536

#define SCAP_ENDINGS_LOG 17

/* How many names' literals end alike, by a hash of the ending. All zeros is none. */
struct scap_endings {
	uint8_t counts[1 << SCAP_ENDINGS_LOG];
};

struct scap_names {
	const struct scap_rule *rule;
	struct scap_buffer buffer; /* in which the rule seeks them */
	struct scap_literal_uses *uses;
	struct scap_endings *endings;
	size_t room;
	bool has_gaps; /* some name has no literal that a scan is sure to find */
};

/* Takes a struct scap_names. */
enum scap_row scap_names_take(const uint8_t *name, size_t len, void *context);

#endif
