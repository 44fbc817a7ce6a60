/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/source/packet_socket.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/if_packet.h>
#include <sys/socket.h>

int scap_packet_socket_open(void)
{
	return socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
}

bool scap_packet_socket_bind(int fd, int index, uint16_t protocol)
{
	struct sockaddr_ll address = { .sll_family = AF_PACKET,
				       .sll_protocol = htons(protocol),
				       .sll_ifindex = index };

	return bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0;
}

bool scap_packet_socket_mute(int fd)
{
	struct sock_filter drop = BPF_STMT(BPF_RET | BPF_K, 0);
	struct sock_fprog program = { 1, &drop };

	return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)) == 0;
}

int scap_packet_socket_take_error(int fd)
{
	int pending = 0;
	socklen_t len = sizeof(pending);

	return getsockopt(fd, SOL_SOCKET, SO_ERROR, &pending, &len) == 0 ? pending : errno;
}
