/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Makes packets arrive on a tun device. usage: tun_writer INTERFACE [HARDWARE] <FRAMES
 * With an ARPHRD_ number, a device that is down takes that type, and each frame begins with a
 * struct tun_pi. Without one, the frames are IP packets.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "frames.h"

int main(int argc, char **argv)
{
	struct ifreq request = { .ifr_flags = IFF_TUN | (argc == 2 ? IFF_NO_PI : 0) };
	struct frame frame;
	int fd;

	if (argc != 2 && argc != 3)
		return EXIT_FAILURE;
	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", argv[1]);
	fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);
	if (fd < 0 || ioctl(fd, TUNSETIFF, &request) != 0)
		err(EXIT_FAILURE, "%s", argv[1]);
	if (argc == 3 && ioctl(fd, TUNSETLINK, strtoul(argv[2], NULL, 10)) != 0 && errno != EBUSY)
		err(EXIT_FAILURE, "type %s", argv[2]);
	while (read_frame(stdin, &frame))
		if (write(fd, frame.bytes, frame.len) != frame.len)
			err(EXIT_FAILURE, "write");
	return EXIT_SUCCESS;
}
