/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads the fields of the statistics file and the ledger. A missing one is 0, false or empty. */
#ifndef SCAP_TOOLS_CTL_RECORD_H
#define SCAP_TOOLS_CTL_RECORD_H

#include <jansson.h>

#include "tools/ctl/text.h"

#define CTL_FORMAT_VERSION 1

const char *record_text(const json_t *record, const char *key);
unsigned long long record_count(const json_t *record, const char *key);
double record_seconds(const json_t *record, const char *key);
bool record_flag(const json_t *record, const char *key);

/* Returns a new string for a message. A path in it need not be UTF-8, and then only ASCII is kept.
 */
json_t *record_string(const char *text);

/* Whether it is an object of a version that this release reads. */
bool record_check_version(const json_t *record, struct scap_error *error);

/* As "tcp 198.18.0.7:40312 > 198.19.0.9:80 vlan 5", or only a client's address. */
struct scap_error record_name_flow(const json_t *record);

/* As "tcp/80", or only the protocol. */
struct scap_error record_name_service(const json_t *record);

/* Each prints a line of JSON. The second takes the record over. */
void record_put(const json_t *record);
void record_put_new(json_t *record);

#endif
