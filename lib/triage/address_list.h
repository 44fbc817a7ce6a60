/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads the addresses on one side of a rule's header. */
#ifndef SCAP_TRIAGE_ADDRESS_LIST_H
#define SCAP_TRIAGE_ADDRESS_LIST_H

#include "lib/triage/network_table.h"
#include "lib/triage/settings.h"
#include "lib/triage/variables.h"

enum scap_listing {
	SCAP_LISTED,
	SCAP_NOT_LISTED, /* it takes in more than it names, or is not understood */
	SCAP_LIST_TOO_LONG,
};

/* Where the values of variables are found: in Snort's var and -S first, which may be NULL. */
struct scap_address_variables {
	const struct scap_variables *of_snort;
	const struct scap_paths *settings;
};

/*
 * Takes any, an address, a network, a range, !ITEM, $NAME and lists of these in brackets.
 * The table is unchanged unless the result is SCAP_LISTED.
 */
enum scap_listing scap_address_list_add(struct scap_network_table *table, const char *text,
					uint8_t side,
					const struct scap_address_variables *variables);

#endif
