/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/agent/traffic.h"

#include <linux/if_ether.h>
#include <signal.h>
#include <stdio.h>
#include <xxhash.h>

#include "lib/base/expression.h"
#include "lib/base/system.h"
#include "lib/source/source.h"
#include "tools/ctl/text.h"

#define OFFERS_PER_CHECK 1024
#define MARKED_PAYLOAD 64

static volatile sig_atomic_t is_stopped;

static void stop(int number)
{
	(void)number;
	is_stopped = 1;
}

void traffic_catch_stop(void)
{
	sigset_t none;

	sigaction(SIGTERM, &(struct sigaction){ .sa_handler = stop, .sa_flags = SA_RESTART }, NULL);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

bool traffic_set_link(struct traffic *traffic, int datalink)
{
	struct scap_error error;

	if (traffic->datalink == datalink)
		return true;
	traffic->datalink = datalink;
	/* Not the engine's own dialect, since every sensor must find the same flow in a packet. */
	traffic->decoder = scap_source_decoder(datalink, &SCAP_USUAL_DIALECT);
	return !*traffic->expression ||
	       scap_expression_compile(&traffic->filter, "BPF expression", traffic->expression,
				       datalink, &error) ||
	       ctl_say("%s", error.text);
}

static bool goes_on(struct traffic *traffic)
{
	if (traffic->passed_ns >= traffic->until_ns)
		return false;
	if (is_stopped)
		traffic->cut_short = "stopped";
	else if (scap_clock_ns(CLOCK_PROCESS_CPUTIME_ID) > traffic->budget_ns)
		traffic->cut_short = "budget";
	return !traffic->cut_short;
}

/* An archive does not remember that the kernel had stripped a tag, which a live filter ignores. */
static bool passes_filter(const struct traffic *traffic, struct scap_frame frame)
{
	if (traffic->decoder.link == SCAP_LINK_ETHERNET &&
	    frame.captured_len >= ETH_HLEN + SCAP_VLAN_TAG_LEN) {
		uint16_t type = scap_get16(frame.data + 2 * ETH_ALEN);

		if (type == ETH_P_8021Q || type == ETH_P_8021AD)
			frame.flags |= SCAP_FRAME_TAG_RESTORED;
	}
	return scap_filter_matches(&traffic->filter, &frame);
}

bool traffic_offer(struct traffic *traffic, const struct scap_frame *frame, uint64_t order_ns)
{
	struct scap_packet packet;

	if (order_ns >= traffic->until_ns)
		return traffic_pass(traffic, order_ns);
	traffic->passed_ns = SCAP_MAX(traffic->passed_ns, order_ns);
	if (++traffic->offers % OFFERS_PER_CHECK == 0 && !traffic_pass(traffic, order_ns))
		return false;
	if (order_ns < traffic->from_ns || !passes_filter(traffic, *frame))
		return true;
	scap_decode(&traffic->decoder, frame->data, frame->captured_len, frame->wire_len, &packet);
	return traffic->sink->take(traffic, frame, &packet);
}

bool traffic_pass(struct traffic *traffic, uint64_t time_ns)
{
	traffic->passed_ns = SCAP_MAX(traffic->passed_ns, SCAP_MIN(time_ns, traffic->until_ns));
	if (traffic->sink->pass)
		traffic->sink->pass(traffic);
	fflush(stdout);
	return goes_on(traffic);
}

uint64_t traffic_mark(const struct scap_frame *frame, const struct scap_packet *packet)
{
	bool has_flow = packet->flags & SCAP_PACKET_FLOW;
	bool is_tcp = has_flow && packet->key.protocol == SCAP_PROTO_TCP;
	uint32_t end = SCAP_MIN(packet->end_at, frame->captured_len);
	uint32_t at = has_flow ? SCAP_MIN(packet->payload_at, end) : end - SCAP_MIN(end, 8);
	uint8_t fields[12] = { 0 };

	if (packet->flags & SCAP_PACKET_HOSTS && packet->key.ip_version == 4)
		scap_put16(fields, scap_get16(frame->data + packet->ip_at + 4));
	if (is_tcp) {
		fields[2] = packet->tcp_flags & SCAP_TCP_CONTROL;
		scap_put32(fields + 4, packet->seq);
		scap_put32(fields + 8, packet->ack);
	}
	return XXH3_64bits_withSeed(frame->data + at, SCAP_MIN(end - at, MARKED_PAYLOAD),
				    XXH3_64bits(fields, sizeof(fields)));
}

union scap_flow_key traffic_direction(const struct scap_packet *packet)
{
	union scap_flow_key key = { .word = { 0 } };

	key.protocol = packet->key.protocol;
	key.ip_version = packet->key.ip_version;
	for (int side = 0; side < 2; side++) {
		key.address[side][0] = packet->key.address[side ^ packet->side][0];
		key.address[side][1] = packet->key.address[side ^ packet->side][1];
		key.port[side] = packet->key.port[side ^ packet->side];
	}
	return key;
}
