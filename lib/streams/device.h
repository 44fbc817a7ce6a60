/* SPDX-License-Identifier: GPL-2.0-only */
/* What a capture reads: the back end that a device's name stands for. */
#ifndef SCAP_STREAMS_DEVICE_H
#define SCAP_STREAMS_DEVICE_H

#include <stdatomic.h>

#include "lib/source/file_map.h"
#include "lib/source/module.h"
#include "lib/source/source.h"

struct scap_device {
	struct scap_source_config config;
	char *name; /* which config points to */
	int datalink;
	struct scap_decoder decoder;
	bool live;
	ino_t namespace; /* the network namespace in which the name was looked up; 0 if unknown */
	const char *_Atomic backend;

	struct scap_module module;	 /* closed if the engine runs in this process */
	struct scap_interface interface; /* the module's */
	struct scap_source *whole;	 /* all of the traffic, until the device is divided */
	bool is_mapped;			 /* the source is the map's */
	struct scap_file_map *map;	 /* NULL unless each shard can walk the file */

	/* NULL until the device is divided. It then stays, so that a stop can always use it. */
	struct scap_source *_Atomic source;

	atomic_bool stop_asked;
	int stop_fd;
};

/* device is zeroed. Close it also after a failure. */
bool scap_device_open(struct scap_device *device, const char *name, size_t memory_size,
		      struct scap_error *error);
void scap_device_close(struct scap_device *device);

static inline bool scap_device_is_module(const struct scap_device *device)
{
	return device->module.fd >= 0;
}

/* Leaves the module for AF_PACKET. Returns false if the module was asked for by name. */
bool scap_device_fall_back(struct scap_device *device);

/*
 * Settles the source, unless the module has the interface. It has at least one ring, and no more
 * than are wanted. Live, each ring has its own flows. From a file, each has every frame.
 */
void scap_device_divide(struct scap_device *device, unsigned int wanted);

/* Safe in any thread or signal handler, at any time. */
void scap_device_stop(struct scap_device *device);

#endif
