/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/streams/in_kernel.h"

#include <poll.h>
#include <stdio.h>

#include "lib/streams/queues.h"

#define LINK_CHECK_MS 250

/* The kernel's tables take their RAM at once, so the default follows the memory size. */
#define MEMORY_PER_CONNECTION 1024

static uint32_t flags_of(const struct scap_streams_config *config)
{
	return (config->lossless ? SCAP_KMOD_INJECTED : SCAP_KMOD_PROMISCUOUS) |
	       (config->strict ? SCAP_KMOD_STRICT : 0) |
	       (config->verify_checksums ? SCAP_KMOD_CHECKSUMS : 0) |
	       (config->wants_creation ? SCAP_KMOD_WANTS_CREATION : 0) |
	       (config->wants_data ? SCAP_KMOD_WANTS_DATA : 0) |
	       (config->wants_packets ? SCAP_KMOD_WANTS_PACKETS : 0);
}

bool scap_in_kernel_prepare(const struct scap_settings *settings, struct scap_device *device,
			    struct scap_error *error)
{
	const struct scap_streams_config *config = &settings->engine;
	struct scap_kmod_setup setup = {
		.mode = SCAP_KMOD_STREAMS,
		.flags = flags_of(config),
		.memory = settings->memory_size,
		.overload_cutoff = config->overload_cutoff,
		.link = config->decoder.link,
		.dialect = config->decoder.dialect,
		.base_threshold = config->base_threshold,
		.max_connections = config->max_connections ? config->max_connections :
							     (uint32_t)(settings->memory_size /
									MEMORY_PER_CONNECTION),
		.queues = settings->worker_count,
		.chunk_size = config->parameters.chunk_size,
		.overlap = config->parameters.overlap,
		.flush_ms = config->parameters.flush_ms,
		.idle_seconds = config->parameters.idle_seconds,
	};

	snprintf(setup.interface, sizeof(setup.interface), "%s", device->interface.name);
	return scap_module_set_up(&device->module, &setup, error) &&
	       scap_module_set_rules(&device->module, &settings->rules, error);
}

void scap_in_kernel_read_stats(const struct scap_device *device, scap_stats_t *stats)
{
	struct scap_kmod_status status = { 0 };

	scap_module_request(device->module.fd, SCAP_IOC_STATUS, &status);
	*stats = (scap_stats_t){
		.pkts_captured = status.packets_captured,
		.pkts_discarded = status.packets_discarded,
		.pkts_dropped = status.packets_dropped,
		.pkts_ignored = status.packets_ignored,
		.pkts_lost = status.packets_lost,
		.pkts_held = status.packets_held,
		.pkts_kernel = device->live ? status.packets_discarded : 0,
		.bytes = status.bytes,
		.bytes_discarded = status.bytes_discarded,
		.bytes_dropped = status.bytes_dropped,
		.streams = status.streams,
		.connections_active = status.connections_active,
		.connections_evicted = status.connections_evicted,
		.connections_steered = status.connections_steered,
	};
}

static bool watch(struct scap_device *device, struct scap_error *failure)
{
	struct pollfd stop = { device->stop_fd, POLLIN, 0 };
	struct scap_kmod_status status;

	while (poll(&stop, 1, LINK_CHECK_MS) <= 0)
		if (!scap_module_check(&device->module, &device->interface, &status, failure))
			return false;
	return true;
}

static bool inject_file(const struct scap_module *module, struct scap_source *file,
			struct scap_error *failure)
{
	struct scap_kmod_injection injection = { 0 };
	struct scap_frame frame;
	int count;

	while ((count = file->ops->read(file, 0, &frame, 1, 0, failure)) > 0) {
		bool strays = frame.flags & SCAP_FRAME_STRAY_TIME;

		injection =
			(struct scap_kmod_injection){ (uintptr_t)frame.data,
						      strays ? injection.time_ns : frame.time_ns,
						      frame.captured_len, frame.wire_len };
		if (!scap_module_request(module->fd, SCAP_IOC_INJECT, &injection))
			return scap_fail(failure, "backend kmod: cannot take a packet: %m");
	}
	return count == SCAP_SOURCE_END;
}

bool scap_in_kernel_run(const struct scap_settings *settings, struct scap_device *device,
			struct scap_error *failure)
{
	const struct scap_module *module = &device->module;
	struct scap_queues *queues;
	bool captured;

	scap_device_divide(device, 1);
	queues = scap_queues_start(settings, module, failure);
	if (!queues)
		return false;
	captured = scap_module_start(module, device->interface.name, failure) &&
		   (device->live ? watch(device, failure) :
				   inject_file(module, device->source, failure));
	scap_module_request(module->fd, SCAP_IOC_STOP, NULL);
	scap_queues_stop(queues);
	return captured;
}
