/* SPDX-License-Identifier: GPL-2.0-only */
#include "kmod/tap.h"

#include <linux/if_arp.h>
#include <linux/rtnetlink.h>

#include "core/hardware.h"

static void note_state(struct scap_tap *tap, const struct net_device *dev)
{
	bool up = dev->flags & IFF_UP && netif_oper_up(dev);

	WRITE_ONCE(tap->state, up ? SCAP_KMOD_LINK_UP : SCAP_KMOD_LINK_DOWN);
}

/* It takes no reference: the notifier detaches before a device can go. */
static int attach(struct scap_tap *tap)
{
	struct net_device *dev = __dev_get_by_name(tap->net, tap->setup->interface);
	int error;

	if (!dev)
		return -ENODEV;
	if (scap_link_of_hardware(dev->type) != tap->setup->link) {
		WRITE_ONCE(tap->state, SCAP_KMOD_LINK_CHANGED);
		return -EMEDIUMTYPE;
	}
	error = tap->setup->flags & SCAP_KMOD_PROMISCUOUS ? dev_set_promiscuity(dev, 1) : 0;
	if (error)
		return error;
	tap->hook.type = htons(ETH_P_ALL);
	tap->hook.dev = dev;
	/* Loopback shows each packet twice: leaving and arriving. */
	tap->hook.ignore_outgoing = dev->type == ARPHRD_LOOPBACK;
	dev_add_pack(&tap->hook);
	note_state(tap, dev);
	return 0;
}

static void detach(struct scap_tap *tap)
{
	if (!tap->hook.dev)
		return;
	dev_remove_pack(&tap->hook);
	if (tap->setup->flags & SCAP_KMOD_PROMISCUOUS)
		dev_set_promiscuity(tap->hook.dev, -1);
	tap->hook.dev = NULL;
	WRITE_ONCE(tap->state, SCAP_KMOD_LINK_GONE);
}

/* Not in the notifier itself, which sees a new device before it is ready for changes. */
static void reattach(struct work_struct *work)
{
	struct scap_tap *tap = container_of(work, struct scap_tap, reattach);

	rtnl_lock();
	if (!tap->hook.dev && !tap->stopping)
		attach(tap);
	rtnl_unlock();
}

static int on_device_event(struct notifier_block *notifier, unsigned long event, void *info)
{
	struct scap_tap *tap = container_of(notifier, struct scap_tap, notifier);
	struct net_device *dev = netdev_notifier_info_to_dev(info);

	if (!tap->hook.dev) {
		if (event != NETDEV_UNREGISTER && !strcmp(dev->name, tap->setup->interface))
			schedule_work(&tap->reattach);
	} else if (dev == tap->hook.dev) {
		note_state(tap, dev);
		if (event == NETDEV_UNREGISTER || event == NETDEV_PRE_TYPE_CHANGE)
			detach(tap);
	}
	return NOTIFY_DONE;
}

/* The work must not attach a device once the notifier no longer guards it. */
static void disarm(struct scap_tap *tap)
{
	rtnl_lock();
	tap->stopping = true;
	detach(tap);
	rtnl_unlock();
}

int scap_tap_start(struct scap_tap *tap)
{
	int error;

	tap->stopping = false;
	INIT_WORK(&tap->reattach, reattach);
	tap->notifier.notifier_call = on_device_event;
	error = register_netdevice_notifier_net(tap->net, &tap->notifier);
	if (error) {
		disarm(tap);
		cancel_work_sync(&tap->reattach);
		return error;
	}
	rtnl_lock();
	error = tap->hook.dev ? 0 : attach(tap);
	rtnl_unlock();
	if (error)
		scap_tap_stop(tap);
	return error;
}

void scap_tap_stop(struct scap_tap *tap)
{
	disarm(tap);
	unregister_netdevice_notifier_net(tap->net, &tap->notifier);
	cancel_work_sync(&tap->reattach);
}
