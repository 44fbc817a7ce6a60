/* SPDX-License-Identifier: GPL-2.0-only */
/* A request that is being worked on: its worker, and the answer that is sent as far as it is
 * wanted. */
#ifndef SCAP_TOOLS_AGENT_JOB_H
#define SCAP_TOOLS_AGENT_JOB_H

#include <sys/types.h>

#include "tools/broker/broker.h"
#include "tools/ctl/record.h"

/* All zeros is none. */
struct job {
	char reply[SUBJECT_SIZE]; /* which names the job, too */
	char user[FLEET_NAME_SIZE];
	pid_t worker;
	int output, remarks, result; /* the worker's pipes */
	uint64_t sent, wanted;	     /* parts */
	uint32_t lease_ms, renewed_ms;
};

/* Takes the ending over. It has a "result" or an "error". */
void job_send_ending(const struct broker *broker, const char *reply, uint64_t parts,
		     json_t *ending);
void job_send_error(const struct broker *broker, const char *reply, uint64_t parts,
		    const char *why);

/* The caller has filled in whose job it is. Returns false, and sets errno, if it cannot start. */
bool job_start(struct job *job, const json_t *order);

/* Renews the lease, and shows the asker that the job is alive. */
void job_renew(struct job *job, const struct broker *broker, uint64_t wanted);

/* While this is false the worker's pipe fills, and then the worker waits. */
static inline bool job_may_send(const struct job *job)
{
	return job->worker && job->sent < job->wanted;
}

/* Is for when the output can be read. It ends the job after the last part. */
void job_send(struct job *job, const struct broker *broker);

/* Has a watch end early, with the results so far. */
void job_stop(const struct job *job);

/* Ends the job without a word. */
void job_drop(struct job *job);

#endif
