/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A shard on a simulated clock, between well-behaved TCP senders and a strict engine.
 * The engine fails the test on a frame that was not on the wire, on reordering, on a segment or an
 * ACK outside its window, and on payload that it cannot use but that counts as inspected.
 */
#ifndef SCAP_TESTS_SIMULATION_H
#define SCAP_TESTS_SIMULATION_H

#include "lib/base/expression.h"
#include "lib/feed/shard/pager.h"
#include "lib/feed/shard/serve.h"
#include "lib/feed/shed/unpage.h"
#include "tests/unit/craft.h"

#define SIM_FLOWS 4096
#define SIM_MSS 1400
#define SIM_FULL 536 /* what counts as a full segment, since the SYNs name no size */

#define SIM_ATTACK "an-inert-marker-4711"
#define SIM_LISTED_HOST 251 /* a rule without a literal names this client */

enum { TO_SERVER, TO_CLIENT };

/* The simulated engine joins a connection's directions, whatever each is wrapped in. */
enum sim_wrapping {
	SIM_BARE,
	SIM_OWN_VLAN,
	SIM_UNKNOWN_LINK,
	SIM_UNKNOWN_TUNNEL, /* over UDP, with a source port for each flow */
	SIM_KNOWN_TUNNEL,   /* which both see through */
};

struct sim_flow {
	enum sim_wrapping wrapping[2];
	uint16_t server_port; /* 0 means 80 */
	bool udp;	      /* it is then neither opened nor closed */
	uint32_t isn[2];
	uint32_t sent[2];
	bool fin_sent[2];
	uint16_t window_short_by; /* of 65,535, as both sides advertise it */
	bool pushes;		  /* each segment with payload has PSH */
	int segments_per_ack;	  /* 0 means 2 */
	bool has_strays;	  /* the engine may then reject packets */

	/* As the engine has seen it. */
	uint32_t engine_isn[2];
	uint32_t next[2], window_edge[2]; /* offsets */
	uint32_t got[2], got_acked[2];	  /* bytes, without gaps and retransmissions */
	int gaps[2];			  /* that data behind them has shown */
	int leaps;	     /* packets past a window, for which the feed has vouched */
	uint64_t unusable;   /* bytes that came without a session */
	uint64_t got_in_all; /* both ways, and whatever the handshakes */
	int syns, fins;
	uint64_t last_number, last_by_direction[2];
	bool directions_may_lag; /* behind each other, as long as each keeps its order */
	bool last_was_merged;
	bool is_unfollowed; /* the engine checks nothing of its sequence numbers */
	int resets, vouched_resets;
	bool has_text;
	char recent[2][sizeof(SIM_ATTACK)]; /* the last bytes of each stream */
	int attacks;			    /* that the engine has found in them */
	uint32_t host;	      /* flows with the same one, other than 0, share a client address */
	uint32_t cost_ns;     /* of each of its packets with payload */
	uint32_t ack_cost_ns; /* of each of the server's bare ACKs */
};

struct sim {
	struct scap_shard shard;
	struct scap_options options;
	struct scap_rules rules;
	struct scap_classifier *classifier;
	struct scap_pager pager;
	char rule_path[32];
	char spool_dir[32];
	char spool_path[PATH_MAX];
	uint64_t engine_ns; /* CPU time that it has spent */
	uint64_t sent, served, kernel_dropped;
	struct scap_cut_table *cut_table;
	uint64_t *wire_hashes; /* by packet number */
	struct scap_watermark watermark;
	uint64_t last_number;
	uint32_t segment_size;
	uint32_t largest; /* payload that the engine has got at once */
	uint32_t now_ms;
	int last_flow;
	int bypass_flow;  /* the engine bypasses this flow at its next payload; -1 for none */
	int alert_flow;	  /* the same for an alert */
	bool disk_stalls; /* otherwise the pager keeps up with every step */
	bool reordered;	  /* across flows */
	struct scap_bypass bypass;
	struct sim_flow flows[SIM_FLOWS];
};

/* It has a spool only if the options give a size, rules only if they begin with
 * "triage,", and the kernel's cut table only if they say "kernel-filter=yes". */
struct sim *sim_create(const char *options, size_t memory);

/* Finishes the shard, and checks that everything is accounted for and given back. */
void sim_destroy(struct sim *sim);

void sim_frame(struct sim *sim, const struct frame *frame);
void sim_open(struct sim *sim, int index);
void sim_send(struct sim *sim, int flow, int direction, uint32_t bytes);
/* Sends a full segment that begins with one text and ends with another. */
void sim_say(struct sim *sim, int flow, int direction, const char *first, const char *last);
/* Sends one segment with these bytes, and its ACK. */
void sim_write(struct sim *sim, int flow, int direction, const uint8_t *bytes, uint32_t len);
/* The attack is divided after so many bytes; 0 leaves it whole. */
void sim_attack(struct sim *sim, int flow, int direction, size_t divided_at);
/* Sends a text with no ACK in return, for an IPv4 flow. It does not move the sender on. */
struct sim_stray {
	int flow, direction;
	int64_t ahead; /* of where the sender stands */
	const char *text;
	uint8_t flags;
	bool corrupt;
};
void sim_stray(struct sim *sim, struct sim_stray stray);

/* Opens a connection, and sends a short request and a reply of this size. */
void sim_fetch(struct sim *sim, int flow, uint32_t bytes);
void sim_ack(struct sim *sim, int flow, int direction);
void sim_reset(struct sim *sim, int flow);
void sim_close(struct sim *sim, int flow);
/* One of the first so many flows, which are open, sends something and now and then reconnects. */
void sim_random_step(struct sim *sim, uint64_t *seed, uint32_t flows);
void sim_wait(struct sim *sim, uint32_t ms);

/* Gives back a packet that the test has taken itself. */
void sim_release(struct sim *sim, struct scap_feed_packet *view, bool inspected);

/* Lets the engine take up to so many packets, and returns how many it got. */
int sim_serve(struct sim *sim, int at_most);

/* The same in whole batches, through the adapters' interface, which merges. */
void sim_read(struct sim *sim, int at_least);
void sim_drain(struct sim *sim);

/* Lets time pass for an engine that keeps up, until whatever load has done is over. */
void sim_calm_down(struct sim *sim);
void sim_serve_heads(struct sim *sim);

/* Fills the shard with the tails of flows from SIM_BULK on, until only heads are admitted. */
#define SIM_BULK 99
void sim_overload(struct sim *sim);

/*
 * Sends heads that cannot be shortened to an engine that stands still, from this flow on, until new
 * flows are refused. Returns the next flow.
 */
int sim_crowd_out(struct sim *sim, int flow);

/* Also checks that the counters add up. */
struct scap_status sim_status(struct sim *sim);
uint64_t sim_count(struct sim *sim, enum scap_reason reason);
uint64_t sim_shed(struct sim *sim);

#endif
