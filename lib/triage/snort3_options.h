/* SPDX-License-Identifier: GPL-2.0-only */
/* The options of a rule that only Snort 3 has, or that mean something else to it. */
#ifndef SCAP_TRIAGE_SNORT3_OPTIONS_H
#define SCAP_TRIAGE_SNORT3_OPTIONS_H

#include "lib/triage/content.h"
#include "lib/triage/rule_header.h"

struct scap_snort3_options {
	size_t width; /* in bytes, of each character of the latest content; 0 is as 1 */
	bool is_little_endian;
	bool has_service; /* named, or implied by an option */
	bool is_http;	  /* that is one of its services */
	bool is_state;	  /* it only turns another rule on or off */
	bool is_stub;	  /* the options that count are in a shared object */
};

/* Goes through the options for those that bear on earlier ones. Returns the default buffer. */
struct scap_buffer scap_snort3_options_begin(struct scap_snort3_options *options,
					     struct scap_rule_header *header);

/* Takes an option that means nothing to the shared parser. Returns what is wrong, or NULL. */
const char *scap_snort3_options_read(struct scap_snort3_options *options, const char *keyword,
				     char *value, struct scap_content *content,
				     struct scap_buffer *sticky);

void scap_snort3_options_finish_content(struct scap_snort3_options *options,
					struct scap_content *content);

/* Snort tests no port on a flow of the rule's service, so the ports become merely the usual ones.
 */
void scap_snort3_options_free_ports(const struct scap_snort3_options *options,
				    struct scap_rule_header *header);

#endif
