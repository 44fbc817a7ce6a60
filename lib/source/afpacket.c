/* SPDX-License-Identifier: GPL-2.0-only */
/* The live back end: one TPACKET_V3 ring, whose blocks go back to the kernel as soon as read. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <pcap/dlt.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "lib/source/cut_filter.h"
#include "lib/source/cut_program.h"
#include "lib/source/group.h"
#include "lib/source/source.h"

/* A block holds a 64 KiB GRO frame. A partly filled one is handed over after the timeout. */
#define BLOCK_SIZE (128 * 1024U)
#define BLOCK_TIMEOUT_MS 10
#define MAX_FRAME_LEN (BLOCK_SIZE - 256)
#define PREFETCH_DISTANCE 2048
#define LINK_CHECK_MS 250
#define LAST_BLOCK_WAIT_MS 200

struct afpacket_source {
	struct scap_source source;
	struct scap_group group;
	struct scap_interface *interface; /* its first, and with XDP its only one */
	struct scap_cut_program program;
	bool xdp;
	bool tags_checked;
	int fd;
	int interrupt_fd;
	atomic_bool interrupted;
	bool muted;
	bool still_fills; /* muting has failed, so only the time bounds a stop */
	uint32_t muted_ms;
	uint32_t link_checked_ms;

	uint8_t *ring;
	uint32_t block_count;
	uint32_t block;	     /* the one being read, or the next to be filled */
	uint8_t *next_frame; /* NULL between blocks */
	uint32_t frames_left;
	uint64_t accepted; /* into the ring, by the kernel's count */
	uint64_t consumed;
	uint64_t counted_ns; /* when the kernel's counts were last read */
	uint64_t last_frame_ns;
};

static struct tpacket_hdr_v1 *current_block(const struct afpacket_source *live)
{
	return &((struct tpacket_block_desc *)(live->ring + (size_t)live->block * BLOCK_SIZE))
			->hdr.bh1;
}

static void collect_statistics(struct afpacket_source *live)
{
	struct tpacket_stats_v3 stats;
	socklen_t len = sizeof(stats);
	uint64_t before_ns = scap_clock_ns(CLOCK_REALTIME);

	/* Reading resets them. The kernel's packet count includes its drops. */
	if (getsockopt(live->fd, SOL_PACKET, PACKET_STATISTICS, &stats, &len) != 0)
		return;
	live->accepted += stats.tp_packets - stats.tp_drops;
	if (stats.tp_drops)
		scap_span_add(&live->source.overflowed, stats.tp_drops, live->counted_ns,
			      scap_clock_ns(CLOCK_REALTIME));
	live->counted_ns = before_ns;
}

static bool is_filled(const struct tpacket_hdr_v1 *block)
{
	return __atomic_load_n(&block->block_status, __ATOMIC_ACQUIRE) & TP_STATUS_USER;
}

static bool open_block(struct afpacket_source *live)
{
	struct tpacket_hdr_v1 *block = current_block(live);

	if (!is_filled(block))
		return false;
	live->next_frame =
		live->ring + (size_t)live->block * BLOCK_SIZE + block->offset_to_first_pkt;
	live->frames_left = block->num_pkts;
	collect_statistics(live);
	return true;
}

static void close_block(struct afpacket_source *live)
{
	__atomic_store_n(&current_block(live)->block_status, TP_STATUS_KERNEL, __ATOMIC_RELEASE);
	live->block = (live->block + 1) % live->block_count;
	live->next_frame = NULL;
}

static struct scap_frame frame_of(const struct afpacket_source *live, struct tpacket3_hdr *header)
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
	if (header->tp_status & TP_STATUS_VLAN_VALID && live->source.datalink == DLT_EN10MB &&
	    frame.captured_len >= ETH_HLEN) {
		const size_t addresses = (size_t)2 * ETH_ALEN;
		bool typed = header->tp_status & TP_STATUS_VLAN_TPID_VALID;

		data = memmove(data - SCAP_VLAN_TAG_LEN, data, addresses);
		scap_put16(data + addresses, typed ? header->hv1.tp_vlan_tpid : ETH_P_8021Q);
		scap_put16(data + addresses + 2, (uint16_t)header->hv1.tp_vlan_tci);
		frame.captured_len += SCAP_VLAN_TAG_LEN;
		frame.wire_len += SCAP_VLAN_TAG_LEN;
		frame.flags |= SCAP_FRAME_TAG_RESTORED;
	}
	frame.data = data;
	return frame;
}

/* Swaps the filter for one that drops everything, after which the counts are final. */
static void mute(struct afpacket_source *live)
{
	struct sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
	struct sock_fprog program = { 1, &drop };

	live->still_fills =
		setsockopt(live->fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)) != 0;
	live->muted = true;
	live->muted_ms = scap_clock_ms();
}

static bool has_ended(struct afpacket_source *live)
{
	if (!live->muted)
		mute(live);
	collect_statistics(live);
	if (live->consumed < live->accepted &&
	    (scap_clock_ms() - live->muted_ms < LAST_BLOCK_WAIT_MS ||
	     (!live->still_fills && is_filled(current_block(live)))))
		return false;
	scap_span_add(&live->source.unread,
		      live->accepted - SCAP_MIN(live->consumed, live->accepted),
		      live->last_frame_ns, live->counted_ns);
	return true;
}

static bool check_link(struct afpacket_source *live, struct scap_error *error)
{
	int index = live->interface->index;
	struct scap_error why_not;

	/* A check may replace the filter, which must stay the one that mutes. */
	if (live->muted || scap_clock_ms() - live->link_checked_ms < LINK_CHECK_MS / 2)
		return true;
	live->link_checked_ms = scap_clock_ms();
	if (!scap_group_check(&live->group, live->fd, error))
		return false;
	if (live->xdp && live->interface->index != index &&
	    !scap_cut_program_attach_xdp(&live->program, live->interface->name, &why_not))
		scap_log(live->interface->log, SCAP_LOG_WARNING,
			 "%s: cannot attach XDP again (%s); cutting flows in user space instead",
			 live->interface->name, why_not.text);
	return true;
}

/* An error wakes every poll until it is read, and one that keeps coming back must not spin us. */
static void take_error(struct afpacket_source *live)
{
	int pending = 0;
	socklen_t len = sizeof(pending);

	if (getsockopt(live->fd, SOL_SOCKET, SO_ERROR, &pending, &len) != 0)
		pending = errno;
	scap_interface_note_error(live->interface, pending ? pending : EIO);
	poll(NULL, 0, BLOCK_TIMEOUT_MS);
}

static bool wait_for_block(struct afpacket_source *live, int timeout_ms, struct scap_error *error)
{
	struct pollfd events[] = { { live->fd, POLLIN, 0 }, { live->interrupt_fd, POLLIN, 0 } };

	if (live->muted)
		timeout_ms = BLOCK_TIMEOUT_MS;
	if (poll(events, live->muted ? 1 : 2, timeout_ms) < 0 && errno != EINTR)
		return scap_fail(error, "cannot wait for %s: %m", live->interface->name);
	if (events[0].revents & POLLERR)
		take_error(live);
	if (events[0].revents & POLLIN && live->interface->state == SCAP_INTERFACE_UP)
		return true;
	collect_statistics(live);
	return check_link(live, error);
}

/* XDP would take a frame whose tag the card has stripped for one of an untagged flow. */
static void check_tags(struct afpacket_source *live)
{
	live->tags_checked = true;
	if (live->source.decoder.dialect.omits & SCAP_OMIT_VLANS ||
	    !scap_interface_strips_tags(live->interface, live->fd))
		return;
	live->program.table->link = SCAP_LINK_UNKNOWN;
	scap_log(
		live->interface->log, SCAP_LOG_WARNING,
		"%s strips VLAN tags before XDP sees them; cutting flows in user space instead. Run \"ethtool -K %s rxvlan off\" and restart",
		live->interface->name, live->interface->name);
}

static int afpacket_read(struct scap_source *source, struct scap_frame *frames, int max,
			 int timeout_ms, struct scap_error *error)
{
	struct afpacket_source *live = (struct afpacket_source *)source;
	int count = 0;

	if (live->next_frame && !live->frames_left)
		close_block(live);
	if (!live->next_frame) {
		if (live->interrupted && has_ended(live))
			return SCAP_SOURCE_END;
		/* One busy member must not hide that another is gone. */
		if (live->group.count > 1 && !check_link(live, error))
			return SCAP_SOURCE_FAILED;
		if (!open_block(live)) {
			if (!wait_for_block(live, SCAP_MIN(timeout_ms, LINK_CHECK_MS), error))
				return SCAP_SOURCE_FAILED;
			if (!open_block(live))
				return 0;
		}
	}
	for (; count < max && live->frames_left; count++, live->frames_left--) {
		struct tpacket3_hdr *header = (struct tpacket3_hdr *)live->next_frame;

		live->next_frame += header->tp_next_offset;
		frames[count] = frame_of(live, header);
		if (live->xdp && !live->tags_checked &&
		    frames[count].flags & SCAP_FRAME_TAG_RESTORED)
			check_tags(live);
		/* Another CPU wrote the ring, and each header says where the next one is. */
		for (uint32_t at = 0; at < header->tp_next_offset; at += 64)
			__builtin_prefetch((const uint8_t *)header + PREFETCH_DISTANCE + at);
	}
	live->consumed += (uint64_t)count;
	if (count)
		live->last_frame_ns = frames[count - 1].time_ns;
	return count;
}

static bool afpacket_start(struct scap_source *source, struct scap_error *error)
{
	struct afpacket_source *live = (struct afpacket_source *)source;

	live->counted_ns = live->last_frame_ns = scap_clock_ns(CLOCK_REALTIME);
	return scap_group_bind(&live->group, live->fd, error);
}

static void afpacket_interrupt(struct scap_source *source)
{
	struct afpacket_source *live = (struct afpacket_source *)source;

	live->interrupted = true;
	eventfd_write(live->interrupt_fd, 1);
}

/* The ring is less than a third full. */
static bool afpacket_has_slack(const struct scap_source *source)
{
	const struct afpacket_source *live = (const struct afpacket_source *)source;
	size_t ahead = (live->block + live->block_count / 3) % live->block_count;
	struct tpacket_block_desc *block =
		(struct tpacket_block_desc *)(live->ring + ahead * BLOCK_SIZE);

	return !is_filled(&block->hdr.bh1);
}

static void afpacket_close(struct scap_source *source)
{
	struct afpacket_source *live = (struct afpacket_source *)source;

	if (live->ring)
		munmap(live->ring, (size_t)live->block_count * BLOCK_SIZE);
	if (live->fd >= 0)
		close(live->fd);
	if (live->interrupt_fd >= 0)
		close(live->interrupt_fd);
	scap_cut_filter_close(source->cut_filter);
	scap_cut_program_close(&live->program);
	free(live);
}

static const struct scap_source_ops afpacket_ops = {
	.start = afpacket_start,
	.read = afpacket_read,
	.interrupt = afpacket_interrupt,
	.has_slack = afpacket_has_slack,
	.close = afpacket_close,
};

static bool set_option(int fd, int option, int value)
{
	return setsockopt(fd, SOL_PACKET, option, &value, sizeof(value)) == 0;
}

static bool open_ring(struct afpacket_source *live, size_t size, struct scap_error *error)
{
	const char *name = live->interface->name;
	struct tpacket_req3 request = {
		.tp_block_size = BLOCK_SIZE,
		.tp_block_nr = (unsigned int)(size / BLOCK_SIZE),
		.tp_frame_size = BLOCK_SIZE,
		.tp_frame_nr = (unsigned int)(size / BLOCK_SIZE),
		.tp_retire_blk_tov = BLOCK_TIMEOUT_MS,
	};
	void *ring;

	/* Protocol 0 receives nothing until start, so loading rules does not overflow the ring. */
	live->fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
	if (live->fd < 0)
		return scap_fail(error, "cannot capture on %s: %m%s", name,
				 errno == EPERM ? "; run as root, or grant CAP_NET_RAW" : "");
	live->interrupt_fd = eventfd(0, EFD_CLOEXEC);
	/* Loopback shows each packet twice: leaving and arriving. */
	if (live->interrupt_fd < 0 || !set_option(live->fd, PACKET_VERSION, TPACKET_V3) ||
	    !set_option(live->fd, PACKET_RESERVE, SCAP_VLAN_TAG_LEN) ||
	    (live->interface->loopback && !set_option(live->fd, PACKET_IGNORE_OUTGOING, 1)))
		return scap_fail(error, "cannot set up the socket on %s: %m", name);
	if (setsockopt(live->fd, SOL_PACKET, PACKET_RX_RING, &request, sizeof(request)) != 0)
		return scap_fail(error, "cannot get a %zu MiB ring on %s: %m; lower memory",
				 size >> 20, name);
	live->block_count = request.tp_block_nr;
	ring = mmap(NULL, (size_t)live->block_count * BLOCK_SIZE, PROT_READ | PROT_WRITE,
		    MAP_SHARED, live->fd, 0);
	if (ring == MAP_FAILED)
		return scap_fail(error, "cannot map the ring on %s: %m", name);
	live->ring = ring;
	return true;
}

static bool attach_program(struct afpacket_source *live, const struct scap_source_config *config,
			   struct scap_error *error)
{
	struct scap_error why_not;

	if (live->xdp &&
	    !scap_cut_program_attach_xdp(&live->program, live->interface->name, &why_not))
		return scap_fail(error, "backend xdp: cannot attach to %s: %s", config->name,
				 why_not.text);
	if (!live->xdp && !scap_cut_program_attach_socket(&live->program, live->fd, &why_not)) {
		scap_log(config->log, SCAP_LOG_WARNING,
			 "%s: no eBPF filter (%s); cutting flows in user space instead",
			 config->name, why_not.text);
		return true;
	}
	live->group.filtered = live->program.members;
	if (!live->xdp)
		live->source.cutter = "in the kernel with eBPF";
	else if (live->program.generic)
		live->source.cutter = "with generic XDP, which the driver cannot run itself";
	else
		live->source.cutter = "in the driver with XDP";
	live->source.cut_filter = scap_cut_filter_adopt(live->program.table, &config->secret,
							&live->source.decoder, error);
	return live->source.cut_filter != NULL;
}

static bool set_up(struct afpacket_source *live, const struct scap_source_config *config,
		   struct scap_error *error)
{
	if (!scap_group_find(&live->group, config->name, config->promiscuous, config->log, error))
		return false;
	if (live->xdp && live->interface->datalink != DLT_EN10MB)
		return scap_fail(error, "backend xdp: %s is not an Ethernet interface",
				 config->name);
	scap_source_set_link(&live->source, live->interface->datalink, &config->dialect);
	return open_ring(live, config->ring_size, error) &&
	       (!config->kernel_filter || attach_program(live, config, error));
}

struct scap_source *scap_afpacket_open(const struct scap_source_config *config,
				       struct scap_error *error)
{
	struct afpacket_source *live = calloc(1, sizeof(*live));

	if (!live) {
		scap_fail(error, "out of memory");
		return NULL;
	}
	live->fd = live->interrupt_fd = -1;
	live->xdp = config->backend == SCAP_BACKEND_XDP && config->mirror;
	live->interface = live->group.members;
	if (!set_up(live, config, error)) {
		afpacket_close(&live->source);
		return NULL;
	}
	live->source.ops = &afpacket_ops;
	live->source.backend = live->xdp ? "xdp" : "afpacket";
	live->source.live = true;
	live->source.interfaces = live->group.members;
	live->source.interface_count = live->group.count;
	live->source.snaplen = MAX_FRAME_LEN;
	return &live->source;
}
