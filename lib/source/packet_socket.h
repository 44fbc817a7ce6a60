/* SPDX-License-Identifier: GPL-2.0-only */
/* Calls on any packet socket. They set errno on failure. */
#ifndef SCAP_SOURCE_PACKET_SOCKET_H
#define SCAP_SOURCE_PACKET_SOCKET_H

#include "core/port.h"

/* Returns -1 on failure. It receives nothing until it is bound, which needs no privilege. */
int scap_packet_socket_open(void);

/* With an index of 0 the socket listens on every interface. protocol is an ETH_P_ type. */
bool scap_packet_socket_bind(int fd, int index, uint16_t protocol);

/* Gives it a filter that drops everything. */
bool scap_packet_socket_mute(int fd);

/* Returns its pending error, or 0, and clears it. */
int scap_packet_socket_take_error(int fd);

#endif
