/* SPDX-License-Identifier: GPL-2.0-only */
#include "core/checksum.h"

uint16_t scap_sum(const uint8_t *data, uint32_t len)
{
	/* The sum does not depend on byte order, so it is taken natively and turned once. */
	uint64_t low = 0, high = 0, word;
	uint8_t bytes[8] = { 0 };
	uint16_t folded;

	for (; len >= 8; data += 8, len -= 8) {
		__builtin_memcpy(&word, data, 8);
		low += (uint32_t)word;
		high += word >> 32;
	}
	for (uint32_t i = 0; i < len; i++)
		bytes[i] = data[i];
	__builtin_memcpy(&word, bytes, 8);
	word = low + high + (uint32_t)word + (word >> 32);
	folded = scap_sum_fold((uint32_t)scap_sum_fold((uint32_t)word) +
			       scap_sum_fold((uint32_t)(word >> 32)));
	__builtin_memcpy(bytes, &folded, 2);
	return scap_get16(bytes);
}

void scap_checksum_replace(uint8_t *field, uint16_t before, uint16_t after)
{
	uint32_t sum = (uint32_t)(uint16_t)~scap_get16(field) + (uint16_t)~before + after;

	scap_put16(field, (uint16_t)~scap_sum_fold(sum));
}

/* Where the checksum is, or 0 if there is none or the bytes that it covers are not all here. */
static uint32_t checksum_at(uint32_t captured_len, const struct scap_packet *packet)
{
	if ((packet->flags & (SCAP_PACKET_FLOW | SCAP_PACKET_FRAGMENT)) != SCAP_PACKET_FLOW ||
	    packet->end_at > captured_len)
		return 0;
	if (packet->key.protocol == SCAP_PROTO_TCP)
		return packet->transport_at + SCAP_TCP_CHECKSUM_AT;
	if (packet->key.protocol == SCAP_PROTO_UDP)
		return packet->transport_at + SCAP_UDP_CHECKSUM_AT;
	return 0;
}

bool scap_checksum_plausible(const uint8_t *frame, uint32_t captured_len,
			     const struct scap_packet *packet)
{
	uint32_t at = checksum_at(captured_len, packet);
	uint32_t len = packet->end_at - packet->transport_at;
	uint32_t sum;

	/* A source route moves the pseudo-header's destination into the options. */
	if (!at || packet->flags & SCAP_PACKET_IP_OPTIONS)
		return true;
	if (packet->key.protocol == SCAP_PROTO_UDP && scap_get16(frame + at) == 0)
		return true;
	sum = scap_sum((const uint8_t *)packet->key.address, sizeof(packet->key.address));
	sum += packet->key.protocol + (uint32_t)scap_sum_fold(len);
	return scap_sum_fold(sum + scap_sum(frame + packet->transport_at, len)) == 0xffff;
}

void scap_checksum_finish(uint8_t *frame, uint32_t captured_len, const struct scap_packet *packet)
{
	uint32_t at = checksum_at(captured_len, packet);
	uint16_t checksum;

	if (!at || (!(packet->flags & SCAP_PACKET_IP_OPTIONS) &&
		    scap_checksum_plausible(frame, captured_len, packet)))
		return;
	/* The field holds the pseudo-header's sum. */
	checksum = (uint16_t)~scap_sum(frame + packet->transport_at,
				       packet->end_at - packet->transport_at);
	scap_put16(frame + at, checksum ? checksum : 0xffff);
}
