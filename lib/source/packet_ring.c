/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/source/packet_ring.h"

#include <errno.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <pcap/dlt.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "lib/source/packet_socket.h"

#define PREFETCH_DISTANCE 4096
#define LAST_BLOCK_WAIT_MS 200

static struct tpacket_hdr_v1 *current_block(const struct scap_packet_ring *ring)
{
	return &((struct tpacket_block_desc *)(ring->blocks +
					       (size_t)ring->block * SCAP_BLOCK_SIZE))
			->hdr.bh1;
}

void scap_packet_ring_count(struct scap_packet_ring *ring)
{
	struct tpacket_stats_v3 stats;
	socklen_t len = sizeof(stats);
	uint64_t before_ns = scap_clock_ns(CLOCK_REALTIME);

	/* Reading resets them. The kernel's packet count includes its drops. */
	if (getsockopt(ring->fd, SOL_PACKET, PACKET_STATISTICS, &stats, &len) != 0)
		return;
	ring->accepted += stats.tp_packets - stats.tp_drops;
	if (stats.tp_drops)
		scap_span_add(&ring->losses->overflowed, stats.tp_drops, ring->counted_ns,
			      scap_clock_ns(CLOCK_REALTIME));
	ring->counted_ns = before_ns;
}

static bool is_filled(const struct tpacket_hdr_v1 *block)
{
	return __atomic_load_n(&block->block_status, __ATOMIC_ACQUIRE) & TP_STATUS_USER;
}

bool scap_packet_ring_open_block(struct scap_packet_ring *ring)
{
	struct tpacket_hdr_v1 *block = current_block(ring);

	if (!is_filled(block))
		return false;
	ring->next_frame =
		ring->blocks + (size_t)ring->block * SCAP_BLOCK_SIZE + block->offset_to_first_pkt;
	ring->frames_left = block->num_pkts;
	scap_packet_ring_count(ring);
	return true;
}

bool scap_packet_ring_release(struct scap_packet_ring *ring)
{
	if (ring->next_frame && !ring->frames_left) {
		__atomic_store_n(&current_block(ring)->block_status, TP_STATUS_KERNEL,
				 __ATOMIC_RELEASE);
		ring->block = (ring->block + 1) % ring->block_count;
		ring->next_frame = NULL;
	}
	return !ring->next_frame;
}

static struct scap_frame frame_of(struct scap_packet_ring *ring, struct tpacket3_hdr *header)
{
	uint8_t *data = (uint8_t *)header + header->tp_mac;
	struct scap_frame frame = {
		.time_ns = header->tp_sec * SCAP_NS_PER_S + header->tp_nsec,
		.captured_len = header->tp_snaplen,
		.wire_len = header->tp_len,
	};

	if (header->tp_status & TP_STATUS_CSUMNOTREADY)
		frame.flags = SCAP_FRAME_CHECKSUM_UNFINISHED;
	else if (header->tp_status & TP_STATUS_CSUM_VALID)
		frame.flags = SCAP_FRAME_CHECKSUM_VALID;
	/* The kernel strips the outer tag. PACKET_RESERVE has left room to put it back. */
	if (header->tp_status & TP_STATUS_VLAN_VALID && ring->restores_tags &&
	    frame.captured_len >= ETH_HLEN) {
		const size_t addresses = (size_t)2 * ETH_ALEN;
		bool typed = header->tp_status & TP_STATUS_VLAN_TPID_VALID;

		data = memmove(data - SCAP_VLAN_TAG_LEN, data, addresses);
		scap_put16(data + addresses, typed ? header->hv1.tp_vlan_tpid : ETH_P_8021Q);
		scap_put16(data + addresses + 2, (uint16_t)header->hv1.tp_vlan_tci);
		frame.captured_len += SCAP_VLAN_TAG_LEN;
		frame.wire_len += SCAP_VLAN_TAG_LEN;
		frame.flags |= SCAP_FRAME_TAG_RESTORED;
		ring->has_seen_tag = true;
	}
	frame.data = data;
	return frame;
}

int scap_packet_ring_take(struct scap_packet_ring *ring, struct scap_frame *frames, int max)
{
	int count = 0;

	for (; count < max && ring->frames_left; count++, ring->frames_left--) {
		struct tpacket3_hdr *header = (struct tpacket3_hdr *)ring->next_frame;

		ring->next_frame += header->tp_next_offset;
		frames[count] = frame_of(ring, header);
		/* Another CPU wrote the ring, and each header says where the next one is. */
		for (uint32_t at = 0; at < header->tp_next_offset; at += 64)
			__builtin_prefetch((const uint8_t *)header + PREFETCH_DISTANCE + at);
	}
	ring->consumed += (uint64_t)count;
	if (count)
		ring->last_frame_ns = frames[count - 1].time_ns;
	return count;
}

bool scap_packet_ring_has_ended(struct scap_packet_ring *ring, bool still_fills)
{
	if (!ring->is_ending)
		ring->ending_ms = scap_clock_ms();
	ring->is_ending = true;
	scap_packet_ring_count(ring);
	if (ring->consumed < ring->accepted &&
	    (scap_clock_ms() - ring->ending_ms < LAST_BLOCK_WAIT_MS ||
	     (!still_fills && is_filled(current_block(ring)))))
		return false;
	scap_span_add(&ring->losses->unread,
		      ring->accepted - SCAP_MIN(ring->consumed, ring->accepted),
		      ring->last_frame_ns, ring->counted_ns);
	return true;
}

bool scap_packet_ring_has_slack(const struct scap_packet_ring *ring)
{
	size_t ahead = (ring->block + ring->block_count / 3) % ring->block_count;
	struct tpacket_block_desc *block =
		(struct tpacket_block_desc *)(ring->blocks + ahead * SCAP_BLOCK_SIZE);

	return !is_filled(&block->hdr.bh1);
}

static bool set_option(int fd, int option, int value)
{
	return setsockopt(fd, SOL_PACKET, option, &value, sizeof(value)) == 0;
}

bool scap_packet_ring_open(struct scap_packet_ring *ring, const struct scap_interface *interface,
			   size_t size, struct scap_ring_losses *losses, struct scap_error *error)
{
	const char *name = interface->name;
	struct tpacket_req3 request = {
		.tp_block_size = SCAP_BLOCK_SIZE,
		.tp_block_nr = (unsigned int)(size / SCAP_BLOCK_SIZE),
		.tp_frame_size = SCAP_BLOCK_SIZE,
		.tp_frame_nr = (unsigned int)(size / SCAP_BLOCK_SIZE),
		.tp_retire_blk_tov = SCAP_BLOCK_TIMEOUT_MS,
	};
	void *blocks;

	*ring = (struct scap_packet_ring){ .fd = scap_packet_socket_open(),
					   .restores_tags = interface->datalink == DLT_EN10MB,
					   .block_count = request.tp_block_nr,
					   .losses = losses };
	if (ring->fd < 0)
		return scap_fail(error, "cannot capture on %s: %m%s", name,
				 errno == EPERM ? "; run as root, or grant CAP_NET_RAW" : "");
	/* Loopback shows each packet twice: leaving and arriving. */
	if (!set_option(ring->fd, PACKET_VERSION, TPACKET_V3) ||
	    !set_option(ring->fd, PACKET_RESERVE, SCAP_VLAN_TAG_LEN) ||
	    (interface->loopback && !set_option(ring->fd, PACKET_IGNORE_OUTGOING, 1)))
		return scap_fail(error, "cannot set up the socket on %s: %m", name);
	if (setsockopt(ring->fd, SOL_PACKET, PACKET_RX_RING, &request, sizeof(request)) != 0)
		return scap_fail(error, "cannot get a %zu MiB ring on %s: %m; lower memory",
				 size >> 20, name);
	blocks = mmap(NULL, (size_t)ring->block_count * SCAP_BLOCK_SIZE, PROT_READ | PROT_WRITE,
		      MAP_SHARED, ring->fd, 0);
	if (blocks == MAP_FAILED)
		return scap_fail(error, "cannot map the ring on %s: %m", name);
	ring->blocks = blocks;
	return true;
}

void scap_packet_ring_close(struct scap_packet_ring *ring)
{
	if (ring->blocks)
		munmap(ring->blocks, (size_t)ring->block_count * SCAP_BLOCK_SIZE);
	if (ring->fd >= 0)
		close(ring->fd);
}
