/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/streams/device.h"

#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/system.h"

static const char *strip_backend(const char *device, struct scap_source_config *config)
{
	static const struct {
		const char *prefix;
		enum scap_backend backend;
		bool mirror;
	} names[] = {
		{ "afpacket:", SCAP_BACKEND_AFPACKET, false },
		{ "kmod:", SCAP_BACKEND_KMOD, false },
		{ "xdp:", SCAP_BACKEND_XDP, false },
		{ "xdp-mirror:", SCAP_BACKEND_XDP, true },
	};

	for (size_t i = 0; i < SCAP_COUNT_OF(names); i++) {
		size_t len = strlen(names[i].prefix);

		if (strncmp(device, names[i].prefix, len) == 0) {
			config->backend = names[i].backend;
			config->mirror = names[i].mirror;
			return device + len;
		}
	}
	return device;
}

static bool use_source(struct scap_device *device, struct scap_source *source,
		       struct scap_error *error)
{
	device->whole = source;
	if (!source)
		return false;
	device->datalink = source->datalink;
	device->decoder = source->decoder;
	device->backend = scap_device_is_module(device) ? "kmod" : source->backend;
	return source->decoder.link != SCAP_LINK_UNKNOWN ||
	       scap_fail(
		       error,
		       "%s has link type %d; only Ethernet, SLL, SLL2, loopback, raw IP, PPP and Cisco HDLC work",
		       device->name, source->datalink);
}

static bool open_file(struct scap_device *device, struct scap_error *error)
{
	if (device->config.backend == SCAP_BACKEND_KMOD &&
	    !scap_module_open(&device->module, error))
		return false;
	if (!use_source(device, scap_source_open(&device->config, error), error))
		return false;
	if (!scap_device_is_module(device))
		device->map = scap_file_map_open(device->name + strlen(SCAP_FILE_PREFIX));
	return true;
}

static bool open_module(struct scap_device *device, struct scap_error *error)
{
	if (!scap_interface_find(&device->interface, device->name, error) ||
	    !scap_module_open(&device->module, error))
		return false;
	device->datalink = device->interface.datalink;
	device->decoder = scap_source_decoder(device->datalink, &device->config.dialect);
	device->backend = "kmod";
	return true;
}

static ino_t current_namespace(void)
{
	struct stat link;

	return stat("/proc/thread-self/ns/net", &link) == 0 ? link.st_ino : 0;
}

static bool open_interface(struct scap_device *device, struct scap_error *error)
{
	const struct scap_source_config *config = &device->config;
	struct scap_error why_not;

	device->namespace = current_namespace();
	if (!scap_source_suits_backend(config, error))
		return false;
	if (config->backend == SCAP_BACKEND_KMOD)
		return open_module(device, error);
	/* Whether the module has room shows only at the start, when the privileges may be gone. */
	if (!use_source(device, scap_afpacket_open(config, error), error))
		return false;
	if (config->backend == SCAP_BACKEND_AUTO && scap_module_is_loaded() &&
	    !open_module(device, &why_not))
		scap_module_close(&device->module);
	return true;
}

bool scap_device_open(struct scap_device *device, const char *name, size_t memory_size,
		      struct scap_error *error)
{
	struct scap_source_config *config = &device->config;

	*config = (struct scap_source_config){ .dialect = SCAP_USUAL_DIALECT,
					       .promiscuous = true,
					       .kernel_filter = true };
	device->module = SCAP_MODULE_CLOSED;
	device->stop_fd = eventfd(0, EFD_CLOEXEC);
	config->name = device->name = strdup(strip_backend(name, config));
	if (device->stop_fd < 0 || !device->name)
		return scap_fail(error, "cannot create a capture: %m");
	if (config->backend == SCAP_BACKEND_XDP && !config->mirror)
		return scap_fail(
			error,
			"XDP drops packets for the whole host; if %.40s is a mirror port, write xdp-mirror:%.40s",
			config->name, config->name);
	if (!scap_secret_draw(&config->secret, error))
		return false;
	device->live = !scap_source_is_file(config->name);
	if (!device->live)
		return open_file(device, error);
	config->ring_size = SCAP_MIN(SCAP_MAX(memory_size / 4 >> 20, 1), 64) << 20;
	return open_interface(device, error);
}

static void close_source(struct scap_source *source)
{
	if (source)
		source->ops->close(source);
}

void scap_device_close(struct scap_device *device)
{
	scap_module_close(&device->module);
	close_source(device->whole);
	close_source(device->source);
	scap_file_map_close(device->map);
	if (device->stop_fd >= 0)
		close(device->stop_fd);
	free(device->name);
}

bool scap_device_fall_back(struct scap_device *device)
{
	if (device->config.backend == SCAP_BACKEND_KMOD)
		return false;
	scap_module_close(&device->module);
	device->backend = device->whole->backend;
	return true;
}

/* The number of workers is not known at the creation. This fails if the privileges are gone. */
static struct scap_source *open_rings(const struct scap_device *device, unsigned int count)
{
	struct scap_source_config config = device->config;
	struct scap_error why_not;
	struct scap_source *source;

	count = (unsigned int)SCAP_MIN(count, config.ring_size / SCAP_AFPACKET_LEAST_RING);
	/* An interface has room for one XDP program, which the first source holds. */
	if (count <= 1 || config.backend == SCAP_BACKEND_XDP)
		return NULL;
	/* The name may be another interface's there. */
	if (current_namespace() != device->namespace)
		return NULL;
	config.rings = count;
	/* A fragment can come before the one that shows its ports. */
	config.by_hosts = config.joins_fragments = true;
	source = scap_afpacket_open(&config, &why_not);
	if (source && source->ring_count == count && source->datalink == device->datalink)
		return source;
	close_source(source);
	return NULL;
}

void scap_device_divide(struct scap_device *device, unsigned int wanted)
{
	struct scap_source *source = NULL;

	if (!device->live || !scap_device_is_module(device)) {
		if (device->live)
			source = open_rings(device, wanted);
		else if (device->map)
			source = scap_file_map_walk(device->map, device->whole, wanted);
		device->is_mapped = source && device->map;
		device->source = source ?: device->whole;
	}
	if (device->source != device->whole)
		close_source(device->whole);
	device->whole = NULL;
	/* It may have been asked before there was a source to tell. */
	if (device->stop_asked)
		scap_device_stop(device);
}

void scap_device_stop(struct scap_device *device)
{
	struct scap_source *source;

	device->stop_asked = true;
	eventfd_write(device->stop_fd, 1);
	source = device->source;
	if (source)
		source->ops->interrupt(source);
}
