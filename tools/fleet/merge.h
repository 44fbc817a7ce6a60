/* SPDX-License-Identifier: GPL-2.0-only */
/* Merges the sensors' packets into one pcapng, in order of time. */
#ifndef SCAP_TOOLS_FLEET_MERGE_H
#define SCAP_TOOLS_FLEET_MERGE_H

#include "tools/fleet/anonymiser.h"
#include "tools/fleet/export_file.h"
#include "tools/fleet/packet_stream.h"
#include "tools/fleet/scope.h"

struct feeder {
	struct session *session;
	const struct target *target;
	struct packet_stream stream;
	uint32_t numbers[INTERFACES_MOST]; /* of its interfaces in the output, from 1; 0 for none
					      yet */
	uint8_t anonymised[ANONYMISER_MOST_PACKET];
	uint64_t packets; /* that have come */
};

/* Zero it, and set the first. */
struct merge {
	struct anonymiser *anonymiser;		    /* or NULL */
	struct feeder *feeders;			    /* one for each target */
	struct feeder *waiting[SCOPE_MOST_TARGETS]; /* those with a packet, from the latest */
	size_t count, waiting_count;
	uint32_t interface_count;
	uint64_t written, left_out;
};

/* Waits for each target's first packet, or its ending. Returns false without memory. */
bool merge_begin(struct merge *merge, const struct scope *scope, struct session *session);

/* Goes on until every answer has ended, or the output fails. A damaged answer fails its call. */
void merge_write(struct merge *merge, FILE *out);

/* For the file. Anonymising leaves out a capture's name, which can be a path or a MAC address. */
const char *merge_name_of(const struct merge *merge, const struct target *target);

void merge_free(struct merge *merge);

#endif
