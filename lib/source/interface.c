/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/source/interface.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/ethtool.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/sockios.h>
#include <net/if_arp.h>
#include <pcap/dlt.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

static bool query(const struct scap_interface *interface, int fd, unsigned long request,
		  struct ifreq *reply)
{
	memset(reply, 0, sizeof(*reply));
	memcpy(reply->ifr_name, interface->name, sizeof(interface->name));
	return ioctl(fd, request, reply) == 0;
}

/* -1 for hardware whose frames have a header that engines do not read. */
static int datalink_of(unsigned int hardware)
{
	if (hardware == ARPHRD_ETHER || hardware == ARPHRD_LOOPBACK)
		return DLT_EN10MB;
	return hardware == ARPHRD_NONE || hardware == ARPHRD_RAWIP ? DLT_RAW : -1;
}

bool scap_interface_find(struct scap_interface *interface, const char *name,
			 struct scap_error *error)
{
	struct ifreq reply;
	bool found = false;
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return scap_fail(error, "cannot look up interface %s: %m", name);
	/* The kernel would take "eth0:eth1" for an alias of eth0. */
	if (strlen(name) < sizeof(interface->name) && !strchr(name, ':')) {
		memcpy(interface->name, name, strlen(name) + 1);
		found = query(interface, fd, SIOCGIFHWADDR, &reply);
	}
	close(fd);
	if (!found)
		return scap_fail(error, "no such interface: %s (%s)", name,
				 access(name, F_OK) == 0 ? "to read a capture, write file:PATH" :
							   "\"ip link\" lists them");
	interface->datalink = datalink_of(reply.ifr_hwaddr.sa_family);
	interface->loopback = reply.ifr_hwaddr.sa_family == ARPHRD_LOOPBACK;
	return interface->datalink >= 0 ||
	       scap_fail(error, "interface %s has link type %u; only Ethernet and raw IP work",
			 name, reply.ifr_hwaddr.sa_family);
}

bool scap_interface_bind(struct scap_interface *interface, int fd, struct scap_error *error)
{
	struct sockaddr_ll address = { .sll_family = AF_PACKET, .sll_protocol = htons(ETH_P_ALL) };
	struct packet_mreq membership = { .mr_type = PACKET_MR_PROMISC };
	struct ifreq reply;

	if (!query(interface, fd, SIOCGIFINDEX, &reply))
		return scap_fail(error, "no such interface: %s", interface->name);
	interface->index = membership.mr_ifindex = address.sll_ifindex = reply.ifr_ifindex;
	/* The kernel undoes this when the socket closes, also after kill -9. */
	if (interface->promiscuous &&
	    setsockopt(fd, SOL_PACKET, PACKET_ADD_MEMBERSHIP, &membership, sizeof(membership)) != 0)
		return scap_fail(error, "cannot make %s promiscuous: %m", interface->name);
	return bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0 ||
	       scap_fail(error, "cannot capture on %s: %m", interface->name);
}

bool scap_interface_strips_tags(const struct scap_interface *interface, int fd)
{
	struct ethtool_value flags = { .cmd = ETHTOOL_GFLAGS };
	struct ifreq request = { .ifr_data = (void *)&flags };

	memcpy(request.ifr_name, interface->name, sizeof(interface->name));
	return ioctl(fd, SIOCETHTOOL, &request) != 0 || flags.data & ETH_FLAG_RXVLAN;
}

void scap_interface_note(struct scap_interface *interface, enum scap_interface_state state)
{
	static const char *const news[] = {
		[SCAP_INTERFACE_UP] = "is up; capturing",
		[SCAP_INTERFACE_DOWN] = "is down; waiting for it",
		[SCAP_INTERFACE_GONE] = "is gone; waiting for it to come back",
	};

	if (state != interface->state)
		scap_log(interface->log,
			 state == SCAP_INTERFACE_UP ? SCAP_LOG_NOTICE : SCAP_LOG_WARNING,
			 "interface %s %s", interface->name, news[state]);
	interface->state = state;
}

bool scap_interface_fail_changed(const struct scap_interface *interface, struct scap_error *error)
{
	return scap_fail(error, "interface %s came back with another link type", interface->name);
}

bool scap_interface_check(struct scap_interface *interface, int fd, struct scap_error *error)
{
	struct sockaddr_ll bound = { 0 };
	socklen_t len = sizeof(bound);
	enum scap_interface_state state = SCAP_INTERFACE_GONE;
	struct ifreq reply;

	if (getsockname(fd, (struct sockaddr *)&bound, &len) != 0)
		return scap_fail(error, "cannot query the socket on %s: %m", interface->name);
	if (bound.sll_ifindex < 0 && query(interface, fd, SIOCGIFHWADDR, &reply)) {
		if (datalink_of(reply.ifr_hwaddr.sa_family) != interface->datalink)
			return scap_interface_fail_changed(interface, error);
		if (!scap_interface_bind(interface, fd, error) && errno != ENODEV)
			return false;
	}
	if (query(interface, fd, SIOCGIFFLAGS, &reply))
		state = reply.ifr_flags & IFF_UP ? SCAP_INTERFACE_UP : SCAP_INTERFACE_DOWN;
	scap_interface_note(interface, state);
	return true;
}
