/* SPDX-License-Identifier: GPL-2.0-only */
/* SipHash-1-3 over flow keys. The secret keeps a sender from aiming at one bucket or worker. */
#ifndef SCAP_CORE_HASH_H
#define SCAP_CORE_HASH_H

#include "core/packet.h"

struct scap_hash_secret {
	uint64_t word[2];
};

struct scap_sip {
	uint64_t v0, v1, v2, v3;
};

SCAP_INLINE uint64_t scap_rotate(uint64_t value, int bits)
{
	return value << bits | value >> (64 - bits);
}

SCAP_INLINE void scap_sip_round(struct scap_sip *s)
{
	s->v0 += s->v1;
	s->v2 += s->v3;
	s->v1 = scap_rotate(s->v1, 13) ^ s->v0;
	s->v3 = scap_rotate(s->v3, 16) ^ s->v2;
	s->v0 = scap_rotate(s->v0, 32) + s->v3;
	s->v2 += s->v1;
	s->v1 = scap_rotate(s->v1, 17) ^ s->v2;
	s->v3 = scap_rotate(s->v3, 21) ^ s->v0;
	s->v2 = scap_rotate(s->v2, 32);
}

SCAP_INLINE struct scap_sip scap_sip_begin(const struct scap_hash_secret *secret)
{
	return (struct scap_sip){
		secret->word[0] ^ 0x736f6d6570736575ULL,
		secret->word[1] ^ 0x646f72616e646f6dULL,
		secret->word[0] ^ 0x6c7967656e657261ULL,
		secret->word[1] ^ 0x7465646279746573ULL,
	};
}

SCAP_INLINE void scap_sip_add(struct scap_sip *s, uint64_t word)
{
	s->v3 ^= word;
	scap_sip_round(s);
	s->v0 ^= word;
}

SCAP_INLINE uint64_t scap_sip_end(struct scap_sip *s, uint64_t words)
{
	scap_sip_add(s, words * 8 << 56);
	s->v2 ^= 0xff;
	scap_sip_round(s);
	scap_sip_round(s);
	scap_sip_round(s);
	return s->v0 ^ s->v1 ^ s->v2 ^ s->v3;
}

/* Returns the number of words added: two IPv4 addresses share one. */
SCAP_INLINE uint64_t scap_sip_add_hosts(struct scap_sip *s, const union scap_flow_key *key)
{
	if (key->ip_version == 4) {
		scap_sip_add(s, key->address[0][0] ^ scap_rotate(key->address[1][0], 32));
		return 1;
	}
	for (int i = 0; i < 4; i++)
		scap_sip_add(s, key->word[i]);
	return 4;
}

SCAP_INLINE uint32_t scap_hash_flow(const struct scap_hash_secret *secret,
				    const union scap_flow_key *key)
{
	struct scap_sip s = scap_sip_begin(secret);
	uint64_t words = scap_sip_add_hosts(&s, key);

	scap_sip_add(&s, key->word[4]);
	scap_sip_add(&s, key->word[5]);
	return (uint32_t)scap_sip_end(&s, words + 2);
}

/* The same for every flow and fragment between two hosts. */
SCAP_INLINE uint32_t scap_hash_hosts(const struct scap_hash_secret *secret,
				     const union scap_flow_key *key)
{
	struct scap_sip s = scap_sip_begin(secret);
	uint64_t words = scap_sip_add_hosts(&s, key);

	return (uint32_t)scap_sip_end(&s, words);
}

#endif
