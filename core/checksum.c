/* SPDX-License-Identifier: GPL-2.0-only */
#include "core/checksum.h"

#ifdef __KERNEL__
#include <linux/kernel.h>
#include <net/checksum.h>
#endif

/* The sum does not depend on byte order, so it is taken natively and turned once. */
SCAP_INLINE uint16_t turn(uint64_t sum)
{
	/* Adding a number to itself turned by half leaves its halves' sum, with carry, on top. */
	uint32_t half = (uint32_t)((sum + (sum << 32 | sum >> 32)) >> 32);
	uint16_t folded = (uint16_t)((half + (half << 16 | half >> 16)) >> 16);
	uint8_t bytes[2];

	__builtin_memcpy(bytes, &folded, 2);
	return scap_get16(bytes);
}

SCAP_INLINE uint64_t add_words(uint64_t sum, const uint8_t *data, uint32_t len)
{
	uint8_t last[4] = { 0 };
	uint32_t word;

#pragma GCC unroll 5
	for (; len >= 4; data += 4, len -= 4) {
		__builtin_memcpy(&word, data, 4);
		sum += word;
	}
	if (len) {
		last[0] = data[0];
		last[1] = len > 1 ? data[1] : 0;
		last[2] = len > 2 ? data[2] : 0;
	}
	__builtin_memcpy(&word, last, 4);
	return sum + word;
}

#ifndef __KERNEL__
typedef uint64_t shards_t __attribute__((vector_size(32)));

SCAP_INLINE uint16_t sum_in_shards(const uint8_t *data, uint32_t len)
{
	static const uint8_t keep_last[64] = { [32 ... 63] = 0xff };
	const uint8_t *end = data + (len & ~3U);
	shards_t all = { 0 }, high = { 0 }, words, mask;

	/* all overflows, but taking the high halves back out leaves the sum of the low ones. */
#pragma GCC unroll 4
	for (; end - data >= (ptrdiff_t)sizeof(words); data += sizeof(words)) {
		__builtin_memcpy(&words, data, sizeof(words));
		all += words;
		high += words >> 32;
	}
	__builtin_memcpy(&words, end - sizeof(words), sizeof(words));
	__builtin_memcpy(&mask, keep_last + (end - data), sizeof(mask));
	words &= mask;
	high += words >> 32;
	all += words - (high << 32) + high;
	return turn(add_words(all[0] + all[1] + all[2] + all[3], end, len % 4));
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static uint16_t sum_with_avx2(const uint8_t *data, uint32_t len)
{
	return sum_in_shards(data, len);
}
#endif
#endif

uint16_t scap_sum(const uint8_t *data, uint32_t len)
{
#ifdef __KERNEL__
	return turn((__force uint32_t)csum_partial(data, (int)len, 0));
#else
#ifdef __x86_64__
	if (len >= sizeof(shards_t) && __builtin_cpu_supports("avx2"))
		return sum_with_avx2(data, len);
#endif
	return len >= sizeof(shards_t) ? sum_in_shards(data, len) : turn(add_words(0, data, len));
#endif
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

uint16_t scap_sum_pseudo_header(const struct scap_packet *packet, uint32_t transport_len)
{
	uint64_t sum = 0;

	for (int i = 0; i < 4; i++)
		sum += (uint32_t)packet->key.word[i] + (packet->key.word[i] >> 32);
	return scap_sum_fold((uint32_t)turn(sum) + packet->key.protocol +
			     scap_sum_fold(transport_len));
}

enum scap_checksum scap_checksum_check(const uint8_t *frame, uint32_t captured_len,
				       const struct scap_packet *packet)
{
	uint32_t at = checksum_at(captured_len, packet);
	uint32_t len = packet->end_at - packet->transport_at;
	uint16_t pseudo;

	if (!at || packet->flags & SCAP_PACKET_ROUTED ||
	    (packet->key.protocol == SCAP_PROTO_UDP && scap_get16(frame + at) == 0))
		return SCAP_CHECKSUM_UNKNOWN;
	pseudo = scap_sum_pseudo_header(packet, len);
	if (scap_sum_fold((uint32_t)pseudo + scap_sum(frame + packet->transport_at, len)) == 0xffff)
		return SCAP_CHECKSUM_RIGHT;
	/* With segmentation offload, some systems leave the length out. */
	return scap_get16(frame + at) == pseudo ||
			       scap_get16(frame + at) == scap_sum_pseudo_header(packet, 0) ?
		       SCAP_CHECKSUM_UNFINISHED :
		       SCAP_CHECKSUM_WRONG;
}

enum scap_checksum scap_checksum_check_ip(const uint8_t *frame, uint32_t captured_len,
					  const struct scap_packet *packet)
{
	const uint8_t *ip = frame + packet->ip_at;
	uint32_t len = (ip[0] & 0x0fU) * 4;

	if (packet->key.ip_version != 4 || packet->ip_at + len > captured_len)
		return SCAP_CHECKSUM_UNKNOWN;
	if ((len == 20 ? turn(add_words(0, ip, 20)) : scap_sum(ip, len)) == 0xffff)
		return SCAP_CHECKSUM_RIGHT;
	return scap_get16(ip + 10) ? SCAP_CHECKSUM_WRONG : SCAP_CHECKSUM_UNFINISHED;
}

bool scap_checksum_is_corrupt(const struct scap_frame *frame, const struct scap_packet *packet)
{
	uint32_t any_transport = packet->key.protocol == SCAP_PROTO_TCP ?
					 SCAP_FRAME_ANY_TCP_CHECKSUM :
					 SCAP_FRAME_ANY_UDP_CHECKSUM;

	if (!(packet->flags & SCAP_PACKET_FLOW))
		return false;
	if (!(frame->flags & SCAP_FRAME_ANY_IP_CHECKSUM) &&
	    scap_checksum_check_ip(frame->data, frame->captured_len, packet) == SCAP_CHECKSUM_WRONG)
		return true;
	return !(frame->flags & any_transport) && !scap_checksum_is_vouched_for(frame, packet) &&
	       scap_checksum_check(frame->data, frame->captured_len, packet) == SCAP_CHECKSUM_WRONG;
}

bool scap_checksums_plainly_right(const uint8_t *frame, const struct scap_packet *packet)
{
	bool ipv4 = packet->key.ip_version == 4;
	/* The addresses lie right before the transport header, so one pass sums both. */
	uint32_t from = packet->transport_at - (ipv4 ? 8 : 32);
	uint32_t rest = packet->key.protocol + packet->end_at - packet->transport_at;

	return packet->transport_at - packet->ip_at == (ipv4 ? 20U : 40U) &&
	       (!ipv4 || turn(add_words(0, frame + packet->ip_at, 20)) == 0xffff) &&
	       scap_sum_fold(rest + scap_sum(frame + from, packet->end_at - from)) == 0xffff;
}

void scap_checksum_finish(uint8_t *frame, uint32_t captured_len, const struct scap_packet *packet)
{
	uint32_t at = checksum_at(captured_len, packet);
	uint16_t checksum;

	if (!at || scap_checksum_check(frame, captured_len, packet) == SCAP_CHECKSUM_RIGHT)
		return;
	/* The field holds the pseudo-header's sum. */
	checksum = (uint16_t)~scap_sum(frame + packet->transport_at,
				       packet->end_at - packet->transport_at);
	scap_put16(frame + at, checksum ? checksum : 0xffff);
}
