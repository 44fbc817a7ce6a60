/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/fleet/call.h"

#include <stdarg.h>
#include <string.h>

#include "lib/base/quantity.h"

void call_fail(struct call *call, const char *format, ...)
{
	struct scap_error raw;
	va_list args;

	va_start(args, format);
	vsnprintf(raw.text, sizeof(raw.text), format, args);
	va_end(args);
	if (!*call->why.text)
		scap_fail(&call->why, "%s", raw.text);
	call->is_over = true;
}

static void take_ending(struct call *call, const natsMsg *message)
{
	call->is_over = true;
	call->ending = json_loadb(natsMsg_GetData(message), (size_t)natsMsg_GetDataLength(message),
				  0, NULL);
	if (record_count(call->ending, "version") != FLEET_VERSION)
		call_fail(call, "its answer is not one of version %d", FLEET_VERSION);
	else if (!json_is_object(json_object_get(call->ending, "result")))
		call_fail(call, "%s",
			  *record_text(call->ending, "error") ? record_text(call->ending, "error") :
								"its agent has failed");
}

/* Returns true if the message has been kept as a part. */
static bool take_message(struct call *call, natsMsg *message)
{
	const char *number, *last;
	uint64_t parts;

	/* A call without a window is never asked again, so only its end may stop its timeout. */
	call->is_awaited &= !call->window;
	if (natsMsg_IsNoResponders(message)) {
		call_fail(call, call->window ? "its agent has gone" : "its agent is not connected");
		return false;
	}
	if (natsMsg_GetDataLength(message) &&
	    natsMsgHeader_Get(message, HEADER_LAST, &last) == NATS_OK)
		take_ending(call, message);
	if (natsMsgHeader_Get(message, HEADER_PARTS, &number) != NATS_OK ||
	    !scap_parse_count(number, &parts) || parts != call->received)
		call_fail(call, "a part of its answer was lost");
	if (call->is_over || !natsMsg_GetDataLength(message))
		return false;
	if (call->received >= call->wanted) {
		call_fail(call, "its agent sends more than it is asked for");
		return false;
	}
	call->parts[call->received++ % FLEET_MOST_WINDOW] = message;
	return true;
}

void call_receive(struct call *call, natsMsg *message)
{
	/* One agent answers such a request once. */
	if (call->ending && !call->window)
		call_fail(call, "two agents have its name; give each sensor its own credentials");
	if (call->is_over || !take_message(call, message))
		natsMsg_Destroy(message);
}

static void drop_part(struct call *call)
{
	natsMsg_Destroy(call->parts[call->read++ % FLEET_MOST_WINDOW]);
	call->part_at = 0;
}

void call_free(struct call *call)
{
	while (call->read < call->received)
		drop_part(call);
	json_decref(call->ending);
	free(call->line);
	free(call);
}

/* Copies from the oldest part, up to and including a newline if that is to end it. */
static size_t take_from_part(struct call *call, char *buffer, size_t most, bool ends_at_newline)
{
	const natsMsg *part = call->parts[call->read % FLEET_MOST_WINDOW];
	const char *data = natsMsg_GetData(part) + call->part_at;
	size_t left = (size_t)natsMsg_GetDataLength(part) - call->part_at;
	size_t len = left < most ? left : most;
	const char *newline = ends_at_newline ? memchr(data, '\n', len) : NULL;

	len = newline ? (size_t)(newline + 1 - data) : len;
	memcpy(buffer, data, len);
	call->part_at += len;
	if (len == left)
		drop_part(call);
	return len;
}

size_t call_take(struct call *call, void *buffer, size_t len)
{
	size_t taken = 0;

	while (taken < len && call->read < call->received)
		taken += take_from_part(call, (char *)buffer + taken, len - taken, false);
	return taken;
}

const char *call_take_line(struct call *call)
{
	call->line = call->line ?: malloc(CALL_MOST_LINE);
	while (call->line && call->read < call->received && call->line_len < CALL_MOST_LINE) {
		call->line_len += take_from_part(call, call->line + call->line_len,
						 CALL_MOST_LINE - call->line_len, true);
		if (call->line[call->line_len - 1] != '\n')
			continue;
		call->line[call->line_len - 1] = '\0';
		call->line_len = 0;
		return call->line;
	}
	if (!call->line || call->line_len == CALL_MOST_LINE || (call->is_over && call->line_len))
		call_fail(call, "its answer has a line that does not end");
	while (call->read < call->received)
		drop_part(call);
	return NULL;
}

const json_t *call_result(const struct call *call)
{
	return *call->why.text ? NULL : json_object_get(call->ending, "result");
}

void call_say_remarks(const struct call *call, const char *label)
{
	const json_t *remarks = json_object_get(call->ending, "remarks");

	for (size_t i = 0; i < json_array_size(remarks); i++)
		ctl_say("%s: %s", label, json_string_value(json_array_get(remarks, i)) ?: "");
}
