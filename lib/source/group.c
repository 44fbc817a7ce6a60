/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/source/group.h"

#include <errno.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/source/packet_socket.h"

/* No frame has this type, and the kernel tells nothing to a socket that is bound to none. */
#define NO_FRAMES_TYPE ETH_P_LOOP

bool scap_group_is_several(const char *name)
{
	/* The path of a capture that lacks its "file:" gets the advice for that. */
	return strchr(name, ':') && access(name, F_OK) != 0 && !scap_interface_is_label(name);
}

static bool fits_in(const struct scap_group *group, const struct scap_interface *member,
		    struct scap_error *error)
{
	if (member->loopback)
		return scap_fail(error, "%s cannot be captured together with another interface",
				 member->name);
	for (const struct scap_interface *other = group->members; other < member; other++) {
		if (strcmp(other->name, member->name) == 0)
			return scap_fail(error, "interface %s is given twice", member->name);
		if (other->datalink != member->datalink)
			return scap_fail(error, "interfaces %s and %s have different link types",
					 other->name, member->name);
	}
	return true;
}

bool scap_group_find(struct scap_group *group, const char *name, bool promiscuous, scap_log_fn *log,
		     struct scap_error *error)
{
	bool several = scap_group_is_several(name);

	for (const char *at = name;; at++) {
		struct scap_interface *member = &group->members[group->count];
		size_t len = several ? strcspn(at, ":") : strlen(at);
		char one[PATH_MAX];

		if (group->count == SCAP_MAX_MEMBERS || (several && !len))
			return scap_fail(error,
					 "%s is not up to %d interfaces with a colon between", name,
					 SCAP_MAX_MEMBERS);
		snprintf(one, sizeof(one), "%.*s", (int)len, at);
		member->promiscuous = promiscuous;
		member->log = log;
		if (!scap_interface_find(member, one, error) ||
		    (several && !fits_in(group, member, error)))
			return false;
		group->count++;
		at += len;
		if (!*at)
			return true;
	}
}

static bool attach_classic_filter(const struct scap_group *group, int fd)
{
	struct sock_filter code[SCAP_MAX_MEMBERS + 3] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_IFINDEX),
	};
	struct sock_fprog program = { (unsigned short)(group->count + 3), code };

	for (unsigned int i = 0; i < group->count; i++)
		code[1 + i] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K,
							   (uint32_t)group->members[i].index,
							   (uint8_t)(group->count - i), 0);
	code[group->count + 1] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 0);
	code[group->count + 2] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, INT32_MAX);
	return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)) == 0;
}

static bool let_members_in(const struct scap_group *group, int fd, struct scap_error *error)
{
	if (!group->filtered)
		return attach_classic_filter(group, fd) ||
		       scap_fail(error, "cannot filter by interface: %m");
	for (unsigned int i = 0; i < group->count; i++)
		__atomic_store_n(&group->filtered->index[i], (uint32_t)group->members[i].index,
				 __ATOMIC_RELAXED);
	return true;
}

bool scap_group_open_probes(struct scap_group *group, struct scap_error *error)
{
	if (group->count == 1 && !group->is_fanned_out)
		return true;
	for (; group->probe_count < group->count; group->probe_count++) {
		group->probes[group->probe_count] = scap_packet_socket_open();
		if (group->probes[group->probe_count] < 0)
			return scap_fail(error, "cannot capture on %s: %m",
					 group->members[group->probe_count].name);
	}
	return true;
}

void scap_group_close(struct scap_group *group)
{
	while (group->probe_count)
		close(group->probes[--group->probe_count]);
}

bool scap_group_bind(struct scap_group *group, int fd, struct scap_error *error)
{
	if (!group->probe_count)
		return scap_interface_bind(group->members, fd, ETH_P_ALL, error);
	for (unsigned int i = 0; i < group->count; i++)
		if (!scap_interface_bind(&group->members[i], group->probes[i], NO_FRAMES_TYPE,
					 error))
			return false;
	return let_members_in(group, fd, error) &&
	       (group->is_fanned_out || scap_packet_socket_bind(fd, 0, ETH_P_ALL) ||
		scap_fail(error, "cannot capture on %s: %m", group->members->name));
}

void scap_group_shut_out(struct scap_group *group)
{
	for (unsigned int i = 0; i < group->count; i++)
		__atomic_store_n(&group->filtered->index[i], 0, __ATOMIC_SEQ_CST);
}

bool scap_group_check(struct scap_group *group, int fd, struct scap_error *error)
{
	for (unsigned int i = 0; i < group->count; i++) {
		struct scap_interface *member = &group->members[i];
		int bound = group->probe_count ? group->probes[i] : fd, index = member->index;
		int pending = group->probe_count ? scap_packet_socket_take_error(bound) : 0;

		if (pending)
			scap_interface_note_error(member, pending);
		if (!scap_interface_follow(member, bound, error) ||
		    (group->probe_count && member->index != index &&
		     !let_members_in(group, fd, error)))
			return false;
		/* Only now, so that whoever reads "up" can rely on it. */
		scap_interface_note_state(member, fd);
	}
	return true;
}
