/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Where readers of a frame differ: in the ports of their tunnels, and in what tells their flows
 * apart. The decoder takes its reader's dialect, so that one connection never has two keys.
 */
#ifndef SCAP_CORE_DIALECT_H
#define SCAP_CORE_DIALECT_H

#include "core/port.h"

/* What a key leaves out. */
enum {
	SCAP_OMIT_VLANS = 1 << 0,
	SCAP_OMIT_OUTER_VLANS = 1 << 1,	  /* all but the innermost */
	SCAP_OMIT_CARRIER_VLANS = 1 << 2, /* those around a tunnel */
	SCAP_OMIT_VLAN_ZERO = 1 << 3,
	SCAP_OMIT_TUNNEL_IDS = 1 << 4,
	SCAP_OMIT_TUNNEL_DEPTH = 1 << 5,
	/* Snort looks through one tunnel as if it were not there, but not VXLAN or GENEVE. */
	SCAP_OMIT_FIRST_TUNNEL = 1 << 6,
};

enum {
	SCAP_QUIRK_ERSPAN_VLAN = 1 << 0,	/* the VLAN in a type II header counts as a tag */
	SCAP_QUIRK_UNSEQUENCED_ERSPAN = 1 << 1, /* type II needs no sequence number */
	SCAP_QUIRK_NULL_ESP = 1 << 2,		/* ESP is opened if it looks unencrypted */
	SCAP_QUIRK_LONG_ERSPAN = 1 << 3,	/* type III needs no flag for its second header */
	SCAP_QUIRK_SLOT_IS_PROTOCOL = 1 << 4,	/* of Van Jacobson's slots, only 0 stands for TCP */
};

/* The tunnels that only a UDP port announces. */
enum {
	SCAP_UDP_VXLAN = 1 << 0,
	SCAP_UDP_GENEVE = 1 << 1,
	SCAP_UDP_TEREDO = 1 << 2,
	SCAP_UDP_GTP = 1 << 3,
};

#define SCAP_PORT_GTP 2152
#define SCAP_PORT_GTP_0 3386
#define SCAP_PORT_TEREDO 3544
#define SCAP_PORT_VXLAN 4789
#define SCAP_PORT_GENEVE 6081
#define SCAP_PORT_LINUX_VXLAN 8472

/* Suricata takes four ports for each of its three tunnels. */
#define SCAP_MAX_TUNNEL_PORTS 12

/* It is copied to the kernel as it is, and any value in it is safe there. */
struct scap_dialect {
	uint8_t omits;
	uint8_t quirks;
	struct scap_tunnel_ports {
		uint16_t tunnel; /* an SCAP_UDP_ value; 0 ends the list */
		uint16_t first, last;
	} ports[SCAP_MAX_TUNNEL_PORTS];
};

/* For a reader that has no configuration: every tunnel on its usual ports, and the whole key. */
#define SCAP_USUAL_DIALECT                                                                \
	((struct scap_dialect){                                                           \
		.ports = {                                                                \
			{ SCAP_UDP_VXLAN, SCAP_PORT_VXLAN, SCAP_PORT_VXLAN },             \
			{ SCAP_UDP_VXLAN, SCAP_PORT_LINUX_VXLAN, SCAP_PORT_LINUX_VXLAN }, \
			{ SCAP_UDP_GENEVE, SCAP_PORT_GENEVE, SCAP_PORT_GENEVE },          \
			{ SCAP_UDP_TEREDO, SCAP_PORT_TEREDO, SCAP_PORT_TEREDO },          \
			{ SCAP_UDP_GTP, SCAP_PORT_GTP, SCAP_PORT_GTP },                   \
			{ SCAP_UDP_GTP, SCAP_PORT_GTP_0, SCAP_PORT_GTP_0 },               \
		} })

/* Returns false if the list is full. */
SCAP_INLINE bool scap_dialect_add_ports(struct scap_dialect *dialect, uint16_t tunnel,
					uint16_t first, uint16_t last)
{
	for (int i = 0; i < SCAP_MAX_TUNNEL_PORTS; i++)
		if (!dialect->ports[i].tunnel) {
			dialect->ports[i] = (struct scap_tunnel_ports){ tunnel, first, last };
			return true;
		}
	return false;
}

#endif
