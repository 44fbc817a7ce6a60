/* SPDX-License-Identifier: GPL-2.0-only */
/* The AF_PACKET back end: one ring behind a socket filter, or several in a fanout group. */
#include <errno.h>
#include <linux/if_ether.h>
#include <pcap/dlt.h>
#include <poll.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "lib/source/cut_filter.h"
#include "lib/source/fanout.h"
#include "lib/source/group.h"
#include "lib/source/link_watch.h"
#include "lib/source/packet_socket.h"

#define MAX_FRAME_LEN (SCAP_BLOCK_SIZE - 256)

struct afpacket_source {
	struct scap_source source;
	struct scap_group group;
	struct scap_interface *interface; /* its first, and with XDP its only one */
	struct scap_cut_program program;  /* the socket filter or the fanout program */
	struct scap_cut_program xdp_program;
	struct scap_link_watch watch;
	int sink_fd; /* -1 without a fanout group */
	bool xdp;
	atomic_bool has_seen_tag;
	bool tags_checked;
	bool still_fills; /* muting has failed; written before the watch says muted */
	struct scap_packet_ring rings[SCAP_MAX_RINGS];
};

/* XDP would take a frame whose tag the card has stripped for one of an untagged flow. */
static void check_tags(struct afpacket_source *live)
{
	live->tags_checked = true;
	if (live->source.decoder.dialect.omits & SCAP_OMIT_VLANS ||
	    !scap_interface_strips_tags(live->interface, live->rings[0].fd))
		return;
	live->xdp_program.table->link = SCAP_LINK_UNKNOWN;
	scap_log(
		live->interface->log, SCAP_LOG_WARNING,
		"%s strips VLAN tags before XDP sees them; cutting flows in user space instead. Run \"ethtool -K %s rxvlan off\" and restart",
		live->interface->name, live->interface->name);
}

static bool check_link(void *context, struct scap_error *error)
{
	struct afpacket_source *live = context;
	int index = live->interface->index;
	struct scap_error why_not;

	if (!scap_group_check(&live->group, live->rings[0].fd, error))
		return false;
	if (live->has_seen_tag && !live->tags_checked)
		check_tags(live);
	if (live->xdp && live->interface->index != index && live->interface->index > 0 &&
	    !scap_cut_program_attach_xdp(&live->xdp_program, live->interface->name, &why_not))
		scap_log(live->interface->log, SCAP_LOG_WARNING,
			 "%s: cannot attach XDP again (%s); cutting flows in user space instead",
			 live->interface->name, why_not.text);
	return true;
}

/* After this the kernel's counts are final. */
static void mute(void *context)
{
	struct afpacket_source *live = context;

	if (live->group.is_fanned_out)
		scap_group_shut_out(&live->group);
	else
		live->still_fills = !scap_packet_socket_mute(live->rings[0].fd);
}

/* An error wakes every poll until it is read, and one that keeps coming back must not spin us. */
static void take_error(struct afpacket_source *live, int fd)
{
	int pending = scap_packet_socket_take_error(fd);

	scap_interface_note_error(live->interface, pending ? pending : EIO);
	scap_link_watch_wake(&live->watch);
	poll(NULL, 0, SCAP_BLOCK_TIMEOUT_MS);
}

static bool wait_for_block(struct afpacket_source *live, struct scap_packet_ring *ring,
			   int timeout_ms, struct scap_error *error)
{
	struct pollfd events[] = { { ring->fd, POLLIN, 0 }, { live->watch.ended_fd, POLLIN, 0 } };

	if (ring->is_ending)
		timeout_ms = SCAP_BLOCK_TIMEOUT_MS;
	if (poll(events, ring->is_ending ? 1 : 2, timeout_ms) < 0 && errno != EINTR)
		return scap_fail(error, "cannot wait for %s: %m", live->interface->name);
	if (events[0].revents & POLLERR)
		take_error(live, ring->fd);
	if (!(events[0].revents & POLLIN))
		scap_packet_ring_count(ring);
	return true;
}

/* Returns 1 if a block is open, and otherwise what read does. */
static int next_block(struct afpacket_source *live, struct scap_packet_ring *ring, int timeout_ms,
		      struct scap_error *error)
{
	enum scap_watch_state state = scap_link_watch_state(&live->watch, error);

	if (state >= SCAP_WATCH_MUTED && scap_packet_ring_has_ended(ring, live->still_fills))
		return state == SCAP_WATCH_MUTED ? SCAP_SOURCE_END : SCAP_SOURCE_FAILED;
	if (scap_packet_ring_open_block(ring))
		return 1;
	if (!wait_for_block(live, ring, timeout_ms, error))
		return SCAP_SOURCE_FAILED;
	return scap_packet_ring_open_block(ring);
}

static int afpacket_read(struct scap_source *source, unsigned int index, struct scap_frame *frames,
			 int max, int timeout_ms, struct scap_error *error)
{
	struct afpacket_source *live = (struct afpacket_source *)source;
	struct scap_packet_ring *ring = &live->rings[index];
	int count = scap_packet_ring_release(ring) ? next_block(live, ring, timeout_ms, error) : 1;

	if (count <= 0)
		return count;
	count = scap_packet_ring_take(ring, frames, max);
	if (live->xdp && ring->has_seen_tag && !live->has_seen_tag) {
		live->has_seen_tag = true;
		scap_link_watch_wake(&live->watch);
	}
	return count;
}

static bool afpacket_start(struct scap_source *source, struct scap_error *error)
{
	struct afpacket_source *live = (struct afpacket_source *)source;
	uint64_t now_ns = scap_clock_ns(CLOCK_REALTIME);

	for (unsigned int i = 0; i < source->ring_count; i++)
		live->rings[i].counted_ns = live->rings[i].last_frame_ns = now_ns;
	return scap_group_bind(&live->group, live->rings[0].fd, error);
}

static void afpacket_interrupt(struct scap_source *source)
{
	scap_link_watch_interrupt(&((struct afpacket_source *)source)->watch);
}

static bool afpacket_has_slack(const struct scap_source *source, unsigned int ring)
{
	return scap_packet_ring_has_slack(&((const struct afpacket_source *)source)->rings[ring]);
}

static bool afpacket_is_empty(struct scap_source *source, unsigned int index)
{
	struct scap_packet_ring *ring = &((struct afpacket_source *)source)->rings[index];

	scap_packet_ring_count(ring);
	return ring->consumed >= ring->accepted;
}

/* The kernel renumbers a group when a socket leaves, so the sink goes last. */
static void close_rings(struct afpacket_source *live)
{
	while (live->source.ring_count)
		scap_packet_ring_close(&live->rings[--live->source.ring_count]);
	if (live->sink_fd >= 0)
		close(live->sink_fd);
	scap_cut_program_close(&live->program);
}

static void afpacket_close(struct scap_source *source)
{
	struct afpacket_source *live = (struct afpacket_source *)source;

	scap_link_watch_close(&live->watch);
	scap_cut_filter_close(source->cut_filter);
	close_rings(live);
	scap_group_close(&live->group);
	scap_cut_program_close(&live->xdp_program);
	scap_memory_release(live, sizeof(*live));
}

static const struct scap_source_ops afpacket_ops = {
	.start = afpacket_start,
	.read = afpacket_read,
	.interrupt = afpacket_interrupt,
	.has_slack = afpacket_has_slack,
	.is_empty = afpacket_is_empty,
	.close = afpacket_close,
};

static bool open_rings(struct afpacket_source *live, unsigned int count, size_t total_size,
		       struct scap_error *error)
{
	for (unsigned int i = 0; i < count; i++) {
		live->source.ring_count++;
		if (!scap_packet_ring_open(&live->rings[i], live->interface, total_size / count,
					   &live->source.losses[i], error))
			return false;
	}
	return true;
}

static bool fan_out(struct afpacket_source *live, const struct scap_source_config *config,
		    struct scap_error *error)
{
	const struct scap_decoder *decoder = &live->source.decoder;
	struct scap_fanout_map *map;

	if (!config->kernel_filter)
		return scap_fail(error, "the kernel filter is off");
	/* How much of another header the kernel has taken off depends on the packet. */
	if (decoder->link != SCAP_LINK_ETHERNET && decoder->link != SCAP_LINK_RAW)
		return scap_fail(error, "the link is neither Ethernet nor raw IP");
	for (unsigned int i = 0; i < live->group.count; i++)
		if (scap_interface_reinserts_tags(&live->group.members[i]))
			return scap_fail(error, "%s has reorder_hdr off",
					 live->group.members[i].name);
	if (!scap_source_fits_rings(config, SCAP_AFPACKET_LEAST_RING, error) ||
	    !scap_cut_program_load_fanout(&live->program, error) ||
	    !open_rings(live, config->rings, config->ring_size, error))
		return false;
	map = live->program.fanout;
	map->link_header_len = decoder->link == SCAP_LINK_ETHERNET ? ETH_HLEN : 0;
	map->skips_outgoing = live->interface->loopback;
	map->joins_fragments = config->joins_fragments;
	live->program.table->link = decoder->link;
	live->program.table->dialect = decoder->dialect;
	scap_routes_init(&map->routes, &config->secret, config->by_hosts, config->rings);
	live->sink_fd = scap_fanout_join(&live->program, live->rings, config->rings, error);
	if (live->sink_fd < 0)
		return false;
	live->source.routes = &map->routes;
	live->source.doubtful_fragments = map->doubtful_fragments;
	live->group.filtered = &map->members;
	live->group.is_fanned_out = true;
	return true;
}

static bool open_one_ring(struct afpacket_source *live, const struct scap_source_config *config,
			  struct scap_error *error)
{
	struct scap_error why_not;

	if (!open_rings(live, 1, config->ring_size, error))
		return false;
	if (live->xdp || !config->kernel_filter)
		return true;
	if (scap_cut_program_attach_socket(&live->program, live->rings[0].fd, &why_not)) {
		live->group.filtered = live->program.members;
		return true;
	}
	scap_cut_program_close(&live->program);
	scap_log(config->log, SCAP_LOG_WARNING,
		 "%s: no eBPF filter (%s); cutting flows in user space instead", config->name,
		 why_not.text);
	return true;
}

static bool open_best_rings(struct afpacket_source *live, const struct scap_source_config *config,
			    struct scap_error *error)
{
	struct scap_error why_not;

	if (config->rings <= 1)
		return open_one_ring(live, config, error);
	if (fan_out(live, config, &why_not))
		return true;
	close_rings(live);
	if (!open_one_ring(live, config, error))
		return false;
	scap_source_log_one_ring(config, &why_not);
	return true;
}

static bool open_cut_filter(struct afpacket_source *live, const struct scap_source_config *config,
			    struct scap_error *error)
{
	struct scap_cut_program *program = live->xdp ? &live->xdp_program : &live->program;
	struct scap_error why_not;

	if (live->xdp && !scap_cut_program_attach_xdp(program, live->interface->name, &why_not))
		return scap_fail(error, "backend xdp: cannot attach to %s: %s", config->name,
				 why_not.text);
	if (!program->table)
		return true;
	if (!live->xdp)
		live->source.cutter = "in the kernel with eBPF";
	else if (program->generic)
		live->source.cutter = "with generic XDP, which the driver cannot run itself";
	else
		live->source.cutter = "in the driver with XDP";
	live->source.cut_filter = scap_cut_filter_adopt(program->table, &config->secret,
							&live->source.decoder, error);
	return live->source.cut_filter != NULL;
}

static bool set_up(struct afpacket_source *live, const struct scap_source_config *config,
		   struct scap_error *error)
{
	if (!scap_link_watch_open(&live->watch, error) ||
	    !scap_group_find(&live->group, config->name, config->promiscuous, config->log, error))
		return false;
	if (live->xdp && live->interface->datalink != DLT_EN10MB)
		return scap_fail(error, "backend xdp: %s is not an Ethernet interface",
				 config->name);
	scap_source_set_link(&live->source, live->interface->datalink, &config->dialect);
	return open_best_rings(live, config, error) &&
	       scap_group_open_probes(&live->group, error) &&
	       (!config->kernel_filter || open_cut_filter(live, config, error));
}

struct scap_source *scap_afpacket_open(const struct scap_source_config *config,
				       struct scap_error *error)
{
	struct afpacket_source *live = scap_memory_reserve(sizeof(*live));

	if (!live) {
		scap_fail(error, "out of memory");
		return NULL;
	}
	live->sink_fd = -1;
	live->watch =
		(struct scap_link_watch){ .check = check_link, .mute = mute, .context = live };
	live->xdp = config->backend == SCAP_BACKEND_XDP && config->mirror;
	live->interface = live->group.members;
	if (!set_up(live, config, error)) {
		afpacket_close(&live->source);
		return NULL;
	}
	live->source.ops = &afpacket_ops;
	live->source.backend = live->xdp ? "xdp" : "afpacket";
	live->source.live = true;
	live->source.link_watch = &live->watch;
	live->source.interfaces = live->group.members;
	live->source.interface_count = live->group.count;
	live->source.snaplen = MAX_FRAME_LEN;
	return &live->source;
}
