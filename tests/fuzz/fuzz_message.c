/* SPDX-License-Identifier: GPL-2.0-only */
/* The first bytes of a direction, also as a hello. Segments must not move their message's end. */
#include <netinet/in.h>
#include <string.h>

#include "lib/triage/fingerprint.h"
#include "lib/triage/message.h"
#include "tests/fuzz/fuzz.h"

/* Returns how many bytes there are in the payloads that belong to the message. */
static size_t follow(const struct scap_subject *subject, const uint8_t *data, size_t size,
		     size_t segment, uint8_t *kind)
{
	struct scap_message message = { 0 };
	size_t taken = 0;

	for (size_t at = 0; at < size; at += segment) {
		size_t len = 1 + SCAP_MIN(segment - 1, size - at - 1);
		uint8_t *copy = memcpy(malloc(len), data + at, len);

		if (scap_message_continues(&message, subject, copy, len)) {
			REQUIRE(taken == at);
			taken += len;
		}
		free(copy);
	}
	REQUIRE(message.kind < SCAP_MESSAGE_KINDS && taken <= SCAP_MAX_MESSAGE && taken);
	*kind = message.kind;
	return taken;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct scap_subject subject = { .source_port = 40000 };
	char text[SCAP_FINGERPRINTS_SIZE];
	size_t segment, end, taken;
	uint8_t kind, kind_bytewise;

	if (size <= 2 || size > SCAP_MAX_MESSAGE)
		return 0;
	subject.protocol = data[0] & 1 ? IPPROTO_UDP : IPPROTO_TCP;
	subject.destination_port = data[0] & 2 ? 53 : 443;
	segment = data[1] + 1U;
	data += 2;
	size -= 2;
	REQUIRE(scap_fingerprints(data, size, SCAP_JA3 | SCAP_JA4, text) < sizeof(text));
	taken = follow(&subject, data, size, segment, &kind);
	if (subject.protocol == IPPROTO_UDP)
		return 0;
	end = follow(&subject, data, size, 1, &kind_bytewise);
	REQUIRE(kind == kind_bytewise);
	REQUIRE(kind == SCAP_MESSAGE_OTHER || (end <= taken && taken < end + segment));
	return 0;
}
