/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/queue/gather.h"

#include <stdlib.h>

#define WELL_KNOWN_PORTS 1024
#define PORT_FTP_DATA 20
#define PORT_FTP 21

/* Under backlog a batch also ends whenever the engine runs out of heads. */
#define AUTO_TIMEOUT_MS 50

/* The worker prefetches the packet that is this many places further on in the queue. */
#define LOOKAHEAD 8

struct sealing {
	struct scap_fifo unpaired; /* are set aside, since they must not be grouped */
	struct scap_held_packet *recent[LOOKAHEAD];
	uint64_t queued;
};

/* What announces or causes a flow sorts before it: FTP before its data, and all before ICMP. */
static unsigned int service_of(const union scap_flow_key *key)
{
	unsigned int port = SCAP_MIN(key->port[0], key->port[1]);

	if (!port)
		return SCAP_SERVICES - 1;
	if (port == PORT_FTP_DATA)
		return PORT_FTP + 1;
	return port < WELL_KNOWN_PORTS ? port : WELL_KNOWN_PORTS + port / 64;
}

size_t scap_gather_limit(const struct scap_gathering *gathering)
{
	/* It does not vary with the cold records, so that a file's batches repeat. */
	return scap_arena_capacity(&gathering->store->packets.arena) / 6;
}

static bool is_gathering(const struct scap_gathering *gathering)
{
	const struct scap_options *options = gathering->store->options;

	return !options->dry_run &&
	       (scap_options_always_group(options) ||
		(options->deliver == SCAP_DELIVER_AUTO && gathering->store->backlogged));
}

void scap_gather_add(struct scap_gathering *gathering, struct scap_held_packet *packet)
{
	struct scap_feed_flow *flow = packet->flow;
	bool urgent = packet->level > SCAP_DEFAULT_LEVEL &&
		      gathering->store->options->deliver == SCAP_DELIVER_AUTO;

	/* IP without a flow may belong to any in the batch, so it must keep its place. */
	if (!is_gathering(gathering) ||
	    (!flow && gathering->count &&
	     (packet->segment.fragment ||
	      scap_host_pairs_of(&gathering->store->decoder, &packet->view.frame).count)))
		scap_gather_seal(gathering);
	if (!is_gathering(gathering) || !flow || urgent) {
		scap_queue_push(gathering->queue, packet);
		return;
	}
	gathering->latest[gathering->count % SCAP_GATHER_PREFETCHED] = packet;
	if (!gathering->count++) {
		gathering->since_ms = gathering->store->now_ms;
		gathering->since_ns = packet->view.frame.time_ns;
	}
	gathering->bytes += packet->size;
	if (!flow->cold->gathered.first) {
		unsigned int service = service_of(&flow->core.key);

		flow->cold->next_gathered = NULL;
		if (gathering->service[service].first)
			gathering->service[service].last->cold->next_gathered = flow;
		else
			gathering->service[service].first = flow;
		gathering->service[service].last = flow;
		gathering->services_used[service / 64] |= 1ULL << service % 64;
	}
	scap_fifo_append(&flow->cold->gathered, packet);
}

bool scap_gather_is_due(const struct scap_gathering *gathering, uint64_t packet_time_ns)
{
	const struct scap_options *options = gathering->store->options;
	uint64_t timeout_ms = options->batch_timeout_ms;

	if (!gathering->count)
		return false;
	if (gathering->count >= options->batch_size ||
	    gathering->bytes >= scap_gather_limit(gathering))
		return true;
	/* An engine that reads a file takes its time from the packets, which must not leap about.
	 */
	if (!gathering->store->live)
		return (uint64_t)llabs((long long)(packet_time_ns - gathering->since_ns)) >=
		       timeout_ms * SCAP_NS_PER_MS;
	if (options->deliver == SCAP_DELIVER_AUTO)
		timeout_ms = SCAP_MIN(timeout_ms, AUTO_TIMEOUT_MS);
	return gathering->store->now_ms - gathering->since_ms >= timeout_ms;
}

static void enqueue(struct scap_gathering *gathering, struct sealing *sealing,
		    struct scap_held_packet *packet)
{
	struct scap_held_packet **earlier = &sealing->recent[sealing->queued++ % LOOKAHEAD];

	if (*earlier)
		(*earlier)->ahead = packet;
	*earlier = packet;
	scap_queue_push(gathering->queue, packet);
}

static void queue_service(struct scap_gathering *gathering, unsigned int service,
			  struct sealing *sealing)
{
	struct scap_feed_flow *flow = gathering->service[service].first;

	gathering->service[service].first = NULL;
	for (; flow; flow = flow->cold->next_gathered) {
		struct scap_held_packet *packet;

		while ((packet = scap_fifo_pop(&flow->cold->gathered))) {
			packet->since_ms = gathering->store->now_ms;
			if (scap_is_unpaired(flow))
				scap_fifo_append(&sealing->unpaired, packet);
			else
				enqueue(gathering, sealing, packet);
		}
	}
}

void scap_gather_seal(struct scap_gathering *gathering)
{
	struct sealing sealing = { 0 };
	struct scap_held_packet *packet;

	if (!gathering->count)
		return;
	/* A batch outgrows the cache, and a walk along its lists would take one miss at a time. */
	for (uint64_t i = 0; i < SCAP_MIN(gathering->count, SCAP_GATHER_PREFETCHED); i++)
		scap_held_prefetch(gathering->latest[i]);
	for (unsigned int word = 0; word < SCAP_COUNT_OF(gathering->services_used); word++)
		for (uint64_t *used = &gathering->services_used[word]; *used; *used &= *used - 1)
			queue_service(gathering, word * 64 + (unsigned int)__builtin_ctzll(*used),
				      &sealing);
	scap_fifo_sort(&sealing.unpaired);
	while ((packet = scap_fifo_pop(&sealing.unpaired)))
		enqueue(gathering, &sealing, packet);
	gathering->count = 0;
	gathering->bytes = 0;
}
