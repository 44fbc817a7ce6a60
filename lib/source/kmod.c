/* SPDX-License-Identifier: GPL-2.0-only */
/* The kernel module as a source of original packets. */
#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "lib/source/cut_filter.h"
#include "lib/source/module.h"
#include "lib/source/source.h"

#define LINK_CHECK_MS 250
#define BYTES_BETWEEN_CHECKS (256 * 1024UL)
#define PREFETCH_DISTANCE 2048

/* The ring loses tails only when it is about to overflow anyway. In thousandths. */
#define LAST_RESORT 800

/* The module's table needs to hold only the flows that could have a packet in the ring. */
#define RING_BYTES_PER_FLOW 512

struct kmod_source {
	struct scap_source source;
	struct scap_interface interface;
	struct scap_module module;
	int interrupt_fd;
	atomic_bool interrupted;
	bool stopped;

	struct scap_kmod_ring *positions;
	uint64_t position;
	size_t read_at;
	struct scap_kmod_status counted;
	uint64_t counted_ns, counted_position;
};

static bool check(struct kmod_source *live, struct scap_error *error)
{
	uint64_t before_ns = scap_clock_ns(CLOCK_REALTIME);
	struct scap_kmod_status status;

	/* A stopped module has let go of the interface, which says nothing about its link. */
	if (!scap_module_check(&live->module, live->stopped ? NULL : &live->interface, &status,
			       error))
		return false;
	if (status.packets_lost != live->counted.packets_lost)
		scap_span_add(&live->source.overflowed,
			      status.packets_lost - live->counted.packets_lost, live->counted_ns,
			      scap_clock_ns(CLOCK_REALTIME));
	live->source.rejected += status.packets_ignored - live->counted.packets_ignored;
	live->counted = status;
	live->counted_ns = before_ns;
	live->counted_position = live->position;
	return true;
}

static int take(struct kmod_source *live, struct scap_frame *frames, int max)
{
	uint64_t produced = __atomic_load_n(&live->positions->produced, __ATOMIC_ACQUIRE);
	const uint8_t *records = live->module.mapping + live->module.layout.data_at;
	int count = 0;

	while (count < max && live->position != produced) {
		const struct scap_kmod_record *record = (const void *)(records + live->read_at);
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
		live->position += record->size;
		live->read_at += record->size;
		if (live->read_at == live->module.layout.data_size)
			live->read_at = 0;
	}
	return count;
}

static int kmod_read(struct scap_source *source, struct scap_frame *frames, int max, int timeout_ms,
		     struct scap_error *error)
{
	struct kmod_source *live = (struct kmod_source *)source;
	struct pollfd events[] = { { live->module.fd, POLLIN, 0 },
				   { live->interrupt_fd, POLLIN, 0 } };
	bool drained =
		live->position == __atomic_load_n(&live->positions->produced, __ATOMIC_RELAXED);
	int count;

	__atomic_store_n(&live->positions->consumed, live->position, __ATOMIC_RELEASE);
	if (drained && poll(events, 2, SCAP_MIN(timeout_ms, LINK_CHECK_MS)) < 0 && errno != EINTR) {
		scap_fail(error, "cannot wait for %s: %m", live->interface.name);
		return SCAP_SOURCE_FAILED;
	}
	if ((drained || live->position - live->counted_position >= BYTES_BETWEEN_CHECKS) &&
	    !check(live, error))
		return SCAP_SOURCE_FAILED;
	if (live->interrupted && !live->stopped) {
		live->stopped = true;
		scap_module_request(live->module.fd, SCAP_IOC_STOP, NULL);
	}
	count = take(live, frames, max);
	if (count || !live->stopped)
		return count;
	return check(live, error) ? SCAP_SOURCE_END : SCAP_SOURCE_FAILED;
}

static bool kmod_start(struct scap_source *source, struct scap_error *error)
{
	struct kmod_source *live = (struct kmod_source *)source;

	live->counted_ns = scap_clock_ns(CLOCK_REALTIME);
	return scap_module_start(&live->module, live->interface.name, error);
}

static void kmod_interrupt(struct scap_source *source)
{
	struct kmod_source *live = (struct kmod_source *)source;

	live->interrupted = true;
	eventfd_write(live->interrupt_fd, 1);
}

static bool kmod_set_rules(struct scap_source *source, const struct scap_rules *rules,
			   struct scap_error *error)
{
	return scap_module_set_rules(&((struct kmod_source *)source)->module, rules, error);
}

static void kmod_close(struct scap_source *source)
{
	struct kmod_source *live = (struct kmod_source *)source;

	scap_cut_filter_close(source->cut_filter);
	scap_module_close(&live->module);
	if (live->interrupt_fd >= 0)
		close(live->interrupt_fd);
	free(live);
}

static const struct scap_source_ops kmod_ops = {
	.start = kmod_start,
	.read = kmod_read,
	.interrupt = kmod_interrupt,
	.set_rules = kmod_set_rules,
	.close = kmod_close,
};

static bool open_ring(struct kmod_source *live, const struct scap_source_config *config,
		      struct scap_error *error)
{
	struct scap_kmod_setup setup = {
		.mode = SCAP_KMOD_PACKETS,
		.flags = (config->promiscuous ? SCAP_KMOD_PROMISCUOUS : 0) |
			 (config->kernel_filter ? SCAP_KMOD_CUT_TABLE : 0),
		.dialect = config->dialect,
		.memory = config->ring_size,
		.overload_cutoff = (int64_t)config->head,
		.base_threshold = LAST_RESORT,
		.max_connections = (uint32_t)(config->ring_size / RING_BYTES_PER_FLOW),
	};

	scap_source_set_link(&live->source, live->interface.datalink, &config->dialect);
	setup.link = live->source.decoder.link;
	memcpy(setup.interface, live->interface.name, sizeof(setup.interface));
	live->interrupt_fd = eventfd(0, EFD_CLOEXEC);
	if (live->interrupt_fd < 0)
		return scap_fail(error, "cannot capture on %s: %m", config->name);
	if (!scap_module_open(&live->module, error) ||
	    !scap_module_set_up(&live->module, &setup, error))
		return false;
	live->positions = (void *)(live->module.mapping + setup.layout.control_at);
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
	struct kmod_source *live = calloc(1, sizeof(*live));

	if (!live) {
		scap_fail(error, "out of memory");
		return NULL;
	}
	live->module = SCAP_MODULE_CLOSED;
	live->interrupt_fd = -1;
	live->interface.log = config->log;
	if (!scap_interface_find(&live->interface, config->name, error) ||
	    !open_ring(live, config, error)) {
		kmod_close(&live->source);
		return NULL;
	}
	live->source.ops = &kmod_ops;
	live->source.backend = "kmod";
	live->source.cutter = "in the module";
	live->source.live = true;
	live->source.interfaces = &live->interface;
	live->source.interface_count = 1;
	live->source.snaplen = SCAP_KMOD_MAX_FRAME;
	return &live->source;
}
