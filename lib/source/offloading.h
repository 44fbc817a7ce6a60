/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps cards from merging segments while they are captured, as Suricata's af-packet does. */
#ifndef SCAP_SOURCE_OFFLOADING_H
#define SCAP_SOURCE_OFFLOADING_H

#include "lib/source/members.h"
#include "lib/source/source.h"

/* All zeros at first. It belongs to one thread at a time. */
struct scap_offloading {
	struct scap_card_offloads {
		uint8_t turned_off; /* a bit for each offload */
		bool stuck;	    /* one could not be turned off, and the log has said so */
	} cards[SCAP_MAX_MEMBERS];
};

/* Call it again from time to time: a stock Suricata that exits turns them back on. */
void scap_offloading_disable(struct scap_offloading *offloading, const struct scap_source *source,
			     scap_log_fn *log);

/* Turns on again what was turned off, if the process still has the right. */
void scap_offloading_restore(struct scap_offloading *offloading, const struct scap_source *source);

#endif
