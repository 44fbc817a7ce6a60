/* SPDX-License-Identifier: GPL-2.0-only */
/* How the frames of a Linux device begin. The includer has included the ARPHRD_ types. */
#ifndef SCAP_CORE_HARDWARE_H
#define SCAP_CORE_HARDWARE_H

#include "core/packet.h"

SCAP_INLINE enum scap_link scap_link_of_hardware(unsigned int type)
{
	switch (type) {
	case ARPHRD_ETHER:
	case ARPHRD_LOOPBACK:
		return SCAP_LINK_ETHERNET;
	case ARPHRD_CISCO:
		return SCAP_LINK_CISCO_HDLC;
	/* A PPP or tunnel device takes its own header off before any capture sees the packet. */
	case ARPHRD_PPP:
	case ARPHRD_IPGRE:
	case ARPHRD_TUNNEL:
	case ARPHRD_TUNNEL6:
	case ARPHRD_SIT:
	case ARPHRD_RAWIP:
	case ARPHRD_NONE:
		return SCAP_LINK_RAW;
	default:
		return SCAP_LINK_UNKNOWN;
	}
}

#endif
