/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/base/community_id.h"

#include <netinet/in.h>
#include <resolv.h>
#include <sha1.h>
#include <string.h>

/* The types that Suricata takes for a question and its answer. */
static const uint8_t icmp_pairs[][2] = { { 8, 0 }, { 10, 9 }, { 13, 14 }, { 15, 16 }, { 17, 18 } };
static const uint8_t icmpv6_pairs[][2] = { { 128, 129 }, { 130, 131 }, { 133, 134 }, { 135, 136 },
					   { 139, 140 }, { 144, 145 }, { 146, 147 }, { 148, 149 },
					   { 152, 151 }, { 157, 158 } };

/* 0 for a type that has none. */
static uint8_t counterpart_of(uint8_t protocol, uint8_t type)
{
	const uint8_t(*pairs)[2] = protocol == IPPROTO_ICMP ? icmp_pairs : icmpv6_pairs;
	size_t count =
		protocol == IPPROTO_ICMP ? SCAP_COUNT_OF(icmp_pairs) : SCAP_COUNT_OF(icmpv6_pairs);

	for (size_t i = 0; i < count; i++)
		if (pairs[i][0] == type || pairs[i][1] == type)
			return pairs[i][pairs[i][0] == type];
	return 0;
}

bool scap_protocol_has_pseudo_ports(unsigned int protocol)
{
	return protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6 || protocol == IPPROTO_ESP;
}

static void remember(struct scap_pseudo_ports *ports, const uint16_t pair[2])
{
	int at = ports->count;

	for (int i = 0; i < ports->count; i++)
		if (ports->list[i][0] == pair[0] && ports->list[i][1] == pair[1])
			return;
	if (ports->count < SCAP_MOST_PSEUDO_PORTS) {
		ports->count++;
	} else {
		at = ports->oldest++ % SCAP_MOST_PSEUDO_PORTS;
		ports->incomplete = true;
	}
	memcpy(ports->list[at], pair, sizeof(ports->list[at]));
}

void scap_pseudo_ports_note(struct scap_pseudo_ports *ports, const struct scap_frame *frame,
			    const struct scap_packet *packet)
{
	uint8_t protocol = packet->key.protocol;
	uint16_t pair[2] = { 0 };
	const uint8_t *header;

	if (!scap_protocol_has_pseudo_ports(protocol) ||
	    packet->transport_at + sizeof(uint32_t) > SCAP_MIN(packet->end_at, frame->captured_len))
		return;
	header = frame->data + packet->transport_at;
	if (protocol == IPPROTO_ESP) {
		uint32_t spi = scap_get32(header);

		/* Suricata keeps the SPI in a union with the source port. */
		memcpy(&pair[packet->side], &spi, sizeof(*pair));
	} else {
		pair[packet->side] = header[0];
		pair[!packet->side] = counterpart_of(protocol, header[0]);
	}
	remember(ports, pair);
}

static void add16(SHA1_CTX *hash, uint16_t value)
{
	uint8_t bytes[2];

	scap_put16(bytes, value);
	SHA1Update(hash, bytes, sizeof(bytes));
}

void scap_community_id(const union scap_flow_key *key, const uint16_t *ports, uint16_t seed,
		       char text[SCAP_COMMUNITY_ID_SIZE])
{
	size_t len = key->ip_version == 4 ? 4 : 16;
	int order = memcmp(key->address[0], key->address[1], len);
	int first = order > 0 || (order == 0 && ports && ports[0] > ports[1]);
	uint8_t digest[SHA1_DIGEST_LENGTH];
	SHA1_CTX hash;

	SHA1Init(&hash);
	add16(&hash, seed);
	SHA1Update(&hash, (const uint8_t *)key->address[first], len);
	SHA1Update(&hash, (const uint8_t *)key->address[!first], len);
	add16(&hash, (uint16_t)(key->protocol << 8));
	if (ports) {
		add16(&hash, ports[first]);
		add16(&hash, ports[!first]);
	}
	SHA1Final(digest, &hash);
	text[0] = '1';
	text[1] = ':';
	b64_ntop(digest, sizeof(digest), text + 2, SCAP_COMMUNITY_ID_SIZE - 2);
}
