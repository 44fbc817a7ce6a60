/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads a device's name, and opens the back end that it stands for. */
#include <string.h>

#include "lib/base/system.h"
#include "lib/streams/capture.h"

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

static bool use_source(scap_t *sc, struct scap_source *source)
{
	if (!source)
		return false;
	sc->datalink = source->datalink;
	sc->config.decoder = source->decoder;
	sc->source = source;
	return source->decoder.link != SCAP_LINK_UNKNOWN ||
	       scap_fail(
		       scap_thread_error(),
		       "%s has link type %d; only Ethernet, SLL, SLL2, loopback, raw IP, PPP and Cisco HDLC work",
		       sc->device.name, source->datalink);
}

static bool open_source(scap_t *sc)
{
	return use_source(sc, scap_source_open(&sc->device, scap_thread_error()));
}

static bool open_module(scap_t *sc)
{
	if (!sc->live)
		return scap_module_open(&sc->module, scap_thread_error()) && open_source(sc);
	if (!scap_interface_find(&sc->interface, sc->device.name, scap_thread_error()) ||
	    !scap_module_open(&sc->module, scap_thread_error()))
		return false;
	sc->datalink = sc->interface.datalink;
	sc->config.decoder = scap_source_decoder(sc->datalink, &sc->device.dialect);
	return true;
}

bool scap_device_open(scap_t *sc, const char *device)
{
	struct scap_source_config *config = &sc->device;

	*config = (struct scap_source_config){ .dialect = SCAP_USUAL_DIALECT,
					       .promiscuous = true,
					       .kernel_filter = true };
	config->name = strip_backend(device, config);
	if (config->backend == SCAP_BACKEND_XDP && !config->mirror)
		return scap_fail(
			scap_thread_error(),
			"XDP drops packets for the whole host; if %.40s is a mirror port, write xdp-mirror:%.40s",
			config->name, config->name);
	if (!scap_secret_draw(&config->secret, scap_thread_error()))
		return false;
	sc->live = !scap_source_is_file(config->name);
	if (sc->live && !scap_source_suits_backend(config, scap_thread_error()))
		return false;
	if (sc->live)
		config->ring_size = SCAP_MIN(SCAP_MAX(sc->memory_size / 4 >> 20, 1), 64) << 20;
	if (config->backend == SCAP_BACKEND_KMOD)
		return open_module(sc);
	if (config->backend != SCAP_BACKEND_AUTO || !sc->live)
		return open_source(sc);
	/* Whether the module has room shows only at the start, when the privileges may be gone. */
	sc->spare = scap_afpacket_open(config, scap_thread_error());
	return sc->spare &&
	       ((scap_module_is_loaded() && open_module(sc)) || scap_device_fall_back(sc));
}

bool scap_device_fall_back(scap_t *sc)
{
	struct scap_source *spare = sc->spare;

	if (spare)
		scap_module_close(&sc->module);
	sc->spare = NULL;
	return use_source(sc, spare);
}

void scap_device_close_spare(scap_t *sc)
{
	if (sc->spare)
		sc->spare->ops->close(sc->spare);
	sc->spare = NULL;
}
