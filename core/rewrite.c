/* SPDX-License-Identifier: GPL-2.0-only */
#include "core/rewrite.h"

#include "core/checksum.h"

void scap_rewrite_numbers(uint8_t *frame, const struct scap_packet *packet, uint32_t seq,
			  uint32_t ack)
{
	uint8_t *tcp = frame + packet->transport_at;
	uint16_t before = scap_sum(tcp + 4, 8);

	scap_put32(tcp + 4, seq);
	scap_put32(tcp + 8, ack);
	scap_checksum_replace(tcp + SCAP_TCP_CHECKSUM_AT, before, scap_sum(tcp + 4, 8));
}

static void resize_ip(uint8_t *frame, const struct scap_packet *packet, uint32_t payload_len)
{
	uint8_t *ip = frame + packet->ip_at;
	uint16_t len = (uint16_t)(packet->payload_at - packet->ip_at + payload_len);

	if (packet->key.ip_version == 6) {
		scap_put16(ip + 4, (uint16_t)(len - 40));
		return;
	}
	scap_checksum_replace(ip + 10, scap_get16(ip + 2), len);
	scap_put16(ip + 2, len);
}

/* The pseudo-header counts the payload's length too. */
static uint16_t payload_share(const uint8_t *payload, uint32_t len)
{
	return scap_sum_fold(scap_sum(payload, len) + len);
}

void scap_rewrite_prepend(uint8_t *to, const uint8_t *frame, const struct scap_packet *packet,
			  const uint8_t *more, uint32_t more_len)
{
	uint32_t len = scap_packet_payload_len(packet);
	uint8_t *payload = to + packet->payload_at;

	__builtin_memcpy(to, frame, packet->payload_at);
	__builtin_memcpy(payload, more, more_len);
	__builtin_memcpy(payload + more_len, frame + packet->payload_at, len);
	scap_checksum_replace(to + packet->transport_at + SCAP_TCP_CHECKSUM_AT,
			      payload_share(payload + more_len, len),
			      payload_share(payload, more_len + len));
	resize_ip(to, packet, more_len + len);
	scap_rewrite_numbers(to, packet, packet->seq - more_len, packet->ack);
}

uint32_t scap_rewrite_strip(uint8_t *frame, uint32_t captured_len, const struct scap_packet *packet)
{
	uint32_t end = SCAP_MIN(packet->end_at, captured_len);
	uint32_t present = end - packet->payload_at;
	uint8_t *ip = frame + packet->ip_at, *payload = frame + packet->payload_at;
	uint32_t removed = scap_sum(payload, present);
	uint16_t enclosed = scap_sum(ip, end - packet->ip_at);

	/* The pseudo-header counts the payload's length too. */
	removed += scap_sum_fold(scap_packet_payload_len(packet));
	scap_checksum_replace(frame + packet->transport_at + SCAP_TCP_CHECKSUM_AT,
			      scap_sum_fold(removed), 0);
	resize_ip(frame, packet, 0);
	if (!packet->key.tunnel_depth)
		return packet->payload_at;

	/* Outer headers keep their lengths and checksums if padding with the same sum remains. */
	__builtin_memset(payload, 0, present);
	if (present >= 2) {
		uint16_t headers = scap_sum(ip, packet->payload_at - packet->ip_at);

		scap_put16(payload, scap_sum_fold((uint32_t)enclosed + (uint16_t)~headers));
	}
	return captured_len;
}
