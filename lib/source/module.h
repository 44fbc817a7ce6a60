/* SPDX-License-Identifier: GPL-2.0-only */
/* An instance in the kernel module, with errors that name their remedy. */
#ifndef SCAP_SOURCE_MODULE_H
#define SCAP_SOURCE_MODULE_H

#include "kmod/abi.h"
#include "lib/source/interface.h"

struct scap_module {
	int fd; /* -1 while closed */
	uint8_t *mapping;
	struct scap_kmod_layout layout;
};

#define SCAP_MODULE_CLOSED ((struct scap_module){ .fd = -1 })

/* Whether there is a module to try. */
bool scap_module_is_loaded(void);

/* The only step that needs a privilege. */
bool scap_module_open(struct scap_module *module, struct scap_error *error);
bool scap_module_set_up(struct scap_module *module, struct scap_kmod_setup *setup,
			struct scap_error *error);
bool scap_module_set_rules(const struct scap_module *module, const struct scap_rules *rules,
			   struct scap_error *error);
bool scap_module_start(const struct scap_module *module, const char *name,
		       struct scap_error *error);

/* An ioctl on the device or a queue that goes on after a signal. */
bool scap_module_request(int fd, unsigned long request, const void *argument);

/* Also notes the state of the interface. False if capture cannot go on. */
bool scap_module_check(const struct scap_module *module, struct scap_interface *interface,
		       struct scap_kmod_status *status, struct scap_error *error);

void scap_module_close(struct scap_module *module);

#endif
