/* SPDX-License-Identifier: GPL-2.0-only */
#include "daq3-scap/pool.h"

#include <pcap/dlt.h>
#include <stdlib.h>

#include "daq-scap/framing.h"
#include "lib/base/system.h"

/* Beside Ethernet, Snort 3 has decoders for raw IP alone. */
static bool needs_framing(const struct scap_source *source)
{
	return scap_framing_is_needed(source->decoder.link) && source->datalink != DLT_RAW &&
	       source->datalink != DLT_IPV4 && source->datalink != DLT_IPV6;
}

int scap_daq3_datalink(const struct scap_source *source)
{
	return needs_framing(source) ? DLT_EN10MB : source->datalink;
}

void scap_daq3_pool_put(struct scap_daq3_pool *pool, struct scap_daq3_message *message)
{
	message->packet = NULL;
	message->next_free = pool->first_free;
	pool->first_free = message;
	pool->info.available++;
}

bool scap_daq3_pool_init(struct scap_daq3_pool *pool, uint32_t size, DAQ_ModuleInstance_h owner,
			 const struct scap_source *source)
{
	*pool = (struct scap_daq3_pool){ .messages = calloc(size, sizeof(*pool->messages)),
					 .link = source->decoder.link };
	while (pool->messages && pool->info.size < size) {
		struct scap_daq3_message *message = &pool->messages[pool->info.size++];

		message->daq = (DAQ_Msg_t){ .type = DAQ_MSG_TYPE_PACKET,
					    .hdr = &message->header,
					    .hdr_len = sizeof(message->header),
					    .owner = owner };
		message->header = (DAQ_PktHdr_t){ .ingress_index = DAQ_PKTHDR_UNKNOWN,
						  .egress_index = DAQ_PKTHDR_UNKNOWN,
						  .ingress_group = DAQ_PKTHDR_UNKNOWN,
						  .egress_group = DAQ_PKTHDR_UNKNOWN };
		/* The last one freed is the next one taken, so few of these are ever touched. */
		if (needs_framing(source) && !(message->framed = malloc(SCAP_FRAMING_MAX_LEN)))
			return false;
		pool->info.mem_size += sizeof(*message);
		scap_daq3_pool_put(pool, message);
	}
	return pool->messages != NULL;
}

void scap_daq3_pool_destroy(struct scap_daq3_pool *pool)
{
	for (uint32_t i = 0; i < pool->info.size; i++)
		free(pool->messages[i].framed);
	free(pool->messages);
}

struct scap_daq3_message *scap_daq3_pool_take(struct scap_daq3_pool *pool,
					      const struct scap_feed_packet *packet)
{
	struct scap_daq3_message *message = pool->first_free;
	const struct scap_frame frame =
		message->framed ? scap_framing_apply(pool->link, &packet->frame, message->framed) :
				  packet->frame;

	pool->first_free = message->next_free;
	pool->info.available--;
	message->packet = packet;
	message->daq.data = (uint8_t *)frame.data;
	message->daq.data_len = frame.captured_len;
	message->header.pktlen = frame.wire_len;
	message->header.ts =
		(struct timeval){ (time_t)(frame.time_ns / SCAP_NS_PER_S),
				  (suseconds_t)(frame.time_ns % SCAP_NS_PER_S / 1000) };
	return message;
}
