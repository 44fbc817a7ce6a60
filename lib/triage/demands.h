/* SPDX-License-Identifier: GPL-2.0-only */
/* Works out from a rule's keywords how much of a flow the engine must see for it to match. */
#ifndef SCAP_TRIAGE_DEMANDS_H
#define SCAP_TRIAGE_DEMANDS_H

#include "lib/triage/buffers.h"
#include "lib/triage/message.h"

#define SCAP_MESSAGE_BIT(kind) (1U << SCAP_MESSAGE_##kind)

/* All zeros is a rule that a flow's first packet can satisfy. */
struct scap_demands {
	uint8_t messages; /* a bit for each kind of first message whose fields it tests */
	bool payload;	  /* it tests bytes that may lie past these */
	bool later;	  /* it tests something else that a first packet does not have */
};

/* The kinds of message that hold what a keyword, a buffer or a protocol of this name tests. */
uint8_t scap_demands_messages(const char *name);

/* Notes that a content or the like is sought in the buffer. */
void scap_demands_note_buffer(struct scap_demands *demands, const struct scap_buffer *buffer);

/* Takes every option, with its keyword in lower case and the sticky buffer that is in force. */
void scap_demands_note_option(struct scap_demands *demands, const char *keyword, const char *value,
			      const struct scap_buffer *sticky);

/* Takes the protocol of the rule's header, after all options. */
void scap_demands_conclude(struct scap_demands *demands, const char *protocol);

#endif
