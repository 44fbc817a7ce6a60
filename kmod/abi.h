/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What passes between streamcap.ko and libstreamcap. Programs use the library, not this.
 *
 * open -> SETUP -> mmap -> RULES -> START -> ... -> STOP -> close. RULES and STATUS work at
 * any time after SETUP. The kernel keeps its own copy of every offset and position.
 */
#ifndef SCAP_KMOD_ABI_H
#define SCAP_KMOD_ABI_H

#include <linux/ioctl.h>

#include "core/cut_entry.h"
#include "core/routing.h"
#include "core/rules.h"
#include "core/stream_event.h"

#define SCAP_KMOD_NAME "streamcap"
#define SCAP_KMOD_PATH "/dev/" SCAP_KMOD_NAME
#define SCAP_KMOD_VERSION 5

#define SCAP_KMOD_MAX_FRAME (128 * 1024U)
#define SCAP_KMOD_MAX_INJECTED (256 * 1024U)
#define SCAP_KMOD_MAX_INSTRUCTIONS 4096
#define SCAP_KMOD_MAX_STEPS 16384 /* of all filters together, which each new flow may cost */
#define SCAP_KMOD_MAX_QUEUES 256
#define SCAP_KMOD_LEAST_MEMORY (1ULL << 20)
#define SCAP_KMOD_LEAST_RING (4ULL * SCAP_KMOD_MAX_FRAME)

enum scap_kmod_mode { SCAP_KMOD_PACKETS = 1, SCAP_KMOD_STREAMS };

enum {
	SCAP_KMOD_PROMISCUOUS = 1 << 0,
	SCAP_KMOD_CUT_TABLE = 1 << 1, /* packets */
	SCAP_KMOD_INJECTED = 1 << 2,  /* this and the rest: streams. Frames come by INJECT. */
	SCAP_KMOD_STRICT = 1 << 3,
	SCAP_KMOD_CHECKSUMS = 1 << 4,
	SCAP_KMOD_WANTS_CREATION = 1 << 5,
	SCAP_KMOD_WANTS_DATA = 1 << 6,
	SCAP_KMOD_WANTS_PACKETS = 1 << 7,
	SCAP_KMOD_ALL_FLAGS = (1 << 8) - 1,
};

/* Offsets in the one mapping. */
struct scap_kmod_layout {
	uint64_t size;
	uint64_t control_at; /* a scap_kmod_ring or a scap_kmod_queue for each queue */
	uint64_t table_at;   /* the scap_cut_table; or the slots, by queue and then by ring */
	uint64_t routes_at;  /* the scap_routes, for packets */
	uint64_t data_at;    /* records; or chunks */
	uint64_t data_size;
	uint32_t ring_slots;  /* a power of two */
	uint32_t connections; /* every connection's number is below this */
	uint32_t shards;      /* each has an equal part of the data */
	uint32_t reserved;
};

struct scap_kmod_setup {
	uint32_t mode;
	uint32_t flags;
	char interface[16]; /* in the opener's network namespace */
	uint64_t memory;
	int64_t overload_cutoff; /* for packets, the length of a flow's head */
	uint32_t link;		 /* an enum scap_link */
	uint32_t base_threshold; /* in thousandths */
	uint32_t max_connections;
	struct scap_dialect dialect;
	uint16_t reserved[3];
	uint32_t queues; /* for packets, each is a ring */

	/* Streams only. */
	uint32_t chunk_size, overlap, flush_ms, idle_seconds;

	struct scap_kmod_layout layout; /* the answer */
};

/* Packets. Positions count bytes and never wrap. */
struct scap_kmod_ring {
	uint64_t produced __attribute__((aligned(64)));
	uint64_t lost;
	uint64_t rejected; /* by the filter, which comes before the choice of a ring */
	uint64_t consumed __attribute__((aligned(64))); /* the process writes this */
};

enum { SCAP_KMOD_RECORD_BUSY, SCAP_KMOD_RECORD_READY, SCAP_KMOD_RECORD_SKIP };

/* The frame follows. A record never wraps: a SKIP fills the end of the ring instead. */
struct scap_kmod_record {
	uint32_t state;
	uint32_t size; /* with this header; a multiple of its size */
	uint64_t time_ns;
	uint32_t captured_len, wire_len;
	uint32_t flags; /* SCAP_FRAME_ */
	uint32_t reserved;
};

/* Streams. Creations have a ring of their own, so that they can jump the queue. */
enum { SCAP_KMOD_CREATIONS, SCAP_KMOD_OTHERS, SCAP_KMOD_RINGS };

struct scap_kmod_queue {
	uint32_t filled[SCAP_KMOD_RINGS];
} __attribute__((aligned(64)));

/* Gives back the slots before these positions, with the requests that are written in them. */
struct scap_kmod_release {
	uint32_t done[SCAP_KMOD_RINGS];
};

struct scap_kmod_injection {
	uint64_t address;
	uint64_t time_ns;
	uint32_t captured_len, wire_len;
};

enum scap_kmod_link {
	SCAP_KMOD_LINK_UP,
	SCAP_KMOD_LINK_DOWN,
	SCAP_KMOD_LINK_GONE,
	SCAP_KMOD_LINK_CHANGED, /* it came back with another link type */
};

struct scap_kmod_status {
	uint64_t link;
	uint64_t packets_lost;
	uint64_t packets_ignored; /* for packets: rejected by the filter */
	uint64_t connections_active, connections_evicted;

	/* Streams only. */
	uint64_t packets_captured, packets_discarded, packets_dropped, packets_held;
	uint64_t bytes, bytes_discarded, bytes_dropped;
	uint64_t streams, connections_steered;
};

#define SCAP_KMOD_MAGIC 0xca

/* Takes the caller's version and returns the module's. Nothing else works until they agree. */
#define SCAP_IOC_VERSION _IO(SCAP_KMOD_MAGIC, 0)
#define SCAP_IOC_SETUP _IOWR(SCAP_KMOD_MAGIC, 1, struct scap_kmod_setup)

/* Takes the address of a struct scap_rules, which is too large for the request's size field. */
#define SCAP_IOC_RULES _IO(SCAP_KMOD_MAGIC, 2)
#define SCAP_IOC_START _IO(SCAP_KMOD_MAGIC, 3)

/* Lets nothing more in. For streams it then ends them all, and sleeps while queues are full. */
#define SCAP_IOC_STOP _IO(SCAP_KMOD_MAGIC, 4)
#define SCAP_IOC_STATUS _IOR(SCAP_KMOD_MAGIC, 5, struct scap_kmod_status)

/* Takes a queue's index, and returns a descriptor for poll and, with streams, SCAP_IOC_RELEASE. */
#define SCAP_IOC_QUEUE _IO(SCAP_KMOD_MAGIC, 6)
#define SCAP_IOC_RELEASE _IOW(SCAP_KMOD_MAGIC, 7, struct scap_kmod_release)

/* Sleeps until every earlier event is released, so that nothing is ever lost. */
#define SCAP_IOC_INJECT _IOW(SCAP_KMOD_MAGIC, 8, struct scap_kmod_injection)

_Static_assert(sizeof(struct scap_slot) == 304 && sizeof(struct scap_rules) == 23608 &&
		       sizeof(struct scap_cut_entry) == 144 && sizeof(struct scap_dialect) == 74 &&
		       sizeof(struct scap_logged_packet) == 32 &&
		       sizeof(struct scap_routes) == 36928,
	       "a shared layout has changed: raise SCAP_KMOD_VERSION");

#endif
