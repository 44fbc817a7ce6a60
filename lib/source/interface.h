/* SPDX-License-Identifier: GPL-2.0-only */
/* Ties a packet socket to an interface by name, and again if the interface is re-created. */
#ifndef SCAP_SOURCE_INTERFACE_H
#define SCAP_SOURCE_INTERFACE_H

#include <net/if.h>
#include <stdatomic.h>
#include <stdint.h>

#include "lib/base/message.h"

enum scap_interface_state { SCAP_INTERFACE_UP, SCAP_INTERFACE_DOWN, SCAP_INTERFACE_GONE };

struct scap_interface {
	char name[IF_NAMESIZE];
	int index; /* when it was last bound */
	int datalink;
	bool loopback;
	bool promiscuous;
	_Atomic enum scap_interface_state state; /* this and the next may be read from any thread */
	atomic_ullong errors;			 /* losses of the link, and failed reads */
	scap_log_fn *log;
	uint32_t lines, lines_since_ms; /* that it has wanted to log lately */
	struct {
		uint64_t carrier_ups, errors; /* the first is 0 if unknown, or the link was down */
	} at_last_count;
};

/* Whether the name is the label of an address, such as eth0:1, and not two interfaces. */
bool scap_interface_is_label(const char *name);

/* Finds the interface, also by a label, and its link type. Needs no privileges. */
bool scap_interface_find(struct scap_interface *interface, const char *name,
			 struct scap_error *error);

/* Starts the flow of packets. Needs no privileges beyond the socket itself. */
bool scap_interface_bind(struct scap_interface *interface, int fd, struct scap_error *error);

/* Its parts. With an index of 0 the socket listens on every interface. */
bool scap_interface_join(struct scap_interface *interface, int fd, struct scap_error *error);
bool scap_interface_listen(const struct scap_interface *interface, int index, int fd,
			   struct scap_error *error);

/* Whether the card takes VLAN tags out of frames. */
bool scap_interface_strips_tags(const struct scap_interface *interface, int fd);

/* Logs a change of state and recovers from it. False if capture cannot go on. */
bool scap_interface_check(struct scap_interface *interface, int fd, struct scap_error *error);

/* The same for a socket that listens on every interface. */
bool scap_interface_rejoin(struct scap_interface *interface, int fd, struct scap_error *error);

/* Counts a loss of the carrier that was over between two checks. It reads sysfs, which can block,
 * so it is for one thread other than the intake. */
void scap_interface_count_blip(struct scap_interface *interface);

/* Counts and logs a failed read. number is an errno. */
void scap_interface_note_error(struct scap_interface *interface, int number);

/* Parts of the check, for a back end that follows the interface by itself. */
void scap_interface_note(struct scap_interface *interface, enum scap_interface_state state);
bool scap_interface_fail_changed(const struct scap_interface *interface, struct scap_error *error);

#endif
