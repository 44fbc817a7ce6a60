/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/source/interface.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <limits.h>
#include <linux/ethtool.h>
#include <linux/if_packet.h>
#include <linux/sockios.h>
#include <net/if_arp.h>
#include <pcap/dlt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/hardware.h"
#include "lib/base/system.h"
#include "lib/source/members.h"
#include "lib/source/packet_socket.h"

/* A link that flaps must not flood the log. */
#define MOST_LINES 10
#define LINES_PERIOD_MS 60000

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
	switch (scap_link_of_hardware(hardware)) {
	case SCAP_LINK_ETHERNET:
		return DLT_EN10MB;
	case SCAP_LINK_CISCO_HDLC:
		return DLT_C_HDLC;
	case SCAP_LINK_RAW:
		return DLT_RAW;
	default:
		return -1;
	}
}

bool scap_interface_is_label(const char *name)
{
	const char *colon = strchr(name, ':');
	struct ifaddrs *addresses;
	bool found = false;

	if (!colon || colon == name || !colon[1] || if_nametoindex(colon + 1))
		return false;
	/* A number is the customary label, and libpcap takes one that no address has yet. */
	if (!colon[1 + strspn(colon + 1, "0123456789")])
		return true;
	if (getifaddrs(&addresses) != 0)
		return false;
	for (const struct ifaddrs *each = addresses; each; each = each->ifa_next)
		found |= strcmp(each->ifa_name, name) == 0;
	freeifaddrs(addresses);
	return found;
}

static bool fail_absent(const char *name, struct scap_error *error)
{
	if (strcmp(name, "any") == 0)
		return scap_fail(error,
				 "\"any\" is libpcap's name for all interfaces, which cannot be "
				 "captured as one; name one, or join up to %d as in eth0:eth1",
				 SCAP_MAX_MEMBERS);
	return scap_fail(error, "no such interface: %s (%s)", name,
			 access(name, F_OK) == 0 ? "to read a capture, write file:PATH" :
						   "\"ip link\" lists them");
}

bool scap_interface_find(struct scap_interface *interface, const char *name,
			 struct scap_error *error)
{
	size_t len = scap_interface_is_label(name) ? strcspn(name, ":") : strlen(name);
	struct ifreq reply;
	bool found = false;
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return scap_fail(error, "cannot look up interface %s: %m", name);
	/* The kernel would take "eth0:eth1" for an alias of eth0. */
	if (len < sizeof(interface->name) && !memchr(name, ':', len)) {
		snprintf(interface->name, sizeof(interface->name), "%.*s", (int)len, name);
		found = query(interface, fd, SIOCGIFHWADDR, &reply);
	}
	close(fd);
	if (!found)
		return fail_absent(name, error);
	interface->datalink = datalink_of(reply.ifr_hwaddr.sa_family);
	interface->loopback = reply.ifr_hwaddr.sa_family == ARPHRD_LOOPBACK;
	return interface->datalink >= 0 ||
	       scap_fail(
		       error,
		       "interface %s has link type %u; only Ethernet, raw IP, PPP and Cisco HDLC work",
		       name, reply.ifr_hwaddr.sa_family);
}

/* Reads the start of the interface's file in this directory. The text is empty if there is none. */
static void read_text(const char *directory, const struct scap_interface *interface,
		      const char *file, char *text, size_t size)
{
	char path[PATH_MAX];
	ssize_t len = 0;
	int fd;

	snprintf(path, sizeof(path), "%s/%s%s", directory, interface->name, file);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd >= 0) {
		len = read(fd, text, size - 1);
		close(fd);
	}
	text[SCAP_MAX(len, 0)] = 0;
}

static bool join(struct scap_interface *interface, int fd, struct scap_error *error)
{
	struct packet_mreq membership = { .mr_type = PACKET_MR_PROMISC };
	struct ifreq reply;

	if (!query(interface, fd, SIOCGIFINDEX, &reply))
		return scap_fail(error, "no such interface: %s", interface->name);
	interface->index = membership.mr_ifindex = reply.ifr_ifindex;
	/* The kernel undoes this when the socket closes, also after kill -9. */
	if (interface->promiscuous &&
	    setsockopt(fd, SOL_PACKET, PACKET_ADD_MEMBERSHIP, &membership, sizeof(membership)) != 0)
		return scap_fail(error, "cannot make %s promiscuous: %m", interface->name);
	return true;
}

bool scap_interface_bind(struct scap_interface *interface, int fd, uint16_t protocol,
			 struct scap_error *error)
{
	return join(interface, fd, error) &&
	       (scap_packet_socket_bind(fd, interface->index, protocol) ||
		scap_fail(error, "cannot capture on %s: %m", interface->name));
}

bool scap_interface_strips_tags(const struct scap_interface *interface, int fd)
{
	struct ethtool_value flags = { .cmd = ETHTOOL_GFLAGS };
	struct ifreq request = { .ifr_data = (void *)&flags };

	memcpy(request.ifr_name, interface->name, sizeof(interface->name));
	return ioctl(fd, SIOCETHTOOL, &request) != 0 || flags.data & ETH_FLAG_RXVLAN;
}

bool scap_interface_reinserts_tags(const struct scap_interface *interface)
{
	char text[256];

	read_text("/proc/thread-self/net/vlan", interface, "", text, sizeof(text));
	return strstr(text, "REORDER_HDR: 0") != NULL;
}

/* Returns whether lines have been held back, and the time for that is now over. */
static bool ends_silence(struct scap_interface *interface)
{
	bool was_silent = interface->lines > MOST_LINES;
	uint32_t now_ms = scap_clock_ms();

	if (interface->lines && now_ms - interface->lines_since_ms < LINES_PERIOD_MS)
		return false;
	interface->lines = 0;
	interface->lines_since_ms = now_ms;
	return was_silent;
}

static void tell(struct scap_interface *interface, enum scap_log_level level, const char *news,
		 const char *detail)
{
	if (interface->lines > MOST_LINES)
		return;
	if (interface->lines++ < MOST_LINES)
		scap_log(interface->log, level, "interface %s %s%s", interface->name, news, detail);
	else
		scap_log(interface->log, SCAP_LOG_WARNING,
			 "interface %s keeps failing; for a minute, only link_errors counts that",
			 interface->name);
}

void scap_interface_note(struct scap_interface *interface, enum scap_interface_state state)
{
	static const char *const news[] = {
		[SCAP_INTERFACE_UP] = "is up; capturing",
		[SCAP_INTERFACE_DOWN] = "is down; waiting for it",
		[SCAP_INTERFACE_GONE] = "is gone; waiting for it to come back",
	};

	if (ends_silence(interface) || state != interface->state)
		tell(interface, state == SCAP_INTERFACE_UP ? SCAP_LOG_NOTICE : SCAP_LOG_WARNING,
		     news[state], "");
	interface->errors += interface->state == SCAP_INTERFACE_UP && state != SCAP_INTERFACE_UP;
	interface->state = state;
}

static uint64_t read_carrier_ups(const struct scap_interface *interface)
{
	char text[24];

	read_text("/sys/class/net", interface, "/carrier_up_count", text, sizeof(text));
	return strtoull(text, NULL, 10);
}

void scap_interface_count_blip(struct scap_interface *interface)
{
	uint64_t ups = interface->state == SCAP_INTERFACE_UP ? read_carrier_ups(interface) : 0;
	uint64_t before = interface->at_last_count.carrier_ups;

	if (before && ups > before && interface->errors == interface->at_last_count.errors)
		interface->errors++;
	interface->at_last_count.carrier_ups = ups;
	interface->at_last_count.errors = interface->errors;
}

void scap_interface_note_error(struct scap_interface *interface, int number)
{
	if (number == ENETDOWN) {
		interface->went_down = true;
		return;
	}
	interface->errors++;
	interface->read_error = number;
}

static void tell_of_errors(struct scap_interface *interface)
{
	int number = atomic_exchange(&interface->read_error, 0);

	/* The link may be up again by now, and the check would then miss this. */
	if (atomic_exchange(&interface->went_down, false) && interface->state == SCAP_INTERFACE_UP)
		scap_interface_note(interface, SCAP_INTERFACE_DOWN);
	if (!number)
		return;
	ends_silence(interface);
	tell(interface, SCAP_LOG_WARNING, "cannot be read: ", strerror(number));
}

bool scap_interface_fail_changed(const struct scap_interface *interface, struct scap_error *error)
{
	return scap_fail(error, "interface %s came back with another link type", interface->name);
}

void scap_interface_note_state(struct scap_interface *interface, int fd)
{
	enum scap_interface_state state = SCAP_INTERFACE_GONE;
	struct ifreq reply;

	tell_of_errors(interface);
	/* A pulled cable leaves IFF_UP set. */
	if (query(interface, fd, SIOCGIFFLAGS, &reply))
		state = reply.ifr_flags & IFF_RUNNING ? SCAP_INTERFACE_UP : SCAP_INTERFACE_DOWN;
	scap_interface_note(interface, state);
}

/* It may be gone again at any moment, which is no failure. */
static bool bind_again(struct scap_interface *interface, int fd, uint16_t protocol,
		       struct scap_error *error)
{
	struct ifreq reply;

	if (!query(interface, fd, SIOCGIFHWADDR, &reply))
		return true;
	if (datalink_of(reply.ifr_hwaddr.sa_family) != interface->datalink)
		return scap_interface_fail_changed(interface, error);
	return scap_interface_bind(interface, fd, protocol, error) || errno == ENODEV;
}

bool scap_interface_follow(struct scap_interface *interface, int fd, struct scap_error *error)
{
	struct sockaddr_ll bound = { 0 };
	socklen_t len = sizeof(bound);

	if (getsockname(fd, (struct sockaddr *)&bound, &len) != 0)
		return scap_fail(error, "cannot query the socket on %s: %m", interface->name);
	if (bound.sll_ifindex >= 0)
		return true;
	/* Another device may take the index that it had. */
	interface->index = -1;
	return bind_again(interface, fd, ntohs(bound.sll_protocol), error);
}
