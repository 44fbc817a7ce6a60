/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/source/fanout.h"

#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/source/packet_socket.h"

/* A socket must be bound before it can join, and in between it would get packets of its own. */
static bool join(int fd, uint32_t id, uint32_t flags)
{
	uint32_t request = id | (PACKET_FANOUT_EBPF | flags) << 16;

	return scap_packet_socket_mute(fd) && scap_packet_socket_bind(fd, 0, ETH_P_ALL) &&
	       setsockopt(fd, SOL_PACKET, PACKET_FANOUT, &request, sizeof(request)) == 0;
}

/* Until the group has its program, the kernel gives every packet to the first socket. */
static bool form_group(int sink, int program_fd, const struct scap_packet_ring *rings,
		       unsigned int count)
{
	uint32_t group = 0, unused = 0;
	socklen_t len = sizeof(group);

	if (!join(sink, 0, PACKET_FANOUT_FLAG_UNIQUEID) ||
	    getsockopt(sink, SOL_PACKET, PACKET_FANOUT, &group, &len) != 0)
		return false;
	for (unsigned int i = 0; i < count; i++)
		if (!join(rings[i].fd, group & UINT16_MAX, 0))
			return false;
	/* Replacing a program waits for the packets that set out for a socket before it joined. */
	for (int round = 0; round < 2; round++)
		if (setsockopt(sink, SOL_PACKET, PACKET_FANOUT_DATA, &program_fd,
			       sizeof(program_fd)) != 0)
			return false;
	for (unsigned int i = 0; i < count; i++)
		if (setsockopt(rings[i].fd, SOL_SOCKET, SO_DETACH_FILTER, &unused,
			       sizeof(unused)) != 0)
			return false;
	return true;
}

int scap_fanout_join(const struct scap_cut_program *program, const struct scap_packet_ring *rings,
		     unsigned int count, struct scap_error *error)
{
	int sink = scap_packet_socket_open();

	if (sink >= 0 && form_group(sink, program->fd, rings, count))
		return sink;
	scap_fail(error, "cannot form a fanout group: %m");
	if (sink >= 0)
		close(sink);
	return -1;
}
