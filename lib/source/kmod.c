/* SPDX-License-Identifier: GPL-2.0-only */
/* The kernel module as a source of original packets. */
#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "lib/source/cut_filter.h"
#include "lib/source/link_watch.h"
#include "lib/source/module.h"
#include "lib/source/source.h"

#define PREFETCH_DISTANCE 2048

/* It has room for a burst of the largest frames. */
#define LEAST_RING_SIZE ((size_t)1 << 20)

/* The ring loses tails only when it is about to overflow anyway. In thousandths. */
#define LAST_RESORT 800

/* The module's table needs to hold only the flows that could have a packet in the ring. */
#define RING_BYTES_PER_FLOW 512

/* It belongs to the thread that reads it, and shares no cache line with its neighbours. */
struct ring {
	_Alignas(64) int fd;
	struct scap_kmod_ring *positions;
	const uint8_t *records;
	size_t size, read_at;
	uint64_t position;
	uint64_t lost, rejected, counted_ns; /* as of the last count */
};

struct kmod_source {
	struct scap_source source;
	struct scap_interface interface;
	struct scap_module module;
	struct scap_link_watch watch;
	struct ring rings[SCAP_MAX_RINGS];
};

static bool check_link(void *context, struct scap_error *error)
{
	struct kmod_source *live = context;
	struct scap_kmod_status status;

	return scap_module_check(&live->module, &live->interface, &status, error);
}

/* When this returns, no packet is on its way into a ring. */
static void mute(void *context)
{
	scap_module_request(((struct kmod_source *)context)->module.fd, SCAP_IOC_STOP, NULL);
}

static void count_losses(struct ring *ring, struct scap_ring_losses *losses)
{
	uint64_t before_ns = scap_clock_ns(CLOCK_REALTIME);
	uint64_t lost = __atomic_load_n(&ring->positions->lost, __ATOMIC_RELAXED);
	uint64_t rejected = __atomic_load_n(&ring->positions->rejected, __ATOMIC_RELAXED);

	if (lost != ring->lost)
		scap_span_add(&losses->overflowed, lost - ring->lost, ring->counted_ns,
			      scap_clock_ns(CLOCK_REALTIME));
	if (rejected != ring->rejected)
		losses->rejected += rejected - ring->rejected;
	ring->lost = lost;
	ring->rejected = rejected;
	ring->counted_ns = before_ns;
}

static int take(struct ring *ring, struct scap_frame *frames, int max)
{
	uint64_t produced = __atomic_load_n(&ring->positions->produced, __ATOMIC_ACQUIRE);
	int count = 0;

	while (count < max && ring->position != produced) {
		const struct scap_kmod_record *record =
			(const void *)(ring->records + ring->read_at);
		uint32_t state = __atomic_load_n(&record->state, __ATOMIC_ACQUIRE);

		if (state == SCAP_KMOD_RECORD_BUSY)
			break;
		if (state == SCAP_KMOD_RECORD_READY)
			frames[count++] =
				(struct scap_frame){ (const uint8_t *)(record + 1), record->time_ns,
						     record->captured_len, record->wire_len,
						     record->flags };
		/* Another CPU wrote the ring, and each record says where the next one is. */
		for (uint32_t at = 0; at < SCAP_MIN(record->size, PREFETCH_DISTANCE); at += 64)
			__builtin_prefetch((const uint8_t *)record + PREFETCH_DISTANCE + at);
		ring->position += record->size;
		ring->read_at += record->size;
		if (ring->read_at == ring->size)
			ring->read_at = 0;
	}
	return count;
}

static int kmod_read(struct scap_source *source, unsigned int index, struct scap_frame *frames,
		     int max, int timeout_ms, struct scap_error *error)
{
	struct kmod_source *live = (struct kmod_source *)source;
	struct ring *ring = &live->rings[index];
	struct pollfd events[] = { { ring->fd, POLLIN, 0 }, { live->watch.ended_fd, POLLIN, 0 } };
	enum scap_watch_state state = scap_link_watch_state(&live->watch, error);
	bool drained =
		ring->position == __atomic_load_n(&ring->positions->produced, __ATOMIC_RELAXED);
	int count;

	__atomic_store_n(&ring->positions->consumed, ring->position, __ATOMIC_RELEASE);
	if (drained && poll(events, 2, timeout_ms) < 0 && errno != EINTR) {
		scap_fail(error, "cannot wait for %s: %m", live->interface.name);
		return SCAP_SOURCE_FAILED;
	}
	count_losses(ring, &source->losses[index]);
	count = take(ring, frames, max);
	if (count || state < SCAP_WATCH_MUTED)
		return count;
	return state == SCAP_WATCH_MUTED ? SCAP_SOURCE_END : SCAP_SOURCE_FAILED;
}

static bool kmod_start(struct scap_source *source, struct scap_error *error)
{
	struct kmod_source *live = (struct kmod_source *)source;

	for (unsigned int i = 0; i < source->ring_count; i++)
		live->rings[i].counted_ns = scap_clock_ns(CLOCK_REALTIME);
	return scap_module_start(&live->module, live->interface.name, error);
}

static void kmod_interrupt(struct scap_source *source)
{
	scap_link_watch_interrupt(&((struct kmod_source *)source)->watch);
}

static bool kmod_set_rules(struct scap_source *source, const struct scap_rules *rules,
			   struct scap_error *error)
{
	return scap_module_set_rules(&((struct kmod_source *)source)->module, rules, error);
}

static void kmod_close(struct scap_source *source)
{
	struct kmod_source *live = (struct kmod_source *)source;

	scap_link_watch_close(&live->watch);
	scap_cut_filter_close(source->cut_filter);
	while (source->ring_count)
		close(live->rings[--source->ring_count].fd);
	scap_module_close(&live->module);
	scap_memory_release(live, sizeof(*live));
}

static const struct scap_source_ops kmod_ops = {
	.start = kmod_start,
	.read = kmod_read,
	.interrupt = kmod_interrupt,
	.set_rules = kmod_set_rules,
	.close = kmod_close,
};

static bool open_rings(struct kmod_source *live, struct scap_error *error)
{
	const struct scap_kmod_layout *layout = &live->module.layout;
	struct scap_kmod_ring *positions = (void *)(live->module.mapping + layout->control_at);
	size_t size = layout->data_size / layout->shards;

	for (unsigned long i = 0; i < layout->shards; i++) {
		live->rings[i] = (struct ring){
			.fd = ioctl(live->module.fd, SCAP_IOC_QUEUE, i),
			.positions = &positions[i],
			.records = live->module.mapping + layout->data_at + i * size,
			.size = size,
		};
		if (live->rings[i].fd < 0)
			return scap_fail(error, "backend kmod: cannot open a ring: %m");
		live->source.ring_count++;
	}
	return true;
}

static bool set_up(struct kmod_source *live, const struct scap_source_config *config,
		   struct scap_error *error)
{
	struct scap_error why_not;
	bool shares_ring =
		config->rings > 1 && !scap_source_fits_rings(config, LEAST_RING_SIZE, &why_not);
	struct scap_kmod_setup setup = {
		.mode = SCAP_KMOD_PACKETS,
		.flags = (config->promiscuous ? SCAP_KMOD_PROMISCUOUS : 0) |
			 (config->kernel_filter ? SCAP_KMOD_CUT_TABLE : 0),
		.dialect = config->dialect,
		.queues = shares_ring ? 1 : SCAP_MAX(config->rings, 1),
		.memory = config->ring_size,
		.overload_cutoff = (int64_t)config->head,
		.base_threshold = LAST_RESORT,
		.max_connections = (uint32_t)(config->ring_size / RING_BYTES_PER_FLOW),
	};

	scap_source_set_link(&live->source, live->interface.datalink, &config->dialect);
	setup.link = live->source.decoder.link;
	memcpy(setup.interface, live->interface.name, sizeof(setup.interface));
	if (!scap_module_open(&live->module, error) ||
	    !scap_module_set_up(&live->module, &setup, error) || !open_rings(live, error))
		return false;
	if (shares_ring)
		scap_source_log_one_ring(config, &why_not);
	if (setup.queues > 1) {
		live->source.routes = (void *)(live->module.mapping + setup.layout.routes_at);
		scap_routes_init(live->source.routes, &config->secret, config->by_hosts,
				 setup.queues);
	}
	if (!config->kernel_filter)
		return true;
	live->source.cut_filter =
		scap_cut_filter_adopt((void *)(live->module.mapping + setup.layout.table_at),
				      &config->secret, &live->source.decoder, error);
	return live->source.cut_filter != NULL;
}

struct scap_source *scap_kmod_open(const struct scap_source_config *config,
				   struct scap_error *error)
{
	struct kmod_source *live = scap_memory_reserve(sizeof(*live));

	if (!live) {
		scap_fail(error, "out of memory");
		return NULL;
	}
	live->module = SCAP_MODULE_CLOSED;
	live->watch =
		(struct scap_link_watch){ .check = check_link, .mute = mute, .context = live };
	live->interface.log = config->log;
	if (!scap_link_watch_open(&live->watch, error) ||
	    !scap_interface_find(&live->interface, config->name, error) ||
	    !set_up(live, config, error)) {
		kmod_close(&live->source);
		return NULL;
	}
	live->source.ops = &kmod_ops;
	live->source.backend = "kmod";
	live->source.cutter = "in the module";
	live->source.live = true;
	live->source.link_watch = &live->watch;
	live->source.interfaces = &live->interface;
	live->source.interface_count = 1;
	live->source.snaplen = SCAP_KMOD_MAX_FRAME;
	return &live->source;
}
