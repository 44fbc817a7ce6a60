/* SPDX-License-Identifier: GPL-2.0-only */
/* A back end: rings that yield original frames, each in their order of arrival. */
#ifndef SCAP_SOURCE_SOURCE_H
#define SCAP_SOURCE_SOURCE_H

#include "core/decode.h"
#include "core/routing.h"
#include "core/rules.h"
#include "lib/source/interface.h"

#define SCAP_FILE_PREFIX "file:"

/* A fanout group has up to 256 sockets, of which one is the sink. */
#define SCAP_MAX_RINGS 255

enum {
	SCAP_SOURCE_END = -1,
	SCAP_SOURCE_FAILED = -2,
};

/* Some packets of which only the time is known. */
struct scap_span {
	uint64_t packets;
	uint64_t start_ns, end_ns;
};

static inline void scap_span_add(struct scap_span *span, uint64_t packets, uint64_t start_ns,
				 uint64_t end_ns)
{
	if (!packets)
		return;
	span->start_ns = span->packets ? SCAP_MIN(span->start_ns, start_ns) : start_ns;
	span->end_ns = span->packets ? SCAP_MAX(span->end_ns, end_ns) : end_ns;
	span->packets += packets;
}

enum scap_backend { SCAP_BACKEND_AUTO, SCAP_BACKEND_AFPACKET, SCAP_BACKEND_KMOD, SCAP_BACKEND_XDP };

struct scap_source_config {
	const char *name; /* an interface, several with colons between, or file:PATH */
	enum scap_backend backend;
	unsigned int rings;   /* how many are wanted; 0 means 1 */
	bool by_hosts;	      /* all flows between two hosts share a ring */
	bool joins_fragments; /* with by_hosts: a fragment goes by its own hosts, not a tunnel's
				 inner */
	size_t ring_size;     /* of all rings together */
	uint64_t head;	      /* the bytes of a flow that a ring should lose last */
	struct scap_hash_secret secret;
	struct scap_dialect dialect;
	bool promiscuous;
	bool kernel_filter;
	bool mirror; /* the operator's word that the host needs none of these packets */
	scap_log_fn *log;
};

/* read adds to these, and the ring's reader clears them. */
struct scap_ring_losses {
	struct scap_span overflowed;
	struct scap_span unread;
	uint64_t rejected; /* by the filter of set_rules */
};

struct scap_source;

/*
 * Each ring is read by one thread, and the rings at the same time. Only interrupt may be called
 * from elsewhere meanwhile.
 */
struct scap_source_ops {
	/* Needs no privileges: open has done all that does. */
	bool (*start)(struct scap_source *source, struct scap_error *error);

	/*
	 * Returns how many frames, valid until the next call for that ring, or 0, or a SCAP_SOURCE_
	 * code. A live source waits for nothing but packets, and logs nothing, in this call.
	 */
	int (*read)(struct scap_source *source, unsigned int ring, struct scap_frame *frames,
		    int max, int timeout_ms, struct scap_error *error);

	/* Lets nothing more in. Each ring yields what it already has, then SCAP_SOURCE_END. */
	void (*interrupt)(struct scap_source *source);

	/* Whether the reader can dawdle without risking a loss. NULL for the module. */
	bool (*has_slack)(const struct scap_source *source, unsigned int ring);

	/* Whether all that has come so far has been read. Only AF_PACKET has this. */
	bool (*is_empty)(struct scap_source *source, unsigned int ring);

	/* Has the source apply the filter and the priorities, at any time. NULL if it cannot. */
	bool (*set_rules)(struct scap_source *source, const struct scap_rules *rules,
			  struct scap_error *error);

	void (*close)(struct scap_source *source);
};

struct scap_source {
	const struct scap_source_ops *ops;
	const char *backend;
	int datalink; /* a DLT_ value */
	int snaplen;
	struct scap_decoder decoder;
	bool live;
	struct scap_cut_filter *cut_filter; /* NULL unless the kernel can drop flows */
	const char *cutter;		    /* where it does, for the log */
	struct scap_interface *interfaces;  /* none for a file */
	unsigned int interface_count;
	struct scap_link_watch *link_watch; /* NULL for a file */

	/*
	 * There are as many rings as were wanted, or else one: for a file, without the right to
	 * load eBPF, or with too little memory. A caller that has one ring for several shards
	 * steers by a table of its own, with scap_route().
	 */
	unsigned int ring_count;
	struct scap_routes *routes; /* by which the kernel picks the ring; NULL with one ring */
	/* With joins_fragments: how many each ring was given whose flow may be another ring's. */
	const uint32_t *doubtful_fragments;
	struct scap_ring_losses losses[SCAP_MAX_RINGS];
};

bool scap_source_is_file(const char *name);
bool scap_source_suits_backend(const struct scap_source_config *config, struct scap_error *error);

/* Returns NULL on failure. */
struct scap_source *scap_source_open(const struct scap_source_config *config,
				     struct scap_error *error);

struct scap_source *scap_file_open(const struct scap_source_config *config, const char *path,
				   struct scap_error *error);

/* The kernel closes a block after its timeout, however empty. So this much lasts only 320 ms. */
#define SCAP_AFPACKET_LEAST_RING ((size_t)4 << 20)

struct scap_source *scap_afpacket_open(const struct scap_source_config *config,
				       struct scap_error *error);
struct scap_source *scap_kmod_open(const struct scap_source_config *config,
				   struct scap_error *error);

/* Of all its interfaces. Any thread. */
uint64_t scap_source_link_errors(const struct scap_source *source);

struct scap_decoder scap_source_decoder(int datalink, const struct scap_dialect *dialect);

/* Whether the wanted rings are few enough, also for their memory. */
bool scap_source_fits_rings(const struct scap_source_config *config, size_t least_size,
			    struct scap_error *error);
void scap_source_log_one_ring(const struct scap_source_config *config,
			      const struct scap_error *why);

/* Sets datalink and decoder. */
void scap_source_set_link(struct scap_source *source, int datalink,
			  const struct scap_dialect *dialect);

#endif
