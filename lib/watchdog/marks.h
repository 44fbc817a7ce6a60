/* SPDX-License-Identifier: GPL-2.0-only */
/* What clients have cost, in a bounded table that all shards share. Any thread may call. */
#ifndef SCAP_WATCHDOG_MARKS_H
#define SCAP_WATCHDOG_MARKS_H

#include "lib/base/message.h"
#include "lib/watchdog/timer.h"

#define SCAP_MARKS_SIZE 16384
#define SCAP_OFFENCES_TO_MARK 3

/* A client with any of these waits while there is a backlog. */
enum scap_mark {
	SCAP_MARK_NONE,
	SCAP_MARK_SUSPECT,  /* has offended during a siege, which is too little to report it for */
	SCAP_MARK_COSTLY,   /* dear for its bytes */
	SCAP_MARK_OFFENDER, /* has sent slow packets */
};

/* An address, within its VLANs and tunnel. */
struct scap_client {
	union scap_flow_key key;
	struct scap_effort effort; /* recent */
	uint64_t offence_ns;
	uint64_t weighed_ns;  /* offence_ns with a bound on each, since a pause has any length */
	uint64_t harmless_ns; /* since its first offence or excuse */
	uint32_t offences, excuses;
	uint32_t connections, doubts; /* recent */
	uint32_t offended_ms, charged_ms, costly_ms, suspect_ms;
	bool costly, suspect;
};

/*
 * What one connection has added to its client's entry. That is bounded, so that no mark rests on
 * one download, or on pauses that fall on one busy flow. Zero it for each connection.
 */
struct scap_liability {
	uint32_t cost_ns;
	bool counted, offended, excused;
};

/* The key of one side's address. */
union scap_flow_key scap_client_key(const union scap_flow_key *flow, int side);

struct scap_marks;

/* Offences count half after each memory_ms. Returns NULL on failure. */
struct scap_marks *scap_marks_create(uint32_t memory_ms, const struct scap_hash_secret *secret,
				     struct scap_error *error);
void scap_marks_destroy(struct scap_marks *marks);

/* Changes with each new mark, and is 0 before the first. */
uint32_t scap_marks_generation(const struct scap_marks *marks);

/* Whether any client has ever offended or been excused, after which all effort is to be charged. */
bool scap_marks_has_offenders(const struct scap_marks *marks);

enum scap_mark scap_marks_look(struct scap_marks *marks, const union scap_flow_key *flow, int side,
			       uint32_t now_ms);

struct scap_charge {
	const union scap_flow_key *flow;
	int side; /* the client's */
	struct scap_effort effort;
	uint64_t offence_ns; /* 0 unless the timer has caught a packet */
	const struct scap_timer *timer;
	uint32_t now_ms;
	bool contended;	      /* others are waiting for the engine */
	bool overran;	      /* the effort ends with a packet that cost more than low */
	uint64_t flow_weight; /* all that the connection has carried */
	uint64_t doubted_ns;  /* what that packet cost beyond low, if the effort leaves it out */
};

/* Returns the mark if it is a new one that is worth reporting, and then fills in client. */
enum scap_mark scap_marks_charge(struct scap_marks *marks, const struct scap_charge *charge,
				 struct scap_liability *liability, struct scap_client *client);

#endif
