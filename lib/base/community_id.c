/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/base/community_id.h"

#include <netinet/in.h>
#include <resolv.h>
#include <sha1.h>
#include <string.h>

/* The types that Suricata takes for a question and its answer. */
struct icmp_pair {
	uint8_t protocol;
	uint8_t type[2];
	bool is_specified; /* otherwise the specification takes both for one-way messages */
};

static const struct icmp_pair icmp_pairs[] = {
	{ IPPROTO_ICMP, { 8, 0 }, true },	 { IPPROTO_ICMP, { 10, 9 }, true },
	{ IPPROTO_ICMP, { 13, 14 }, true },	 { IPPROTO_ICMP, { 15, 16 }, true },
	{ IPPROTO_ICMP, { 17, 18 }, true },	 { IPPROTO_ICMPV6, { 128, 129 }, true },
	{ IPPROTO_ICMPV6, { 130, 131 }, true },	 { IPPROTO_ICMPV6, { 133, 134 }, true },
	{ IPPROTO_ICMPV6, { 135, 136 }, true },	 { IPPROTO_ICMPV6, { 139, 140 }, true },
	{ IPPROTO_ICMPV6, { 144, 145 }, true },	 { IPPROTO_ICMPV6, { 146, 147 }, false },
	{ IPPROTO_ICMPV6, { 148, 149 }, false }, { IPPROTO_ICMPV6, { 152, 151 }, false },
	{ IPPROTO_ICMPV6, { 157, 158 }, false },
};

/* NULL for a type that is in none. */
static const struct icmp_pair *pair_of(uint8_t protocol, uint8_t type)
{
	for (size_t i = 0; i < SCAP_COUNT_OF(icmp_pairs); i++)
		if (icmp_pairs[i].protocol == protocol &&
		    (icmp_pairs[i].type[0] == type || icmp_pairs[i].type[1] == type))
			return &icmp_pairs[i];
	return NULL;
}

static uint8_t counterpart_of(const struct icmp_pair *pair, uint8_t type)
{
	return pair ? pair->type[pair->type[0] == type] : 0;
}

bool scap_protocol_has_pseudo_ports(unsigned int protocol)
{
	return protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6 || protocol == IPPROTO_ESP;
}

static void remember(struct scap_pseudo_ports *ports, struct scap_pseudo_port port)
{
	int at = ports->count;

	for (int i = 0; i < ports->count; i++)
		if (ports->list[i].value == port.value && ports->list[i].side == port.side)
			return;
	if (ports->count < SCAP_MOST_PSEUDO_PORTS) {
		ports->count++;
	} else {
		at = ports->oldest++ % SCAP_MOST_PSEUDO_PORTS;
		ports->incomplete = true;
	}
	ports->list[at] = port;
}

/* A question and its answer have one ID whatever their codes, so they take one place. */
static struct scap_pseudo_port port_of_icmp(uint8_t protocol, const uint8_t *header, uint8_t side)
{
	const struct icmp_pair *pair = pair_of(protocol, header[0]);

	if (!pair || !pair->is_specified)
		return (struct scap_pseudo_port){ scap_get16(header), side };
	return (struct scap_pseudo_port){ (uint16_t)(pair->type[0] << 8),
					  side ^ (header[0] != pair->type[0]) };
}

void scap_pseudo_ports_note(struct scap_pseudo_ports *ports, const struct scap_frame *frame,
			    const struct scap_packet *packet)
{
	uint8_t protocol = packet->key.protocol;
	struct scap_pseudo_port port = { .side = packet->side };
	const uint8_t *header;

	if (!scap_protocol_has_pseudo_ports(protocol) ||
	    packet->transport_at + sizeof(uint32_t) > SCAP_MIN(packet->end_at, frame->captured_len))
		return;
	header = frame->data + packet->transport_at;
	if (protocol == IPPROTO_ESP) {
		uint32_t spi = scap_get32(header);

		/* Suricata keeps the SPI in a union with the source port. */
		memcpy(&port.value, &spi, sizeof(port.value));
	} else {
		port = port_of_icmp(protocol, header, packet->side);
	}
	remember(ports, port);
}

static void add16(SHA1_CTX *hash, uint16_t value)
{
	uint8_t bytes[2];

	scap_put16(bytes, value);
	SHA1Update(hash, bytes, sizeof(bytes));
}

static size_t address_len(const union scap_flow_key *key)
{
	return key->ip_version == 4 ? 4 : 16;
}

/* Here and below, ports are by the key's sides, and NULL leaves them out. */
static int lower_side(const union scap_flow_key *key, const uint16_t *ports)
{
	int order = memcmp(key->address[0], key->address[1], address_len(key));

	return order > 0 || (order == 0 && ports && ports[0] > ports[1]);
}

static void hash_from(int first, const union scap_flow_key *key, const uint16_t *ports,
		      uint16_t seed, char text[SCAP_COMMUNITY_ID_SIZE])
{
	uint8_t digest[SHA1_DIGEST_LENGTH];
	SHA1_CTX hash;

	SHA1Init(&hash);
	add16(&hash, seed);
	SHA1Update(&hash, (const uint8_t *)key->address[first], address_len(key));
	SHA1Update(&hash, (const uint8_t *)key->address[!first], address_len(key));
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

void scap_community_id(const union scap_flow_key *key, uint16_t seed,
		       char text[SCAP_COMMUNITY_ID_SIZE])
{
	hash_from(lower_side(key, key->port), key, key->port, seed, text);
}

static void add_id(struct scap_community_ids *ids, int first, const union scap_flow_key *key,
		   const uint16_t *ports, uint16_t seed)
{
	hash_from(first, key, ports, seed, ids->list[ids->count]);
	for (int i = 0; i < ids->count; i++)
		if (strcmp(ids->list[i], ids->list[ids->count]) == 0)
			return;
	ids->count++;
}

static void add_suricatas(struct scap_community_ids *ids, const union scap_flow_key *key,
			  struct scap_pseudo_port port, uint16_t seed)
{
	uint8_t type = (uint8_t)(port.value >> 8);
	uint16_t ports[2];

	ports[port.side] = key->protocol == IPPROTO_ESP ? port.value : type;
	ports[!port.side] = counterpart_of(pair_of(key->protocol, type), type);
	add_id(ids, lower_side(key, ports), key, ports, seed);
}

/* The specification hashes a one-way message with its code, and with its sender first. */
static void add_if_one_way(struct scap_community_ids *ids, const union scap_flow_key *key,
			   struct scap_pseudo_port port, uint16_t seed)
{
	const struct icmp_pair *pair = pair_of(key->protocol, (uint8_t)(port.value >> 8));
	uint16_t ports[2];

	ports[port.side] = port.value >> 8;
	ports[!port.side] = port.value & 0xff;
	if (!pair || !pair->is_specified)
		add_id(ids, port.side, key, ports, seed);
}

void scap_community_ids(const union scap_flow_key *key, const struct scap_pseudo_ports *ports,
			uint16_t seed, struct scap_community_ids *ids)
{
	ids->count = 0;
	for (int i = 0; i < ports->count; i++)
		add_suricatas(ids, key, ports->list[i], seed);
	if (!scap_protocol_has_pseudo_ports(key->protocol))
		scap_community_id(key, seed, ids->list[ids->count++]);
	if (key->protocol != IPPROTO_ICMP && key->protocol != IPPROTO_ICMPV6)
		add_id(ids, lower_side(key, NULL), key, NULL, seed);
	else
		for (int i = 0; i < ports->count; i++)
			add_if_one_way(ids, key, ports->list[i], seed);
}

void scap_community_ids_of_flow(const union scap_flow_key *key,
				const struct scap_pseudo_ports *ports, uint16_t seed,
				struct scap_community_ids *ids)
{
	if (!scap_protocol_has_ports(key->protocol)) {
		scap_community_ids(key, ports, seed, ids);
		return;
	}
	scap_community_id(key, seed, ids->list[0]);
	ids->count = 1;
}
