/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/agent/worker.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* The engine comes first where they share a core. */
#define NICENESS 10

static const struct task {
	const char *op;
	enum right right;
	json_t *(*run)(const struct order *order);
} tasks[] = {
	{ "ledger", RIGHT_STATUS, task_ledger },
	{ "export", RIGHT_PACKETS, task_export },
	{ "measure", RIGHT_MEASURE, task_measure },
	{ "count-flows", RIGHT_MEASURE, task_count_flows },
	{ NULL, RIGHTS, NULL },
};

static const struct task *find_task(const char *op)
{
	const struct task *task = tasks;

	while (task->op && strcmp(task->op, op) != 0)
		task++;
	return task;
}

enum right worker_right_for(const char *op)
{
	return find_task(op)->right;
}

int worker_main(void)
{
	json_t *input = json_loadfd(STDIN_FILENO, 0, NULL), *result = NULL;
	struct order order = { json_object_get(input, "request"), NULL,
			       json_object_get(input, "captures") };
	const struct task *task = find_task(record_text(order.request, "op"));
	bool ok;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_NAME, "scap-agent-task");
	signal(SIGPIPE, SIG_DFL);
	setpriority(PRIO_PROCESS, 0, NICENESS);
	ctl_prefix = "";
	order.stats = json_object_get(
		json_object_get(order.captures, record_text(order.request, "capture")), "stats");
	if (task->run && order.stats)
		result = task->run(&order);
	ok = result && ctl_finish(EXIT_SUCCESS) == EXIT_SUCCESS &&
	     json_dumpfd(result, WORKER_RESULT_FD, JSON_COMPACT) == 0;
	json_decref(result);
	json_decref(input);
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
