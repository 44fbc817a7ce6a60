/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * proxy <- a socket for each command -> hub.py <- one virtio port -> agent
 *
 * Input and output wait for TAKEN after each message, so a command whose reader has stalled
 * blocks as it would on a pipe, and holds up no other.
 */
#ifndef SCAP_TESTS_GUEST_MESSAGE_H
#define SCAP_TESTS_GUEST_MESSAGE_H

#include <stddef.h>
#include <stdint.h>

enum kind {
	START,	 /* value: the argument count; data: directory, arguments and environment */
	JOINED,	 /* the same, with one pipe for both outputs so that they keep their order */
	STARTED, /* value: the process id */
	DATA,	 /* value: the descriptor; input is at most PIPE_BUF bytes, and none ends it */
	TAKEN,
	SIGNAL,	 /* value: its number */
	ABANDON, /* the proxy has died */
	ENDED,	 /* value: the wait status */
	ALIVE,
};

struct header {
	uint32_t job, kind, value, size;
};

struct message {
	struct header header;
	char data[65536];
};

#endif
