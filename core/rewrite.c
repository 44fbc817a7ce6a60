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

static void set_ip_len(uint8_t *ip, uint32_t len)
{
	if (ip[0] >> 4 == 6) {
		scap_put16(ip + 4, (uint16_t)(len - 40));
		return;
	}
	scap_checksum_replace(ip + 10, scap_get16(ip + 2), (uint16_t)len);
	scap_put16(ip + 2, (uint16_t)len);
}

static void resize_ip(uint8_t *frame, const struct scap_packet *packet, uint32_t payload_len)
{
	set_ip_len(frame + packet->ip_at, packet->payload_at - packet->ip_at + payload_len);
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

/* Suricata knows Teredo only by a datagram that ends with its packet, so padding would hide it. */
static bool needs_exact_carrier(const uint8_t *frame, uint32_t captured_len,
				const struct scap_packet *packet)
{
	uint32_t udp_at = packet->teredo_udp_at;

	return udp_at && packet->end_at <= captured_len &&
	       !(packet->flags & SCAP_PACKET_FRAGMENT) &&
	       udp_at + scap_get16(frame + udp_at + 4) == packet->end_at;
}

/* The sum of the datagram up to end, and of the length in its pseudo-header. */
static uint16_t carrier_share(const uint8_t *frame, const struct scap_packet *packet, uint32_t end)
{
	return payload_share(frame + packet->teredo_udp_at, end - packet->teredo_udp_at);
}

static void shorten_carrier(uint8_t *frame, const struct scap_packet *packet, uint32_t end,
			    uint16_t share_before)
{
	uint8_t *udp = frame + packet->teredo_udp_at, *checksum = udp + SCAP_UDP_CHECKSUM_AT;

	set_ip_len(frame + packet->teredo_ip_at, end - packet->teredo_ip_at);
	scap_put16(udp + 4, (uint16_t)(end - packet->teredo_udp_at));
	/* Zero means that there is no checksum. */
	if (!scap_get16(checksum))
		return;
	scap_checksum_replace(checksum, share_before, carrier_share(frame, packet, end));
	if (!scap_get16(checksum))
		scap_put16(checksum, 0xffff);
}

/* Turns what follows pad_at into padding that gives the bytes from start to end this sum. */
static void pad(uint8_t *frame, uint32_t start, uint32_t pad_at, uint32_t end, uint16_t sum)
{
	uint32_t word_at = pad_at + (pad_at - start) % 2;
	uint16_t headers = scap_sum(frame + start, pad_at - start);

	__builtin_memset(frame + pad_at, 0, end - pad_at);
	if (word_at + 2 <= end)
		scap_put16(frame + word_at, scap_sum_fold((uint32_t)sum + (uint16_t)~headers));
}

/* What the headers around a packet rely on, as it was before the packet was shortened. */
struct enclosure {
	uint32_t start, end;
	uint16_t sum, carrier_share;
	bool exact;
};

static struct enclosure enclosure_of(const uint8_t *frame, uint32_t captured_len,
				     const struct scap_packet *packet)
{
	bool exact = needs_exact_carrier(frame, captured_len, packet);
	uint32_t start = exact ? packet->teredo_ip_at : packet->ip_at;
	uint32_t end = SCAP_MIN(packet->end_at, captured_len);

	return (struct enclosure){ start, end, scap_sum(frame + start, end - start),
				   exact ? carrier_share(frame, packet, end) : 0, exact };
}

/* Outer headers keep their lengths and checksums if padding with the same sum remains. */
static void refit(uint8_t *frame, const struct scap_packet *packet,
		  const struct enclosure *enclosure, uint32_t new_end)
{
	if (enclosure->exact)
		shorten_carrier(frame, packet, new_end, enclosure->carrier_share);
	pad(frame, enclosure->start, new_end, enclosure->end, enclosure->sum);
}

uint32_t scap_rewrite_strip(uint8_t *frame, uint32_t captured_len, const struct scap_packet *packet)
{
	struct enclosure enclosure = enclosure_of(frame, captured_len, packet);
	uint32_t removed = scap_sum(frame + packet->payload_at, enclosure.end - packet->payload_at);

	/* The pseudo-header counts the payload's length too. */
	removed += scap_sum_fold(scap_packet_payload_len(packet));
	scap_checksum_replace(frame + packet->transport_at + SCAP_TCP_CHECKSUM_AT,
			      scap_sum_fold(removed), 0);
	resize_ip(frame, packet, 0);
	if (!(packet->flags & SCAP_PACKET_ENCLOSED))
		return packet->payload_at;
	refit(frame, packet, &enclosure, packet->payload_at);
	return captured_len;
}

void scap_rewrite_enclosed(uint8_t *frame, uint32_t captured_len, const struct scap_packet *packet,
			   const uint8_t *ip, uint32_t len)
{
	struct enclosure enclosure = enclosure_of(frame, captured_len, packet);

	__builtin_memcpy(frame + packet->ip_at, ip, len);
	refit(frame, packet, &enclosure, packet->ip_at + len);
}
