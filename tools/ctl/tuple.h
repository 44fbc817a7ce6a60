/* SPDX-License-Identifier: GPL-2.0-only */
/* A flow as a log names it. */
#ifndef SCAP_TOOLS_CTL_TUPLE_H
#define SCAP_TOOLS_CTL_TUPLE_H

#include "core/packet.h"
#include "tools/ctl/record.h"

/* In the key of a tuple, side 0 is the source. */

/* Sets one side's address, and the IP version. Returns false if the text is none. */
bool tuple_set_address(union scap_flow_key *key, int side, const char *text);

/* Takes a number, or a name as either engine writes it. Returns 0 for any other text. */
uint8_t tuple_protocol(const char *text);

/* Is for a ledger's flow record. Returns false if it has no addresses. */
bool tuple_of_record(const json_t *record, union scap_flow_key *key);

json_t *tuple_to_record(const union scap_flow_key *key);

/* Returns the key of one side's address alone. */
union scap_flow_key tuple_host(const union scap_flow_key *key, int side);

#endif
