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
	int index; /* -1 while it is gone */
	int datalink;
	bool loopback;
	bool promiscuous;
	_Atomic enum scap_interface_state state; /* this and the next may be read from any thread */
	atomic_ullong errors;			 /* losses of the link, and failed reads */
	atomic_bool went_down; /* this and the next are what a reader leaves for the next check */
	atomic_int read_error;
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

/* Starts the flow of packets of an ETH_P_ type. Needs no privileges beyond the socket itself. */
bool scap_interface_bind(struct scap_interface *interface, int fd, uint16_t protocol,
			 struct scap_error *error);

/* Whether it is a VLAN device with "reorder_hdr off". Only root can tell. */
bool scap_interface_reinserts_tags(const struct scap_interface *interface);

/* Whether the card takes VLAN tags out of frames. */
bool scap_interface_strips_tags(const struct scap_interface *interface, int fd);

/* Binds the socket again if the interface has been re-created. False if capture cannot go on. */
bool scap_interface_follow(struct scap_interface *interface, int fd, struct scap_error *error);

/* Looks at the link through any socket, and logs a change. */
void scap_interface_note_state(struct scap_interface *interface, int fd);

/* Counts a loss of the carrier that was over between two checks. It reads sysfs, which can block,
 * so it is for one thread other than the intake. */
void scap_interface_count_blip(struct scap_interface *interface);

/* Counts a failed read, which the next check logs. number is an errno. Any thread. */
void scap_interface_note_error(struct scap_interface *interface, int number);

/* These are for a back end that follows the interface by itself. */
void scap_interface_note(struct scap_interface *interface, enum scap_interface_state state);
bool scap_interface_fail_changed(const struct scap_interface *interface, struct scap_error *error);

#endif
