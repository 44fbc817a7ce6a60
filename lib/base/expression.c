/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/base/expression.h"

#include <pcap/pcap.h>
#include <stdlib.h>
#include <string.h>

#define MAX_SNAPLEN 262144

/* Enough for the headers of any frame that the decoder accepts in practice. */
#define MIRRORED_BYTES 512

struct scap_expression {
	struct bpf_program program;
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
	if (compiled)
		return expression;
	free(expression);
	return NULL;
}

void scap_expression_free(struct scap_expression *expression)
{
	if (expression)
		pcap_freecode(&expression->program);
	free(expression);
}

bool scap_expression_matches(const struct scap_expression *expression, const uint8_t *frame,
			     uint32_t captured_len, uint32_t wire_len)
{
	return bpf_filter(expression->program.bf_insns, frame, wire_len, captured_len) != 0;
}

static void exchange_halves(uint8_t *pair, size_t half_len)
{
	uint8_t first[16];

	memcpy(first, pair, half_len);
	memcpy(pair, pair + half_len, half_len);
	memcpy(pair + half_len, first, half_len);
}

bool scap_expression_matches_flow(const struct scap_expression *expression, const uint8_t *frame,
				  uint32_t captured_len, uint32_t wire_len,
				  const struct scap_packet *packet)
{
	uint32_t len = SCAP_MIN(captured_len, MIRRORED_BYTES);
	uint8_t mirror[MIRRORED_BYTES];

	if (scap_expression_matches(expression, frame, captured_len, wire_len))
		return true;
	if (!(packet->flags & SCAP_PACKET_FLOW) || packet->payload_at > len)
		return false;
	memcpy(mirror, frame, len);
	if (packet->key.ip_version == 4)
		exchange_halves(mirror + packet->ip_at + 12, 4);
	else
		exchange_halves(mirror + packet->ip_at + 8, 16);
	if (packet->payload_at > packet->transport_at)
		exchange_halves(mirror + packet->transport_at, 2);
	return scap_expression_matches(expression, mirror, len, wire_len);
}
