/* SPDX-License-Identifier: GPL-2.0-only */
/* Answers requests for as long as one connection lasts. */
#ifndef SCAP_TOOLS_AGENT_SERVE_H
#define SCAP_TOOLS_AGENT_SERVE_H

#include "tools/agent/job.h"

/* So that one user cannot shut the others out, each may have only half. */
#define SERVICE_MOST_JOBS 32

struct service {
	struct broker broker;
	unsigned int rights; /* that this host's owner allows */
	uint64_t
		instance; /* tells it from another agent that has been given the same credentials */
	char *const *stats_files;
	int stats_file_count;
	struct job jobs[SERVICE_MOST_JOBS];
};

/* Returns, with the reason, when the connection is lost. No job outlasts it. */
void service_run(struct service *service, struct scap_error *error);

#endif
