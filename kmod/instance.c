/* SPDX-License-Identifier: GPL-2.0-only */
#include "kmod/instance.h"

#include <linux/random.h>
#include <linux/slab.h>
#include <net/net_namespace.h>

/* So that no sum of sizes can overflow. The module's own limit is what really bounds them. */
#define MOST_MEMORY (1ULL << 40)
#define MOST_CONNECTIONS 1000000000

static int on_packet(struct sk_buff *skb, struct net_device *dev, struct packet_type *hook,
		     struct net_device *original)
{
	struct scap_instance *instance = container_of(hook, struct scap_instance, tap.hook);
	struct scap_datagram datagram;

	if (skb->pkt_type != PACKET_LOOPBACK) {
		scap_wire_decode(skb, &instance->decoder, &datagram);
		instance->mode->receive(instance, &datagram);
	}
	consume_skb(skb);
	return NET_RX_SUCCESS;
}

struct scap_instance *scap_instance_create(struct net *net)
{
	struct scap_instance *instance = kzalloc(sizeof(*instance), GFP_KERNEL_ACCOUNT);

	if (!instance)
		return NULL;
	mutex_init(&instance->lock);
	get_random_bytes(&instance->secret, sizeof(instance->secret));
	instance->tap.hook.func = on_packet;
	instance->tap.net = get_net(net);
	instance->tap.setup = &instance->setup;
	return instance;
}

static void free_memory(struct scap_instance *instance)
{
	scap_region_free(&instance->hidden);
	scap_region_free(&instance->shared);
	scap_kernel_rules_free(rcu_replace_pointer(instance->rules, NULL, true));
}

static void stop_tap(struct scap_instance *instance)
{
	if (instance->stage == SCAP_RUNNING && !scap_instance_has(instance, SCAP_KMOD_INJECTED))
		scap_tap_stop(&instance->tap);
}

void scap_instance_destroy(struct scap_instance *instance)
{
	stop_tap(instance);
	if (scap_instance_is_set_up(instance))
		instance->mode->destroy(instance);
	free_memory(instance);
	put_net(instance->tap.net);
	mutex_destroy(&instance->lock);
	kfree(instance);
}

static bool is_sane(const struct scap_kmod_setup *setup)
{
	return (setup->mode == SCAP_KMOD_PACKETS || setup->mode == SCAP_KMOD_STREAMS) &&
	       !(setup->flags & ~SCAP_KMOD_ALL_FLAGS) &&
	       memchr(setup->interface, '\0', sizeof(setup->interface)) &&
	       (setup->link == SCAP_LINK_ETHERNET || setup->link == SCAP_LINK_RAW ||
		setup->link == SCAP_LINK_CISCO_HDLC ||
		(setup->flags & SCAP_KMOD_INJECTED && setup->link < SCAP_LINKS)) &&
	       setup->memory >= SCAP_KMOD_LEAST_MEMORY && setup->memory <= MOST_MEMORY &&
	       setup->overload_cutoff >= 0 && setup->base_threshold <= 1000 && setup->queues &&
	       setup->queues <= SCAP_KMOD_MAX_QUEUES && setup->max_connections &&
	       setup->max_connections <= MOST_CONNECTIONS;
}

int scap_instance_set_up(struct scap_instance *instance, const struct scap_kmod_setup *setup)
{
	int error;

	if (instance->stage != SCAP_AGREED)
		return instance->stage == SCAP_OPENED ? -EPROTO : -EBUSY;
	if (!is_sane(setup))
		return -EINVAL;
	instance->setup = *setup;
	memset(&instance->setup.layout, 0, sizeof(instance->setup.layout));
	instance->mode = setup->mode == SCAP_KMOD_PACKETS ? &scap_packets_mode : &scap_streams_mode;
	instance->decoder.link = setup->link;
	instance->decoder.dialect = setup->dialect;
	error = scap_kernel_rules_replace(instance, NULL);
	if (!error)
		error = instance->mode->set_up(instance);
	if (error) {
		free_memory(instance);
		return error;
	}
	instance->setup.layout.size = instance->shared.size;
	smp_store_release(&instance->stage, SCAP_SET_UP);
	return 0;
}

int scap_instance_start(struct scap_instance *instance)
{
	int error = 0;

	if (instance->stage != SCAP_SET_UP)
		return -EINVAL;
	if (!scap_instance_has(instance, SCAP_KMOD_INJECTED))
		error = scap_tap_start(&instance->tap);
	if (error)
		return error;
	if (instance->mode->start)
		instance->mode->start(instance);
	smp_store_release(&instance->stage, SCAP_RUNNING);
	return 0;
}

/* A signal can interrupt it, and then it can be called again. */
int scap_instance_stop(struct scap_instance *instance)
{
	if (!scap_instance_is_set_up(instance))
		return -EINVAL;
	stop_tap(instance);
	smp_store_release(&instance->stage, SCAP_STOPPED);
	return instance->mode->finish ? instance->mode->finish(instance) : 0;
}
