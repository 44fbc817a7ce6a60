/* SPDX-License-Identifier: GPL-2.0-only */
/* The doctor's look at one interface: its state, offloads, MTU and queues. */
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/if_link.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "tools/doctor/doctor.h"

/* A full frame of the mirrored link in a tunnel, under a few tags. */
#define ROOMY_MTU 1600
#define JUMBO_MTU 9000

struct card {
	struct doctor *doctor;
	const char *name;
	struct shell_word quoted;
	int fd;
	struct rtnl_link_stats stats;
};

static bool ask(const struct card *card, unsigned long code, struct ifreq *request)
{
	snprintf(request->ifr_name, sizeof(request->ifr_name), "%s", card->name);
	return ioctl(card->fd, code, request) == 0;
}

/* False where the driver does not say. */
static bool ask_ethtool(const struct card *card, void *command)
{
	return ask(card, SIOCETHTOOL, &(struct ifreq){ .ifr_data = command });
}

/* Not from /sys, which may be another network namespace's. */
static void read_statistics(struct card *card)
{
	struct ifaddrs *all;

	if (getifaddrs(&all) != 0)
		return;
	for (const struct ifaddrs *each = all; each; each = each->ifa_next)
		if (each->ifa_data && strcmp(each->ifa_name, card->name) == 0)
			card->stats = *(const struct rtnl_link_stats *)each->ifa_data;
	freeifaddrs(all);
}

static void check_link(struct card *card)
{
	struct ethtool_cmd settings = { .cmd = ETHTOOL_GSET };
	struct ifreq request = { 0 };

	if (ask_ethtool(card, &settings) && ethtool_cmd_speed(&settings) != (uint32_t)SPEED_UNKNOWN)
		card->doctor->link_mbps += ethtool_cmd_speed(&settings);
	ask(card, SIOCGIFFLAGS, &request);
	if (!(request.ifr_flags & IFF_UP)) {
		doctor_find(card->doctor, FINDING_FAILURE, "link", "%s is down", card->name);
		doctor_fix("ip link set dev %s up", card->quoted.text);
	} else if (!(request.ifr_flags & IFF_RUNNING)) {
		doctor_find(card->doctor, FINDING_WARNING, "link", "%s has no carrier", card->name);
		doctor_hint("check the cable and the mirror port");
	} else {
		doctor_find(card->doctor, FINDING_OK, "link", "%s is up", card->name);
	}
}

static void check_offloads(struct card *card)
{
	struct ethtool_value gro = { .cmd = ETHTOOL_GGRO }, flags = { .cmd = ETHTOOL_GFLAGS };
	bool xdp = card->doctor->options.backend == SCAP_BACKEND_XDP;

	ask_ethtool(card, &gro);
	ask_ethtool(card, &flags);
	if (card->doctor->disables_offloads) {
		doctor_find(card->doctor, FINDING_OK, "offloads",
			    "the engine will keep GRO and LRO off on %s", card->name);
	} else if (gro.data || flags.data & ETH_FLAG_LRO) {
		doctor_find(card->doctor, FINDING_WARNING, "offloads",
			    "%s merges segments, so rules on a packet's size or flags can miss",
			    card->name);
		doctor_fix("ethtool -K %s%s%s", card->quoted.text, gro.data ? " gro off" : "",
			   flags.data & ETH_FLAG_LRO ? " lro off" : "");
	} else {
		doctor_find(
			card->doctor, FINDING_NOTE, "offloads",
			"%s has GRO and LRO off for now; a stock Suricata turns them back on as "
			"it exits",
			card->name);
		doctor_hint(
			"with disable-offloading and CAP_NET_ADMIN, as in the systemd examples, "
			"the engine keeps them off");
	}
	if (xdp && flags.data & ETH_FLAG_RXVLAN) {
		doctor_find(card->doctor, FINDING_WARNING, "offloads",
			    "%s strips VLAN tags before XDP sees them", card->name);
		doctor_fix("ethtool -K %s rxvlan off", card->quoted.text);
	}
}

static void check_mtu(struct card *card)
{
	uint32_t oversized = card->stats.rx_length_errors;
	struct ifreq request = { 0 };

	ask(card, SIOCGIFMTU, &request);
	if (request.ifr_mtu >= (oversized ? JUMBO_MTU : ROOMY_MTU)) {
		doctor_find(card->doctor, FINDING_OK, "MTU", "%s takes %d bytes", card->name,
			    request.ifr_mtu);
		return;
	}
	if (oversized)
		doctor_find(card->doctor, FINDING_WARNING, "MTU",
			    "%s takes %d bytes, and has dropped %u frames for their length",
			    card->name, request.ifr_mtu, oversized);
	else
		doctor_find(card->doctor, FINDING_NOTE, "MTU",
			    "%s takes %d bytes; jumbo, QinQ or tunnelled frames would be dropped "
			    "before the capture",
			    card->name, request.ifr_mtu);
	doctor_fix("ip link set dev %s mtu %d", card->quoted.text, JUMBO_MTU);
}

static void check_queues(struct card *card)
{
	struct ethtool_channels channels = { .cmd = ETHTOOL_GCHANNELS };
	uint32_t queues =
		ask_ethtool(card, &channels) ? channels.rx_count + channels.combined_count : 1;

	if (queues <= 1) {
		doctor_find(card->doctor, FINDING_OK, "queues", "%s has one receive queue",
			    card->name);
		return;
	}
	doctor_find(card->doctor, FINDING_NOTE, "queues",
		    "%s has %u receive queues; unless its hash is symmetric, a flow's directions "
		    "can overtake each other",
		    card->name, queues);
	if (channels.combined_count)
		doctor_fix("ethtool -L %s combined 1%s", card->quoted.text,
			   channels.rx_count ? " rx 0" : "");
	else
		doctor_fix("ethtool -L %s rx 1", card->quoted.text);
}

static void check_ring(struct card *card)
{
	struct ethtool_ringparam ring = { .cmd = ETHTOOL_GRINGPARAM };
	uint32_t missed = card->stats.rx_missed_errors + card->stats.rx_fifo_errors;
	bool can_grow = ask_ethtool(card, &ring) && ring.rx_pending < ring.rx_max_pending;

	/* The count is never reset, so it is a warning only while there is a remedy left. */
	if (missed)
		doctor_find(card->doctor, can_grow ? FINDING_WARNING : FINDING_NOTE, "queues",
			    "%s has itself lost %u frames, which no counter or ledger of Scap has",
			    card->name, missed);
	else if (can_grow)
		doctor_find(card->doctor, FINDING_NOTE, "queues",
			    "%s uses %u of its %u receive descriptors", card->name, ring.rx_pending,
			    ring.rx_max_pending);
	if (can_grow)
		doctor_fix("ethtool -G %s rx %u", card->quoted.text, ring.rx_max_pending);
	else if (missed)
		doctor_hint("if that grows, its interrupts may need a CPU of their own");
}

void doctor_check_card(struct doctor *doctor, const char *name)
{
	struct card card = { .doctor = doctor,
			     .name = name,
			     .quoted = doctor_quote(name),
			     .fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) };

	if (card.fd < 0) {
		doctor_find(doctor, FINDING_FAILURE, "link", "cannot ask about %s: %m", name);
		return;
	}
	read_statistics(&card);
	check_link(&card);
	check_offloads(&card);
	check_mtu(&card);
	check_queues(&card);
	check_ring(&card);
	close(card.fd);
}
