/* SPDX-License-Identifier: GPL-2.0-only */
/* scapctl doctor. It changes nothing, and captures nothing. */
#ifndef SCAP_TOOLS_DOCTOR_DOCTOR_H
#define SCAP_TOOLS_DOCTOR_DOCTOR_H

#include <limits.h>

#include "lib/config/options.h"
#include "tools/ctl/text.h"

/* A note may or may not matter on this link. The last two make the exit status 1. */
enum finding { FINDING_OK, FINDING_NOTE, FINDING_WARNING, FINDING_FAILURE };

struct doctor {
	struct scap_options options;
	uint64_t link_mbps;	/* of all its interfaces; 0 if unknown */
	bool disables_offloads; /* the options ask for that, and the rights allow it */
	enum finding worst;
};

void doctor_find(struct doctor *doctor, enum finding finding, const char *topic, const char *format,
		 ...) SCAP_PRINTF(4);

/* A command that ends the last finding, as it stands. Names in it come from doctor_quote(). */
void doctor_fix(const char *format, ...) SCAP_PRINTF(1);

/* In its place, where the remedy is a choice or no command. */
void doctor_hint(const char *format, ...) SCAP_PRINTF(1);

struct shell_word {
	char text[4 * PATH_MAX + 4];
};

struct shell_word doctor_quote(const char *name);

void doctor_check_host(struct doctor *doctor);
void doctor_check_card(struct doctor *doctor, const char *name);
void doctor_check_spool(struct doctor *doctor);
void doctor_check_archive(struct doctor *doctor);

#endif
