/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the shim keeps beside a live pcap_t. The program holds a real, activated handle whose
 * kernel filter rejects everything, so every call that the shim does not replace just works,
 * and libpcap can take the capture back at any time.
 */
#ifndef SCAP_SHIM_CAPTURE_H
#define SCAP_SHIM_CAPTURE_H

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "lib/feed/feed.h"
#include "pcap-shim/real.h"

enum shim_state {
	SHIM_STOCK,	/* libpcap serves the handle */
	SHIM_LISTENING, /* the ring fills, but there are no threads: the program may still fork */
	SHIM_RUNNING,
	SHIM_DRAINING, /* libpcap takes over after the backlog */
	SHIM_FAILED,   /* the handle's error text says why */
	SHIM_EXITED,
};

struct shim_capture {
	pcap_t *pcap;
	char *device;
	bool promiscuous;
	bool monitor, one_protocol, foreign_clock; /* requests that the feed cannot serve */
	int timeout_ms;
	atomic_bool nonblocking;

	_Atomic enum shim_state state;
	atomic_bool break_loop;
	atomic_bool watched;   /* the program has the selectable descriptor */
	atomic_bool shared;    /* a fork has copied the feed, and it may run in the other process */
	atomic_bool has_batch; /* the next read takes no lock of the feed's */
	int bell;	       /* an eventfd, readable whenever a read has something to do */
	int selectable;	       /* an epoll set of the bell and libpcap's socket */

	pthread_mutex_t lock; /* guards the rest; never held in a wait or a callback */
	struct scap_feed *feed;
	struct scap_shard *shard;
	const struct scap_feed_packet *current; /* the one that the program has got last, or NULL */
	struct bpf_program program;		/* as the program set it, for libpcap */
	struct scap_filter filter;		/* the same, for the feed's frames */
	uint64_t rejected;			/* by the filter, after the feed had passed them */
	uint64_t handover_ns;
	uint32_t snaplen;
	uint32_t ns_per_tick;
	struct pcap_pkthdr header;
	struct pcap_stat counted; /* the feed's part of the statistics, when last read */
};

/* handles.c. find is safe in a signal handler, and returns NULL for savefiles and dead handles. */
struct shim_capture *shim_add(pcap_t *pcap, const char *device);
struct shim_capture *shim_find(const pcap_t *pcap);
void shim_remove(struct shim_capture *capture);

/* NULL also if libpcap serves the handle. */
struct shim_capture *shim_find_served(const pcap_t *pcap);

/* handles.c. lock fails in a signal handler that has interrupted the holder of a lock. */
bool shim_lock(struct shim_capture *capture);
void shim_unlock(struct shim_capture *capture);

/* capture.c. attach takes an activated handle, and the options also on failure. */
bool shim_attach(struct shim_capture *capture, struct scap_options *options,
		 struct scap_error *error);

/* capture.c. The caller holds the lock. */
bool shim_start(struct shim_capture *capture);
void shim_hand_over(struct shim_capture *capture, const char *why);
void shim_end_handover(struct shim_capture *capture);
void shim_finalize(struct shim_capture *capture);
void shim_count(struct shim_capture *capture);
void shim_finish(struct shim_capture *capture);
void shim_detach(struct shim_capture *capture);

/* capture.c. fail sets the handle's error text, and returns PCAP_ERROR. */
int shim_fail(pcap_t *pcap, const char *text);
void shim_log(enum scap_log_level level, const char *text);

/* settings.c. On failure there are no options to free. */
bool shim_read_options(struct scap_options *options, struct scap_error *error);

#endif
