/* SPDX-License-Identifier: GPL-2.0-only */
/* One open file: a capture with its own memory, rules and tap. Instances share no lock. */
#ifndef SCAP_KMOD_INSTANCE_H
#define SCAP_KMOD_INSTANCE_H

#include <linux/poll.h>

#include "kmod/abi.h"
#include "kmod/memory.h"
#include "kmod/tap.h"
#include "kmod/wire.h"

enum scap_stage { SCAP_OPENED, SCAP_AGREED, SCAP_SET_UP, SCAP_RUNNING, SCAP_STOPPED };

/* A checked copy of the process's rules. Their code follows. */
struct scap_kernel_rules {
	struct scap_region region; /* this very struct's */
	struct scap_rules rules;
	u32 generation;
	u16 priorities;
	struct scap_instruction code[];
};

struct scap_instance;

/* What differs between delivering packets and delivering streams. */
struct scap_mode {
	/* Fills in the layout, and allocates both regions. On failure the caller frees them. */
	int (*set_up)(struct scap_instance *instance);
	void (*destroy)(struct scap_instance *instance);

	/* With softirqs off. */
	void (*receive)(struct scap_instance *instance, struct scap_datagram *datagram);
	void (*read_status)(struct scap_instance *instance, struct scap_kmod_status *status);

	/* The queue's index has been checked. */
	__poll_t (*poll)(struct scap_instance *instance, u32 queue, struct file *file,
			 poll_table *table);

	/* These may be NULL. */
	void (*start)(struct scap_instance *instance);
	int (*finish)(struct scap_instance *instance);
	int (*release)(struct scap_instance *instance, u32 queue,
		       const struct scap_kmod_release *release);
};

extern const struct scap_mode scap_packets_mode, scap_streams_mode;

struct scap_instance {
	struct mutex lock;     /* serializes the requests that change the stage or the rules */
	enum scap_stage stage; /* once SCAP_SET_UP, the next six are constant */
	struct scap_kmod_setup setup;
	const struct scap_mode *mode;
	struct scap_decoder decoder;
	struct scap_hash_secret secret;
	struct scap_region shared; /* the process can write all of it at any time */
	struct scap_region hidden; /* starts with the mode's state */
	struct scap_kernel_rules __rcu *rules;
	struct scap_tap tap;
};

static inline bool scap_instance_has(const struct scap_instance *instance, u32 flag)
{
	return instance->setup.flags & flag;
}

static inline bool scap_instance_is_set_up(const struct scap_instance *instance)
{
	return smp_load_acquire(&instance->stage) >= SCAP_SET_UP;
}

/* Valid while softirqs are off. */
static inline const struct scap_kernel_rules *
scap_instance_rules(const struct scap_instance *instance)
{
	return rcu_dereference_bh(instance->rules);
}

/* instance.c. All but the first two are called under the lock. */
struct scap_instance *scap_instance_create(struct net *net);
void scap_instance_destroy(struct scap_instance *instance);
int scap_instance_set_up(struct scap_instance *instance, const struct scap_kmod_setup *setup);
int scap_instance_start(struct scap_instance *instance);
int scap_instance_stop(struct scap_instance *instance);

/* rules.c. Without an address, the rules take everything. */
int scap_kernel_rules_replace(struct scap_instance *instance, const void __user *address);
void scap_kernel_rules_free(struct scap_kernel_rules *rules);

/* streams.c and queue_file.c */
int scap_streams_inject(struct scap_instance *instance,
			const struct scap_kmod_injection *injection);
int scap_queue_open(struct scap_instance *instance, struct file *parent, unsigned long index);

#endif
