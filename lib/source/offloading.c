/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/source/offloading.h"

#include <errno.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <pcap/dlt.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

/* SG comes after the two that depend on it, which would otherwise not be seen to be on. */
static const struct offload {
	const char *name;
	uint32_t get, set, bit;
} offloads[] = {
	{ "gro", ETHTOOL_GGRO, ETHTOOL_SGRO, 1 },
	{ "lro", ETHTOOL_GFLAGS, ETHTOOL_SFLAGS, ETH_FLAG_LRO },
	{ "tso", ETHTOOL_GTSO, ETHTOOL_STSO, 1 },
	{ "gso", ETHTOOL_GGSO, ETHTOOL_SGSO, 1 },
	{ "sg", ETHTOOL_GSG, ETHTOOL_SSG, 1 },
};

static bool ask(int fd, const struct scap_interface *interface, struct ethtool_value *value)
{
	struct ifreq request = { .ifr_data = (void *)value };

	memcpy(request.ifr_name, interface->name, sizeof(request.ifr_name));
	return ioctl(fd, SIOCETHTOOL, &request) == 0;
}

static bool is_on(int fd, const struct scap_interface *interface, const struct offload *offload)
{
	struct ethtool_value value = { .cmd = offload->get };

	return ask(fd, interface, &value) && value.data & offload->bit;
}

static bool turn(int fd, const struct scap_interface *interface, const struct offload *offload,
		 bool on)
{
	struct ethtool_value value = { .cmd = offload->get };

	if (!ask(fd, interface, &value))
		return false;
	value.cmd = offload->set;
	value.data = on ? value.data | offload->bit : value.data & ~offload->bit;
	return ask(fd, interface, &value);
}

static void disable(int fd, const struct scap_interface *interface, struct scap_card_offloads *card,
		    scap_log_fn *log)
{
	char done[64] = "", left[64] = "";
	bool forbidden = false;

	for (size_t i = 0; i < SCAP_COUNT_OF(offloads); i++) {
		const struct offload *offload = &offloads[i];
		char *list = left;

		if (!is_on(fd, interface, offload))
			continue;
		/* Some drivers reset the link at each attempt, so what has failed is not repeated.
		 */
		if (!card->stuck && !turn(fd, interface, offload, false))
			forbidden |= errno == EPERM;
		if (!is_on(fd, interface, offload)) {
			card->turned_off |= 1U << i;
			list = done;
		}
		snprintf(list + strlen(list), sizeof(done) - strlen(list), " %s off",
			 offload->name);
	}
	if (*done)
		scap_log(log, SCAP_LOG_NOTICE,
			 "%s: set%s, for the engine to see the wire's packets", interface->name,
			 done);
	if (*left && !card->stuck)
		scap_log(log, SCAP_LOG_WARNING,
			 "%s: the card may merge segments, and %s; run: ethtool -K %s%s",
			 interface->name,
			 forbidden ? "changing that needs CAP_NET_ADMIN" : "its driver insists",
			 interface->name, left);
	card->stuck = *left;
}

void scap_offloading_disable(struct scap_offloading *offloading, const struct scap_source *source,
			     scap_log_fn *log)
{
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return;
	for (unsigned int i = 0; i < source->interface_count; i++)
		if (source->interfaces[i].datalink == DLT_EN10MB)
			disable(fd, &source->interfaces[i], &offloading->cards[i], log);
	close(fd);
}

void scap_offloading_restore(struct scap_offloading *offloading, const struct scap_source *source)
{
	for (unsigned int i = 0; i < source->interface_count; i++) {
		struct scap_card_offloads *card = &offloading->cards[i];
		int fd = card->turned_off ? socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0) : -1;

		if (fd < 0)
			continue;
		for (size_t j = SCAP_COUNT_OF(offloads); j--;)
			if (card->turned_off & 1U << j)
				turn(fd, &source->interfaces[i], &offloads[j], true);
		card->turned_off = 0;
		close(fd);
	}
}
