/* SPDX-License-Identifier: GPL-2.0-only */
/* Suricata's IP reputation lists, and the addresses in them that an iprep option asks for. */
#ifndef SCAP_TRIAGE_REPUTATION_H
#define SCAP_TRIAGE_REPUTATION_H

#include "lib/triage/address_list.h"
#include "lib/triage/list_file.h"

#define SCAP_REPUTATION_CATEGORIES 60 /* as in Suricata */

/* The caller sets the first two members. The files are read when a rule first needs them. */
struct scap_reputation {
	const struct scap_paths *settings;
	const struct scap_listener *listener;
	bool is_read, is_too_long;
	size_t count;
	struct scap_reputation_category {
		char name[64];
		struct scap_reputation_row *rows;
		size_t count, capacity;
	} categories[SCAP_REPUTATION_CATEGORIES];
};

/*
 * Takes the option's value, such as "src,CnC,>,100", and changes it. The table gains a rule if the
 * result is SCAP_LISTED, and is unchanged otherwise.
 */
enum scap_listing scap_reputation_add(struct scap_reputation *reputation, char *option,
				      const struct scap_scope *scope,
				      struct scap_network_table *table);

void scap_reputation_free(struct scap_reputation *reputation);

#endif
