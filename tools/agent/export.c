/* SPDX-License-Identifier: GPL-2.0-only */
/* The task of scapctl fleet export. */
#include "tools/archive/export.h"
#include "tools/agent/task.h"

json_t *task_export(const struct order *order)
{
	struct selection selection;
	struct export_request request = {
		.archive = record_text(order->stats, "archive"),
		.path = "-",
		.selection = &selection,
		.expression = "",
		.omits_payload = record_flag(order->request, "no_payload"),
	};
	struct export_outcome outcome;

	if (!request_read_selection(order->request, &selection) ||
	    !request_read_text(order->request, "filter", &request.expression) ||
	    !(*request.archive || ctl_say("it is on stock capture, or has no archive")) ||
	    export_write(&request, &outcome) != EXIT_SUCCESS)
		return NULL;
	return json_pack("{sI,sb}", "packets", (json_int_t)outcome.packets, "damaged",
			 outcome.has_damage);
}
