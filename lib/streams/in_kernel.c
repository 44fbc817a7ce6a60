/* SPDX-License-Identifier: GPL-2.0-only */
/* A capture whose stream engine runs in the module. The calling thread only starts and ends it. */
#include <poll.h>
#include <stdio.h>

#include "lib/base/system.h"
#include "lib/streams/capture.h"

#define LINK_CHECK_MS 250

/* The kernel's tables take their RAM at once, so the default follows the memory size. */
#define MEMORY_PER_CONNECTION 1024

static uint32_t flags_of(const scap_t *sc)
{
	const struct scap_streams_config *config = &sc->config;

	return (sc->live ? SCAP_KMOD_PROMISCUOUS : SCAP_KMOD_INJECTED) |
	       (config->strict ? SCAP_KMOD_STRICT : 0) |
	       (config->verify_checksums ? SCAP_KMOD_CHECKSUMS : 0) |
	       (config->wants_creation ? SCAP_KMOD_WANTS_CREATION : 0) |
	       (config->wants_data ? SCAP_KMOD_WANTS_DATA : 0) |
	       (config->wants_packets ? SCAP_KMOD_WANTS_PACKETS : 0);
}

bool scap_in_kernel_prepare(scap_t *sc)
{
	const struct scap_streams_config *config = &sc->config;
	struct scap_kmod_setup setup = {
		.mode = SCAP_KMOD_STREAMS,
		.flags = flags_of(sc),
		.memory = sc->memory_size,
		.overload_cutoff = config->overload_cutoff,
		.link = config->decoder.link,
		.dialect = config->decoder.dialect,
		.base_threshold = config->base_threshold,
		.max_connections = config->max_connections ?
					   config->max_connections :
					   (uint32_t)(sc->memory_size / MEMORY_PER_CONNECTION),
		.queues = (uint32_t)sc->worker_count,
		.chunk_size = config->parameters.chunk_size,
		.overlap = config->parameters.overlap,
		.flush_ms = config->parameters.flush_ms,
		.idle_seconds = config->parameters.idle_seconds,
	};

	snprintf(setup.interface, sizeof(setup.interface), "%s", sc->interface.name);
	return scap_module_set_up(&sc->module, &setup, scap_thread_error()) &&
	       scap_module_set_rules(&sc->module, &sc->rules, scap_thread_error());
}

void scap_in_kernel_read_stats(const scap_t *sc, scap_stats_t *stats)
{
	struct scap_kmod_status status = { 0 };

	scap_module_request(sc->module.fd, SCAP_IOC_STATUS, &status);
	*stats = (scap_stats_t){
		.pkts_captured = status.packets_captured,
		.pkts_discarded = status.packets_discarded,
		.pkts_dropped = status.packets_dropped,
		.pkts_ignored = status.packets_ignored,
		.pkts_lost = status.packets_lost,
		.pkts_held = status.packets_held,
		.pkts_kernel = sc->live ? status.packets_discarded : 0,
		.bytes = status.bytes,
		.bytes_discarded = status.bytes_discarded,
		.bytes_dropped = status.bytes_dropped,
		.streams = status.streams,
		.connections_active = status.connections_active,
		.connections_evicted = status.connections_evicted,
		.connections_steered = status.connections_steered,
	};
}

static bool watch(scap_t *sc, struct scap_error *failure)
{
	struct pollfd stop = { sc->stop_fd, POLLIN, 0 };
	struct scap_kmod_status status;

	while (poll(&stop, 1, LINK_CHECK_MS) <= 0)
		if (!scap_module_check(&sc->module, &sc->interface, &status, failure))
			return false;
	return true;
}

static bool inject_file(scap_t *sc, struct scap_error *failure)
{
	struct scap_kmod_injection injection = { 0 };
	struct scap_frame frame;
	int count;

	while ((count = sc->source->ops->read(sc->source, &frame, 1, 0, failure)) > 0) {
		bool strays = frame.flags & SCAP_FRAME_STRAY_TIME;

		injection =
			(struct scap_kmod_injection){ (uintptr_t)frame.data,
						      strays ? injection.time_ns : frame.time_ns,
						      frame.captured_len, frame.wire_len };
		if (!scap_module_request(sc->module.fd, SCAP_IOC_INJECT, &injection))
			return scap_fail(failure, "backend kmod: cannot take a packet: %m");
	}
	return count == SCAP_SOURCE_END;
}

bool scap_in_kernel_run(scap_t *sc, struct scap_error *failure)
{
	const struct scap_kmod_layout *layout = &sc->module.layout;
	bool captured;

	sc->chunk_memory = sc->module.mapping + layout->data_at;
	sc->config.chunk_memory = layout->data_size / layout->shards;
	scap_stats_publish(sc, true);
	captured = scap_workers_create(sc, layout->connections, 0, failure) &&
		   scap_queues_start(sc, failure) &&
		   scap_module_start(&sc->module, sc->interface.name, failure) &&
		   (sc->live ? watch(sc, failure) : inject_file(sc, failure));
	scap_module_request(sc->module.fd, SCAP_IOC_STOP, NULL);
	scap_queues_stop(sc);
	scap_workers_destroy(sc);
	scap_stats_publish(sc, false);
	scap_module_close(&sc->module);
	return captured;
}
