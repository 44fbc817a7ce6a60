/* SPDX-License-Identifier: GPL-2.0-only */
/* Decides how each rule is protected under load, and gathers what a scanner needs for that. */
#ifndef SCAP_TRIAGE_PROTECTION_H
#define SCAP_TRIAGE_PROTECTION_H

#include "lib/triage/list_file.h"
#include "lib/triage/literal_set.h"

enum scap_protection_kind {
	SCAP_BY_LITERAL,
	SCAP_BY_ADDRESSES,
	SCAP_BY_NAMES,
	SCAP_BY_FINGERPRINT,
	SCAP_BY_FIRST_PACKET,
	SCAP_BY_FIRST_MESSAGE,
	SCAP_BY_PORTS,
	SCAP_BY_HEADS,
	SCAP_BY_NOTHING, /* the rule has no effect, or cannot be parsed */
	SCAP_PROTECTIONS
};

struct scap_protection {
	enum scap_protection_kind kind;
	uint8_t messages; /* a bit for each kind of first message that the rule needs */
};

struct scap_protector;

/* The settings, which may be NULL, are copied. Returns NULL without memory. */
struct scap_protector *scap_protector_create(const struct scap_paths *settings,
					     struct scap_listener listener);

/* Takes a statement that is no rule, since Snort's ipvar gives a name to addresses. */
void scap_protector_note_directive(struct scap_protector *protector, char *text);

/* Reads the lists that the rule refers to. Changes the texts of its options. */
struct scap_protection scap_protector_add(struct scap_protector *protector,
					  const struct scap_statement *statement,
					  const struct scap_rule *rule);

/* Once, after the last rule. Returns NULL on failure. */
struct scap_literal_set *scap_protector_compile(struct scap_protector *protector,
						struct scap_error *error);

/* Takes NULL. */
void scap_protector_destroy(struct scap_protector *protector);

#endif
