/* SPDX-License-Identifier: GPL-2.0-only */
/* A capture's packets of some time, in their order, on their way to a task that counts them. */
#ifndef SCAP_TOOLS_AGENT_TRAFFIC_H
#define SCAP_TOOLS_AGENT_TRAFFIC_H

#include "core/decode.h"
#include "core/filter.h"
#include "lib/archive/format.h"

struct traffic;

struct traffic_sink {
	/* Returns false to end the watch, having set cut_short. */
	bool (*take)(struct traffic *traffic, const struct scap_frame *frame,
		     const struct scap_packet *packet);
	/* Packets may be missing in this time. cause is one of the archive's, in words. */
	void (*miss)(struct traffic *traffic, uint64_t start_ns, uint64_t end_ns,
		     const char *cause);
	/* passed_ns has moved on without a packet. It may be NULL. */
	void (*pass)(struct traffic *traffic);
};

struct traffic {
	const struct traffic_sink *sink;
	void *context;
	uint64_t from_ns, until_ns; /* the second is not included */
	uint64_t passed_ns;	    /* all that is earlier has been given */
	const char *cut_short;	    /* why the watch has ended before its time, or NULL */

	uint64_t budget_ns; /* of this process's CPU time */
	const char *expression;
	struct scap_filter filter;
	struct scap_decoder decoder;
	int datalink;
	uint32_t offers;
};

/* From now on SIGTERM ends a watch in good order. */
void traffic_catch_stop(void);

/* Is for before the frames of a link type. Says why if the filter does not suit it. */
bool traffic_set_link(struct traffic *traffic, int datalink);

/* Both return false once the watch is over. */
bool traffic_offer(struct traffic *traffic, const struct scap_frame *frame, uint64_t order_ns);
bool traffic_pass(struct traffic *traffic, uint64_t time_ns);

/* A hash of what neither a router nor NAT changes in a packet. */
uint64_t traffic_mark(const struct scap_frame *frame, const struct scap_packet *packet);

/* The packet's own flow, in whatever VLAN or tunnel, with its sender as side 0. */
union scap_flow_key traffic_direction(const struct scap_packet *packet);

#endif
