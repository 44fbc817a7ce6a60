/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/base/expression.h"

#include <pcap/pcap.h>
#include <stdlib.h>
#include <string.h>

#define MAX_SNAPLEN 262144

/* An expression sees only this much of a frame that had to be edited for it. */
#define EDITED_BYTES 1536

struct scap_expression {
	struct bpf_program program;
	bool mentions_vlan;
};

struct scap_expression *scap_expression_compile(const char *what, const char *text, int datalink,
						struct scap_error *error)
{
	struct scap_expression *expression = malloc(sizeof(*expression));
	pcap_t *pcap = pcap_open_dead(datalink, MAX_SNAPLEN);
	bool compiled = false;

	if (!expression || !pcap)
		scap_fail(error, "out of memory");
	else if (pcap_compile(pcap, &expression->program, text, 1, PCAP_NETMASK_UNKNOWN) != 0)
		scap_fail(error, "bad %s \"%.120s\": %s", what, text, pcap_geterr(pcap));
	else
		compiled = true;
	if (pcap)
		pcap_close(pcap);
	if (compiled) {
		expression->mentions_vlan = strstr(text, "vlan");
		return expression;
	}
	free(expression);
	return NULL;
}

void scap_expression_free(struct scap_expression *expression)
{
	if (expression)
		pcap_freecode(&expression->program);
	free(expression);
}

static bool run(const struct scap_expression *expression, const uint8_t *data,
		uint32_t captured_len, uint32_t wire_len)
{
	return bpf_filter(expression->program.bf_insns, data, wire_len, captured_len) != 0;
}

bool scap_expression_matches(const struct scap_expression *expression,
			     const struct scap_frame *frame)
{
	const uint32_t addresses = 12;
	uint8_t untagged[EDITED_BYTES];
	uint32_t len;

	if (!(frame->flags & SCAP_FRAME_TAG_RESTORED) || expression->mentions_vlan)
		return run(expression, frame->data, frame->captured_len, frame->wire_len);
	len = SCAP_MIN(frame->captured_len - SCAP_VLAN_TAG_LEN, EDITED_BYTES);
	memcpy(untagged, frame->data + SCAP_VLAN_TAG_LEN, len);
	memcpy(untagged, frame->data, addresses);
	return run(expression, untagged, len, frame->wire_len - SCAP_VLAN_TAG_LEN);
}

static void exchange_halves(uint8_t *pair, size_t half_len)
{
	uint8_t first[16];

	memcpy(first, pair, half_len);
	memcpy(pair, pair + half_len, half_len);
	memcpy(pair + half_len, first, half_len);
}

bool scap_expression_matches_flow(const struct scap_expression *expression,
				  const struct scap_frame *frame, const struct scap_packet *packet)
{
	struct scap_frame mirrored = *frame;
	uint8_t mirror[EDITED_BYTES];

	if (scap_expression_matches(expression, frame))
		return true;
	mirrored.captured_len = SCAP_MIN(frame->captured_len, EDITED_BYTES);
	if (!(packet->flags & SCAP_PACKET_FLOW) || packet->payload_at > mirrored.captured_len)
		return false;
	mirrored.data = memcpy(mirror, frame->data, mirrored.captured_len);
	if (packet->key.ip_version == 4)
		exchange_halves(mirror + packet->ip_at + 12, 4);
	else
		exchange_halves(mirror + packet->ip_at + 8, 16);
	if (packet->payload_at > packet->transport_at)
		exchange_halves(mirror + packet->transport_at, 2);
	return scap_expression_matches(expression, &mirrored);
}
