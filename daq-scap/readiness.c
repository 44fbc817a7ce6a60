/* SPDX-License-Identifier: GPL-2.0-only */
#include "daq-scap/readiness.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define READY "READY=1"

/* This is all of sd_notify(3) that is needed, and the module must load without libsystemd. */
bool scap_readiness_announce(struct scap_error *error)
{
	const char *name = secure_getenv("NOTIFY_SOCKET");
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t len = name ? strlen(name) : 0;
	bool sent;
	int fd;

	if (!len)
		return true;
	if (len > sizeof(address.sun_path))
		return scap_fail(error, "cannot notify systemd: NOTIFY_SOCKET is too long");
	memcpy(address.sun_path, name, len);
	if (*name == '@')
		address.sun_path[0] = '\0';
	fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	sent = fd >= 0 &&
	       sendto(fd, READY, strlen(READY), MSG_NOSIGNAL, (struct sockaddr *)&address,
		      (socklen_t)(offsetof(struct sockaddr_un, sun_path) + len)) >= 0;
	if (!sent)
		scap_fail(error, "cannot notify systemd at %s: %m", name);
	if (fd >= 0)
		close(fd);
	return sent;
}
