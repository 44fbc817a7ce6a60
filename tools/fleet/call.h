/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * One request to one agent, and its answer as it comes in. An answer is whole only if its ending
 * has a result and has followed all of its parts.
 */
#ifndef SCAP_TOOLS_FLEET_CALL_H
#define SCAP_TOOLS_FLEET_CALL_H

#include <nats/nats.h>

#include "tools/broker/subjects.h"
#include "tools/ctl/record.h"

#define CALL_MOST_LINE (64 << 10)

struct call {
	char sensor[FLEET_NAME_SIZE];
	size_t number;
	bool is_over;	       /* no more will come, though parts may still wait */
	json_t *ending;	       /* NULL unless the agent has sent one */
	struct scap_error why; /* empty unless it has failed */

	/* These count parts. Those from read to received wait in the ring. */
	uint64_t read, received, wanted;
	unsigned int window; /* 0 if the ending is all that is to come */
	natsMsg *parts[FLEET_MOST_WINDOW];
	size_t part_at;
	char *line;
	size_t line_len;

	uint32_t renewed_ms, asked_ms;
	bool is_awaited; /* the agent has been silent since asked_ms */
};

/* Only the first reason is kept. */
void call_fail(struct call *call, const char *format, ...) SCAP_PRINTF(2);

/* Takes the message over. */
void call_receive(struct call *call, natsMsg *message);
void call_free(struct call *call);

/* Each takes only what has come in. A line lasts until the next, and has no newline. */
size_t call_take(struct call *call, void *buffer, size_t len);
const char *call_take_line(struct call *call);

static inline bool call_is_drained(const struct call *call)
{
	return call->is_over && call->read == call->received;
}

/* Returns NULL unless the answer is whole. */
const json_t *call_result(const struct call *call);

/* Says what the agent has remarked, after this label. */
void call_say_remarks(const struct call *call, const char *label);

#endif
