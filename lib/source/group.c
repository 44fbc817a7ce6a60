/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/source/group.h"

#include <errno.h>
#include <limits.h>
#include <linux/filter.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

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

bool scap_group_bind(struct scap_group *group, int fd, struct scap_error *error)
{
	if (group->count == 1)
		return scap_interface_bind(group->members, fd, error);
	for (unsigned int i = 0; i < group->count; i++)
		if (!scap_interface_join(&group->members[i], fd, error))
			return false;
	return let_members_in(group, fd, error) &&
	       scap_interface_listen(group->members, 0, fd, error);
}

bool scap_group_check(struct scap_group *group, int fd, struct scap_error *error)
{
	if (group->count == 1)
		return scap_interface_check(group->members, fd, error);
	for (unsigned int i = 0; i < group->count; i++) {
		struct scap_interface *member = &group->members[i];
		int index = member->index;

		if (!scap_interface_rejoin(member, fd, error) ||
		    (member->index != index && !let_members_in(group, fd, error)))
			return false;
	}
	return true;
}
