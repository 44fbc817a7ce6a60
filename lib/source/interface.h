/* SPDX-License-Identifier: GPL-2.0-only */
/* Ties a packet socket to an interface by name, and again if the interface is re-created. */
#ifndef SCAP_SOURCE_INTERFACE_H
#define SCAP_SOURCE_INTERFACE_H

#include <net/if.h>

#include "lib/base/message.h"

struct scap_interface {
	char name[IF_NAMESIZE];
	int datalink;
	bool loopback;
	bool promiscuous;
	enum { SCAP_INTERFACE_UP, SCAP_INTERFACE_DOWN, SCAP_INTERFACE_GONE } state;
	scap_log_fn *log;
};

/* Finds the interface and its link type. Needs no privileges. */
bool scap_interface_find(struct scap_interface *interface, const char *name,
			 struct scap_error *error);

/* Starts the flow of packets. Needs no privileges beyond the socket itself. */
bool scap_interface_bind(struct scap_interface *interface, int fd, struct scap_error *error);

/* Logs a change of state and recovers from it. False if capture cannot go on. */
bool scap_interface_check(struct scap_interface *interface, int fd, struct scap_error *error);

#endif
