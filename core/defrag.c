/* SPDX-License-Identifier: GPL-2.0-only */
#include "core/defrag.h"

#include "core/checksum.h"
#include "core/decode.h"

#define MAX_DATAGRAMS 4096
#define MAX_PIECES 128
#define TIMEOUT_NS (30 * SCAP_NS_PER_S)

struct partial {
	struct scap_flow core;
	struct scap_pieces pieces;
	uint8_t *headers; /* the first fragment's, up to its bare IP header */
	uint32_t ip_at;
	uint32_t total; /* 0 until the last fragment has come */
	uint32_t wire_packets;
	uint8_t protocol;
	bool conflict;
};

struct fragment {
	union scap_flow_key key;
	uint32_t data_at;
	uint32_t offset, len;
	uint8_t protocol;
	bool last;
};

size_t scap_defrag_size(void)
{
	return scap_flow_table_size(MAX_DATAGRAMS, sizeof(struct partial));
}

void scap_defrag_init(struct scap_defrag *defrag, void *zeroed, struct scap_pool *pool,
		      size_t limit, const struct scap_hash_secret *secret)
{
	*defrag = (struct scap_defrag){ .secret = *secret, .pool = pool, .limit = limit };
	scap_flow_table_init(&defrag->datagrams, zeroed, MAX_DATAGRAMS, sizeof(struct partial),
			     TIMEOUT_NS);
}

static uint32_t ip_header_len(const union scap_flow_key *key)
{
	return key->ip_version == 4 ? 20 : 40;
}

static bool parse(const struct scap_datagram *from, struct fragment *fragment)
{
	const struct scap_packet *packet = &from->packet;
	const uint8_t *ip = from->frame.data + packet->ip_at;
	union scap_flow_key *key = &fragment->key;

	if (packet->end_at > from->frame.captured_len || packet->ip_at > SCAP_DEFRAG_MAX_PREFIX)
		return false;
	/* Unlike a flow's, this key has a direction, and the datagram's id in place of ports. */
	*key = packet->key;
	if (key->ip_version == 4) {
		__builtin_memcpy(key->address[0], ip + 12, 4);
		__builtin_memcpy(key->address[1], ip + 16, 4);
		key->port[0] = scap_get16(ip + 4);
		key->port[1] = ip[9];
		fragment->data_at = packet->ip_at + (ip[0] & 0x0fU) * 4;
		fragment->offset = (scap_get16(ip + 6) & 0x1fffU) * 8;
		fragment->last = !(ip[6] & 0x20);
		fragment->protocol = ip[9];
	} else {
		const uint8_t *header = from->frame.data + packet->fragment_at;

		__builtin_memcpy(key->address, ip + 8, 32);
		__builtin_memcpy(key->port, header + 4, 4);
		fragment->data_at = packet->fragment_at + 8;
		fragment->offset = scap_get16(header + 2) & 0xfff8U;
		fragment->last = !(header[3] & 1);
		fragment->protocol = header[0];
	}
	/* The bytes of a mapped file can have changed since they were decoded. */
	if (fragment->data_at > packet->end_at)
		return false;
	key->protocol = 0;
	fragment->len = packet->end_at - fragment->data_at;
	if (!fragment->last)
		fragment->len &= ~7U;
	return fragment->len &&
	       fragment->offset + fragment->len <= (key->ip_version == 4 ? 65535 - 20 : 65535);
}

static void forget(struct scap_defrag *defrag, struct partial *partial)
{
	size_t used = defrag->pool->arena.used;

	defrag->held -= partial->wire_packets;
	scap_pieces_clear(&partial->pieces, defrag->pool);
	if (partial->headers)
		scap_pool_free(defrag->pool, partial->headers);
	defrag->bytes -= used - defrag->pool->arena.used;
	scap_flow_table_remove(&defrag->datagrams, &partial->core);
}

static void abandon(struct scap_defrag *defrag, struct scap_flow *record)
{
	defrag->abandoned += ((struct partial *)record)->wire_packets;
	forget(defrag, (struct partial *)record);
}

void scap_defrag_expire(struct scap_defrag *defrag, uint64_t now_ns)
{
	struct scap_flow *record;

	while (defrag->datagrams.count &&
	       (record = scap_flow_table_expired(&defrag->datagrams, now_ns)))
		abandon(defrag, record);
}

static struct partial *find_or_add(struct scap_defrag *defrag, const union scap_flow_key *key,
				   uint64_t now_ns)
{
	struct scap_flow_table *table = &defrag->datagrams;
	uint32_t hash = scap_hash_flow(&defrag->secret, key);
	struct scap_flow *record = scap_flow_table_find(table, key, hash);

	if (record)
		return (struct partial *)record;
	while (table->count == table->capacity || (table->count && defrag->bytes > defrag->limit))
		abandon(defrag, scap_flow_table_victim(table));
	return (struct partial *)scap_flow_table_insert(table, key, hash, now_ns);
}

static bool store(struct scap_defrag *defrag, struct partial *partial,
		  const struct scap_datagram *from, const struct fragment *fragment, uint8_t policy)
{
	int64_t end = fragment->offset + fragment->len;
	struct scap_insertion insertion = {
		.bytes = from->frame.data + fragment->data_at,
		.start = fragment->offset,
		.end = end,
		.from = fragment->offset,
		.to = end,
		.policy = policy,
		.fragment = true,
	};

	if (fragment->offset == 0 && !partial->headers) {
		uint32_t len = from->packet.ip_at + ip_header_len(&fragment->key);

		partial->headers = scap_pool_alloc(defrag->pool, len);
		if (!partial->headers)
			return false;
		__builtin_memcpy(partial->headers, from->frame.data, len);
		partial->ip_at = from->packet.ip_at;
		partial->protocol = fragment->protocol;
	}
	if (fragment->last)
		partial->total = SCAP_MAX(partial->total, (uint32_t)end);
	if (!scap_pieces_insert(&partial->pieces, defrag->pool, &insertion))
		return false;
	partial->conflict |= insertion.conflict || from->conflict;
	return partial->pieces.count <= MAX_PIECES;
}

static bool is_complete(const struct partial *partial)
{
	int64_t reached = 0;

	if (!partial->total || !partial->headers || partial->pieces.bytes < partial->total)
		return false;
	for (const struct scap_piece *piece = partial->pieces.first;
	     piece && piece->from == reached; piece = piece->next)
		reached = piece->to;
	return reached >= partial->total;
}

/* Returns the frame's length. Options and extension headers before the fragment's are left out. */
static uint32_t build(const struct partial *partial, uint8_t *buffer)
{
	uint32_t data_at = partial->ip_at + ip_header_len(&partial->core.key);
	uint8_t *ip = buffer + partial->ip_at;

	__builtin_memcpy(buffer, partial->headers, data_at);
	for (struct scap_piece *piece = partial->pieces.first;
	     piece && piece->from < partial->total; piece = piece->next)
		__builtin_memcpy(buffer + data_at + piece->from, scap_piece_at(piece, piece->from),
				 (size_t)(SCAP_MIN(piece->to, partial->total) - piece->from));
	if (partial->core.key.ip_version == 6) {
		scap_put16(ip + 4, (uint16_t)partial->total);
		ip[6] = partial->protocol;
	} else {
		ip[0] = 0x45;
		scap_put16(ip + 2, (uint16_t)(20 + partial->total));
		scap_put16(ip + 6, 0);
		scap_put16(ip + 10, 0);
		scap_put16(ip + 10, (uint16_t)~scap_sum(ip, 20));
	}
	return data_at + partial->total;
}

bool scap_defrag_add(struct scap_defrag *defrag, const struct scap_decoder *decoder,
		     struct scap_datagram *datagram, uint8_t policy, uint8_t *buffer)
{
	struct fragment fragment;
	struct partial *partial;
	uint32_t len;
	size_t used;
	bool stored;

	if (!parse(datagram, &fragment)) {
		defrag->abandoned += datagram->wire_packets;
		return false;
	}
	partial = find_or_add(defrag, &fragment.key, datagram->frame.time_ns);
	partial->wire_packets += datagram->wire_packets;
	defrag->held += datagram->wire_packets;
	used = defrag->pool->arena.used;
	stored = store(defrag, partial, datagram, &fragment, policy);
	defrag->bytes += defrag->pool->arena.used - used;
	if (!stored) {
		abandon(defrag, &partial->core);
		return false;
	}
	if (!is_complete(partial))
		return false;
	len = build(partial, buffer);
	datagram->frame = (struct scap_frame){ buffer, datagram->frame.time_ns, len, len,
					       datagram->frame.flags & SCAP_FRAME_TAG_RESTORED };
	datagram->wire_packets = partial->wire_packets;
	datagram->conflict = partial->conflict;
	scap_decode_within(decoder, buffer, len, partial->ip_at, &fragment.key, &datagram->packet);
	forget(defrag, partial);
	return true;
}
