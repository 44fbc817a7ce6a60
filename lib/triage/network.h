/* SPDX-License-Identifier: GPL-2.0-only */
/* Addresses and networks of both families as numbers, with IPv4 in ::ffff:0:0/96. */
#ifndef SCAP_TRIAGE_NETWORK_H
#define SCAP_TRIAGE_NETWORK_H

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

__extension__ typedef unsigned __int128 scap_address_number;

#define SCAP_MAPPED_IPV4 ((scap_address_number)0xffff << 32)

struct scap_address_range {
	scap_address_number first, last;
};

/* Takes 4 or 16 bytes in network order. */
static inline scap_address_number scap_address_number_of(int ip_version, const uint8_t *bytes)
{
	uint64_t halves[2];
	uint32_t word;

	if (ip_version == 4) {
		memcpy(&word, bytes, sizeof(word));
		return SCAP_MAPPED_IPV4 | be32toh(word);
	}
	memcpy(halves, bytes, sizeof(halves));
	return (scap_address_number)be64toh(halves[0]) << 64 | be64toh(halves[1]);
}

static inline bool scap_address_is_ipv4(scap_address_number address)
{
	return address >> 32 == SCAP_MAPPED_IPV4 >> 32;
}

/* The number whose lowest bits, up to all 128, are set. */
static inline scap_address_number scap_host_mask(unsigned int bits)
{
	return bits ? ~(scap_address_number)0 >> (128 - bits) : 0;
}

/* Takes len bytes that are an address, ADDRESS/BITS, ADDRESS/NETMASK or FIRST-LAST. */
bool scap_address_range_parse(const char *text, size_t len, struct scap_address_range *range);

#endif
