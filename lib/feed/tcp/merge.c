/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/tcp/merge.h"

#include <string.h>

#include "core/checksum.h"
#include "lib/feed/store/cold.h"

struct run {
	int length; /* in packets, ACKs included */
	int segments;
	int last_data, last_ack; /* positions; last_ack is 0 if there is none */
	uint32_t bytes;
};

static struct scap_held_packet *held(struct scap_feed_packet *packet)
{
	return (struct scap_held_packet *)packet;
}

static bool is_ipv4(const struct scap_held_packet *packet)
{
	return packet->data[packet->ip_at] >> 4 == 4;
}

/* The same link header, traffic class, flow label and DF bit. The TTL has been checked. */
static bool looks_alike(const struct scap_held_packet *a, const struct scap_held_packet *b)
{
	size_t ip_at = a->ip_at;

	if (ip_at != b->ip_at || a->payload_at != b->payload_at)
		return false;
	if (!is_ipv4(a))
		return memcmp(a->data, b->data, ip_at + 4) == 0;
	return memcmp(a->data, b->data, ip_at + 2) == 0 && a->data[ip_at + 6] == b->data[ip_at + 6];
}

static struct run find_run(struct scap_feed_packet **packets, int count)
{
	const struct scap_held_packet *first = held(packets[0]);
	struct run run = { .length = 1, .segments = 1, .bytes = first->segment.len };

	for (; run.length < count; run.length++) {
		const struct scap_held_packet *next = held(packets[run.length]);
		const struct scap_segment *segment = &next->segment;
		int64_t end = first->segment.offset + run.bytes;

		if (next->flow != first->flow || next->serial != first->serial || !next->mergeable)
			break;
		if (segment->side != first->segment.side) {
			if (next->mergeable != SCAP_MERGEABLE_ACK || segment->acked > end ||
			    (run.last_ack && !looks_alike(held(packets[run.last_ack]), next)))
				break;
			run.last_ack = run.length;
			continue;
		}
		if (next->mergeable == SCAP_MERGEABLE_ACK ||
		    held(packets[run.last_data])->mergeable != SCAP_MERGEABLE_FULL ||
		    segment->offset != end || segment->acked != first->segment.acked ||
		    run.bytes + segment->len > first->room || !looks_alike(first, next))
			break;
		run.last_data = run.length;
		run.bytes += segment->len;
		run.segments++;
	}
	return run;
}

/* The headers are the last segment's, with the first one's sequence number. */
static void fix_headers(uint8_t *frame, const struct scap_held_packet *last, uint32_t bytes,
			uint16_t payload_sum, uint8_t flags)
{
	uint32_t ip_len = is_ipv4(last) ? 20 : 40,
		 tcp_len = last->payload_at - last->ip_at - ip_len;
	uint8_t *ip = frame + last->ip_at, *tcp = ip + ip_len;
	uint32_t sum = (uint32_t)payload_sum + SCAP_PROTO_TCP + tcp_len + bytes;

	if (is_ipv4(last)) {
		scap_put16(ip + 2, (uint16_t)(ip_len + tcp_len + bytes));
		scap_put16(ip + 10, 0);
		scap_put16(ip + 10, (uint16_t)~scap_sum(ip, ip_len));
		sum += scap_sum(ip + 12, 8);
	} else {
		scap_put16(ip + 4, (uint16_t)(tcp_len + bytes));
		sum += scap_sum(ip + 8, 32);
	}
	scap_put32(tcp + 4, scap_get32(tcp + 4) - (bytes - last->segment.len));
	tcp[13] = flags;
	scap_put16(tcp + SCAP_TCP_CHECKSUM_AT, 0);
	scap_put16(tcp + SCAP_TCP_CHECKSUM_AT,
		   (uint16_t)~scap_sum_fold(sum + scap_sum(tcp, tcp_len)));
}

static void build(struct scap_feed_packet **packets, const struct run *run,
		  struct scap_merged *merged)
{
	const struct scap_held_packet *last = held(packets[run->last_data]);
	uint32_t at = 0, sum = 0;
	uint8_t flags = 0;

	for (int i = 0; i <= run->last_data; i++) {
		const struct scap_held_packet *packet = held(packets[i]);

		if (!packet->segment.len)
			continue;
		memcpy(merged->data + last->payload_at + at, packet->data + packet->payload_at,
		       packet->segment.len);
		/* At an odd offset, every byte changes its place in its word. */
		sum += at % 2 ? __builtin_bswap16(packet->payload_sum) : packet->payload_sum;
		at += packet->segment.len;
		flags |= packet->segment.tcp_flags;
	}
	memcpy(merged->data, last->data, last->payload_at);
	fix_headers(merged->data, last, run->bytes, scap_sum_fold(sum), flags);
	merged->view = last->view;
	merged->view.frame.data = merged->data;
	merged->view.frame.captured_len = merged->view.frame.wire_len =
		last->payload_at + run->bytes;
}

static void move_to_end(struct scap_feed_packet **packets, int from, int end)
{
	struct scap_feed_packet *moved = packets[from];

	for (int i = from; i < end - 1; i++)
		packets[i] = packets[i + 1];
	packets[end - 1] = moved;
}

int scap_merge(struct scap_feed_packet **packets, int count, int spared, struct scap_merged *merged)
{
	struct run run;

	if (held(packets[0])->mergeable != SCAP_MERGEABLE_FULL)
		return 0;
	run = find_run(packets, count);
	for (; spared && run.segments > 1; spared--)
		run = find_run(packets, run.last_data);
	if (run.segments < 2)
		return 0;
	build(packets, &run, merged);
	if (run.last_ack) {
		move_to_end(packets, run.last_ack, run.length--);
		run.last_data -= run.last_ack < run.last_data;
	}
	/* A verdict on the merged segment is taken to be about the last packet that it stands for.
	 */
	move_to_end(packets, run.last_data, run.length);
	for (int i = 0; i < run.length; i++)
		held(packets[i])->reason = SCAP_REASON_MERGED;
	return run.length;
}
