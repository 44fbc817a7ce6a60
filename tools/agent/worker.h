/* SPDX-License-Identifier: GPL-2.0-only */
/* The process that does one task. */
#ifndef SCAP_TOOLS_AGENT_WORKER_H
#define SCAP_TOOLS_AGENT_WORKER_H

#include "tools/agent/task.h"

/* The agent runs itself with this one argument, so no part of a request is on a command line. */
#define WORKER_FLAG "--worker"

/* It reads its order from standard input, and writes the task's result here. */
#define WORKER_RESULT_FD 3

/* Returns the right that a task takes, or RIGHTS if there is no such task. */
enum right worker_right_for(const char *op);

int worker_main(void);

#endif
