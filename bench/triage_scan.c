/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * usage: triage_scan ETHERNET-TRACE RULES...
 * Gathers the payloads past each flow's head in memory, and times their scanning alone: first of
 * all, then of all but ciphertext. The test for ciphertext is also timed by itself, in the cache.
 */
#include <inttypes.h>
#include <pcap/pcap.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/decode.h"
#include "lib/base/system.h"
#include "lib/triage/ciphertext.h"
#include "lib/triage/settings.h"
#include "lib/triage/syntax.h"
#include "lib/triage/triage.h"

#define GROWTH 65536
#define HEAD 16384
#define REPEATS 256
#define SEAM SCAP_TRIAGE_SEAM

struct flow {
	union scap_flow_key key;
	int client; /* -1 without a SYN */
	uint64_t bytes[2];
	uint8_t last[2][SEAM]; /* the latest bytes each way */
	struct scap_ciphertext ciphertext[2];
};

struct tail {
	struct scap_subject subject;
	uint8_t *payload;
	uint32_t len;
	uint64_t offset;
	struct scap_ciphertext *ciphertext;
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

static void add_tail(struct flow *flow, int side, uint32_t seq, const uint8_t *payload,
		     uint32_t len)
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
		.offset = seq,
		.ciphertext = &flow->ciphertext[side],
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
		add_tail(flow, packet.side, packet.seq, frame + packet.payload_at, len);
	kept = SEAM - SCAP_MIN(len, SEAM);
	memmove(flow->last[packet.side], flow->last[packet.side] + SEAM - kept, kept);
	memcpy(flow->last[packet.side] + kept, frame + packet.end_at - (SEAM - kept), SEAM - kept);
}

/* Goes through a payload as the feed does, and returns how many of its bytes need a scan. Without
 * a state all of them do, and without a scanner they do not get it. */
static size_t scan(struct scap_scanner *scanner, const struct tail *tail,
		   struct scap_ciphertext *state, enum scap_hit *best)
{
	bool framed = state && scap_ciphertext_is_framed(state, tail->subject.protocol,
							 tail->offset, tail->payload, tail->len);
	struct scap_slice slice = { .before = tail->before,
				    .before_len =
					    tail->subject.protocol == SCAP_PROTO_TCP ? SEAM : 0,
				    .data = tail->payload,
				    .left = tail->len };

	while (scap_ciphertext_next_to_scan(framed ? state : NULL, &slice)) {
		enum scap_hit hit = SCAP_HIT_NONE;

		if (scanner)
			hit = scap_scanner_scan_after(scanner, &tail->subject, slice.before,
						      slice.before_len, slice.data, slice.len);
		*best = SCAP_MAX(*best, hit);
	}
	return tail->len - slice.skipped;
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

static bool is_ciphertext(const struct tail *tail, struct scap_ciphertext *state)
{
	return !scan(NULL, tail, state, &(enum scap_hit){ SCAP_HIT_NONE });
}

static uint64_t cpu_ns(void)
{
	return scap_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

/* Prints its figures as members of a JSON object, whose names begin with the prefix. */
static void time_scans(struct scap_scanner *scanner, bool skips_ciphertext, const char *prefix)
{
	uint64_t hits[SCAP_HIT_RARE + 1] = { 0 }, bytes = 0, start = cpu_ns();

	for (const struct tail *tail = tails; tail < tails + tail_count; tail++) {
		enum scap_hit hit = SCAP_HIT_NONE;

		bytes += scan(scanner, tail, skips_ciphertext ? tail->ciphertext : NULL, &hit);
		hits[hit]++;
	}
	printf("\"%sscan_ns\":%" PRIu64 ",\"%sbytes\":%" PRIu64 ",\"%srare\":%" PRIu64
	       ",\"%sdemoted\":%" PRIu64 ",",
	       prefix, cpu_ns() - start, prefix, bytes, prefix, hits[SCAP_HIT_RARE], prefix,
	       hits[SCAP_HIT_DEMOTED]);
}

/* Returns the mean for a packet that is skipped, which is the costliest kind. */
static uint64_t time_ciphertext_test(void)
{
	uint64_t ns = 0, calls = 0;

	for (size_t i = 0; i < tail_count; i++)
		*tails[i].ciphertext = (struct scap_ciphertext){ 0 };
	for (size_t i = 0; i < tail_count; i++) {
		const struct scap_ciphertext before = *tails[i].ciphertext;
		uint64_t start;

		if (!is_ciphertext(&tails[i], tails[i].ciphertext) || i % REPEATS)
			continue;
		start = cpu_ns();
		for (int repeat = 0; repeat < REPEATS; repeat++) {
			struct scap_ciphertext state = before;

			calls += is_ciphertext(&tails[i], &state);
		}
		ns += cpu_ns() - start;
	}
	return calls ? ns / calls : 0;
}

int main(int argc, char **argv)
{
	struct scap_triage_config config = { argv + 2, (size_t)argc - 2, .named = true };
	struct scap_scanner *scanners[2] = { 0 };
	struct scap_paths settings = { 0 };
	struct scap_triage *triage;
	struct scap_error error;
	uint64_t load_ns;

	if (argc < 3)
		return 2;
	/* A sensor knows the syntax from its engine, whose configuration is not needed here. */
	if (scap_syntax_looks_like_snort3(argv[2], false) &&
	    scap_paths_add(&settings, SCAP_SNORT3_CONFIG "=", &error))
		config.settings = &settings;
	load_ns = cpu_ns();
	triage = scap_triage_open(&config, &error);
	load_ns = cpu_ns() - load_ns;
	for (int i = 0; triage && i < 2; i++)
		scanners[i] = scap_scanner_create(triage, &error);
	if (!scanners[0] || !scanners[1] || !read_trace(argv[1], &error)) {
		fprintf(stderr, "triage_scan: %s\n", error.text);
		return EXIT_FAILURE;
	}
	putchar('{');
	time_scans(scanners[0], false, "");
	time_scans(scanners[1], true, "clear_");
	printf("\"literals\":%u,\"load_ns\":%" PRIu64 ",\"packets\":%zu,\"skip_ns\":%" PRIu64 "}\n",
	       scap_triage_literals(triage), load_ns, tail_count, time_ciphertext_test());
	for (int i = 0; i < 2; i++)
		scap_scanner_destroy(scanners[i]);
	scap_triage_close(triage);
	scap_paths_free(&settings);
	return EXIT_SUCCESS;
}
