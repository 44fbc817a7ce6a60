/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * usage: triage_scan ETHERNET-TRACE RULES...
 * Gathers the payloads past each flow's head in memory, and times their scanning alone.
 */
#include <inttypes.h>
#include <pcap/pcap.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/decode.h"
#include "lib/base/system.h"
#include "lib/triage/triage.h"

#define GROWTH 65536
#define HEAD 16384
#define SEAM SCAP_TRIAGE_SEAM

struct flow {
	union scap_flow_key key;
	int client; /* -1 without a SYN */
	uint64_t bytes[2];
	uint8_t last[2][SEAM]; /* the latest bytes each way */
};

struct tail {
	struct scap_subject subject;
	uint8_t *payload;
	uint32_t len;
	uint8_t before[SEAM];
};

static struct tail *tails;
static size_t tail_count;

static void *needed(void *memory)
{
	if (!memory) {
		fputs("triage_scan: out of memory\n", stderr);
		exit(EXIT_FAILURE);
	}
	return memory;
}

static int compare_keys(const void *one, const void *other)
{
	return memcmp(one, other, sizeof(union scap_flow_key));
}

static struct flow *flow_of(const struct scap_packet *packet)
{
	static void *flows;
	struct flow **found = tfind(&packet->key, &flows, compare_keys), *flow;

	if (found)
		return *found;
	flow = needed(malloc(sizeof(*flow)));
	*flow = (struct flow){ .key = packet->key, .client = -1 };
	return *(struct flow **)needed(tsearch(flow, &flows, compare_keys));
}

static void add_tail(const struct flow *flow, int side, const uint8_t *payload, uint32_t len)
{
	if (tail_count % GROWTH == 0)
		tails = needed(reallocarray(tails, tail_count + GROWTH, sizeof(*tails)));
	tails[tail_count] = (struct tail){
		.subject = { .protocol = flow->key.protocol,
			     .from_client = flow->client == side,
			     .client_is_known = flow->client >= 0,
			     .source_port = flow->key.port[side],
			     .destination_port = flow->key.port[!side] },
		.payload = memcpy(needed(malloc(len)), payload, len),
		.len = len,
	};
	memcpy(tails[tail_count++].before, flow->last[side], SEAM);
}

static void gather(u_char *unused, const struct pcap_pkthdr *header, const u_char *frame)
{
	struct scap_packet packet;
	struct flow *flow;
	uint32_t len, kept;

	(void)unused;
	scap_decode(&(struct scap_decoder){ .link = SCAP_LINK_ETHERNET }, frame, header->caplen,
		    header->len, &packet);
	if (!(packet.flags & SCAP_PACKET_FLOW) || packet.end_at > header->caplen)
		return;
	flow = flow_of(&packet);
	if (packet.key.protocol == SCAP_PROTO_TCP &&
	    (packet.tcp_flags & (SCAP_TCP_SYN | SCAP_TCP_ACK)) == SCAP_TCP_SYN)
		*flow = (struct flow){ .key = packet.key, .client = packet.side };
	len = scap_packet_payload_len(&packet);
	flow->bytes[packet.side] += len;
	if (len && flow->bytes[packet.side] > HEAD)
		add_tail(flow, packet.side, frame + packet.payload_at, len);
	kept = SEAM - SCAP_MIN(len, SEAM);
	memmove(flow->last[packet.side], flow->last[packet.side] + SEAM - kept, kept);
	memcpy(flow->last[packet.side] + kept, frame + packet.end_at - (SEAM - kept), SEAM - kept);
}

static enum scap_hit scan(struct scap_scanner *scanner, const struct tail *tail)
{
	return scap_scanner_scan_after(scanner, &tail->subject, tail->before,
				       tail->subject.protocol == SCAP_PROTO_TCP ? SEAM : 0,
				       tail->payload, tail->len);
}

static bool read_trace(const char *path, struct scap_error *error)
{
	char problem[PCAP_ERRBUF_SIZE];
	pcap_t *trace = pcap_open_offline(path, problem);
	bool ok;

	if (!trace)
		return scap_fail(error, "%s", problem);
	ok = pcap_loop(trace, -1, gather, NULL) == 0 || scap_fail(error, "%s", pcap_geterr(trace));
	pcap_close(trace);
	return ok && (tail_count || scap_fail(error, "%s has no flow with a tail", path));
}

int main(int argc, char **argv)
{
	struct scap_triage_config config = { argv + 2, (size_t)argc - 2, .named = true };
	uint64_t hits[SCAP_HIT_RARE + 1] = { 0 }, bytes = 0, load_ns, scan_ns;
	struct scap_scanner *scanner;
	struct scap_triage *triage;
	struct scap_error error;

	if (argc < 3)
		return 2;
	load_ns = scap_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	triage = scap_triage_open(&config, &error);
	load_ns = scap_clock_ns(CLOCK_THREAD_CPUTIME_ID) - load_ns;
	scanner = triage ? scap_scanner_create(triage, &error) : NULL;
	if (!scanner || !read_trace(argv[1], &error)) {
		fprintf(stderr, "triage_scan: %s\n", error.text);
		return EXIT_FAILURE;
	}
	scan_ns = scap_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	for (size_t i = 0; i < tail_count; i++) {
		hits[scan(scanner, &tails[i])]++;
		bytes += tails[i].len;
	}
	scan_ns = scap_clock_ns(CLOCK_THREAD_CPUTIME_ID) - scan_ns;
	printf("{\"literals\":%u,\"load_ns\":%" PRIu64 ",\"scan_ns\":%" PRIu64 ",\"bytes\":%" PRIu64
	       ",\"packets\":%zu,\"rare\":%" PRIu64 ",\"demoted\":%" PRIu64 "}\n",
	       scap_triage_literals(triage), load_ns, scan_ns, bytes, tail_count,
	       hits[SCAP_HIT_RARE], hits[SCAP_HIT_DEMOTED]);
	scap_scanner_destroy(scanner);
	scap_triage_close(triage);
	return EXIT_SUCCESS;
}
