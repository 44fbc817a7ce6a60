/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/archive/decoder.h"

#include "lib/base/community_id.h"
#include "lib/source/source.h"

void scap_archive_decoder_set(struct scap_archive_decoder *decoder,
			      const struct scap_archive_origin *origin)
{
	decoder->decoder = scap_source_decoder(origin->datalink, &origin->dialect);
	decoder->decoder.enters_fragments = true;
}

static void strip(union scap_flow_key *key)
{
	key->tunnel_id = key->tunnel_depth = 0;
	for (int i = 0; i < SCAP_KEY_VLANS; i++)
		key->vlan[i] = 0;
}

void scap_archive_decode(struct scap_archive_decoder *decoder, const struct scap_frame *frame,
			 struct scap_packet *packet)
{
	scap_decode(&decoder->decoder, frame->data, frame->captured_len, frame->wire_len, packet);
	if (packet->flags & SCAP_PACKET_FRAGMENT)
		scap_fragment_follow(&decoder->firsts, packet);
	if (!(packet->flags & SCAP_PACKET_HOSTS))
		packet->key = (union scap_flow_key){ 0 };
	strip(&packet->key);
}

static bool is_reversed(const union scap_flow_key *key)
{
	for (int word = 0; word < 2; word++)
		if (key->address[0][word] != key->address[1][word])
			return key->address[0][word] > key->address[1][word];
	return key->port[0] > key->port[1];
}

union scap_flow_key scap_archive_key(const union scap_flow_key *key)
{
	union scap_flow_key result = *key;
	bool reversed = is_reversed(key), has_ports = scap_protocol_has_ports(key->protocol);

	for (int side = 0; side < 2; side++) {
		result.address[side][0] = key->address[side ^ reversed][0];
		result.address[side][1] = key->address[side ^ reversed][1];
		result.port[side] = has_ports ? key->port[side ^ reversed] : 0;
	}
	strip(&result);
	return result;
}
