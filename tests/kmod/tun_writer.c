/* SPDX-License-Identifier: GPL-2.0-only */
/* Makes IP packets arrive on a tun device. usage: tun_writer INTERFACE <FRAMES */
#include <err.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "frames.h"

int main(int argc, char **argv)
{
	struct ifreq request = { .ifr_flags = IFF_TUN | IFF_NO_PI };
	struct frame frame;
	int fd;

	if (argc != 2)
		return EXIT_FAILURE;
	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", argv[1]);
	fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
	if (fd < 0 || ioctl(fd, TUNSETIFF, &request) != 0)
		err(EXIT_FAILURE, "%s", argv[1]);
	while (read_frame(stdin, &frame))
		if (write(fd, frame.bytes, frame.len) != frame.len)
			err(EXIT_FAILURE, "write");
	return EXIT_SUCCESS;
}
