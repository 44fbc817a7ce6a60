/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The interfaces of one capture: usually one, or several as "eth0:eth1", such as a tap's two
 * directions. Those share sockets that listen everywhere and filter by interface, so a flow's
 * packets are in one ring in their order of arrival, with no merging by time.
 */
#ifndef SCAP_SOURCE_GROUP_H
#define SCAP_SOURCE_GROUP_H

#include "lib/source/interface.h"
#include "lib/source/members.h"

struct scap_group {
	struct scap_interface members[SCAP_MAX_MEMBERS];
	unsigned int count;
	struct scap_members *filtered; /* the eBPF filter's list; NULL without that filter */
	bool is_fanned_out; /* the sockets already listen everywhere, even for one member */

	/*
	 * A socket that listens everywhere is not told what becomes of an interface. So each member
	 * then has a probe: a socket that is bound to it, and receives nothing.
	 */
	int probes[SCAP_MAX_MEMBERS];
	unsigned int probe_count;
};

bool scap_group_is_several(const char *name);

/* As the functions of interface.h. */
bool scap_group_find(struct scap_group *group, const char *name, bool promiscuous, scap_log_fn *log,
		     struct scap_error *error);
bool scap_group_bind(struct scap_group *group, int fd, struct scap_error *error);
bool scap_group_check(struct scap_group *group, int fd, struct scap_error *error);

/* Comes before the binding, while there are privileges. Close the group after a failure too. */
bool scap_group_open_probes(struct scap_group *group, struct scap_error *error);
void scap_group_close(struct scap_group *group);

/* Empties the list of a fanout group, which then lets nothing more in. */
void scap_group_shut_out(struct scap_group *group);

#endif
