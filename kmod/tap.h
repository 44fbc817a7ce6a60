/* SPDX-License-Identifier: GPL-2.0-only */
/* Gets a copy of an interface's packets, and follows its name if the device is re-created. */
#ifndef SCAP_KMOD_TAP_H
#define SCAP_KMOD_TAP_H

#include <linux/netdevice.h>

#include "kmod/abi.h"

struct scap_tap {
	struct packet_type hook; /* RTNL guards dev, which is NULL while nothing is attached */
	struct notifier_block notifier;
	struct work_struct reattach;
	struct net *net;
	const struct scap_kmod_setup *setup;
	enum scap_kmod_link state;
	bool stopping;
};

/* The caller has set hook.func, net and setup. */
int scap_tap_start(struct scap_tap *tap);

/* On return, no CPU is in the hook. */
void scap_tap_stop(struct scap_tap *tap);

#endif
