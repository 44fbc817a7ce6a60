/* SPDX-License-Identifier: GPL-2.0-only */
/* scapctl ledger. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/ctl/commands.h"
#include "tools/ledger/query.h"
#include "tools/ledger/search.h"

int ledger_command(int argc, char **argv)
{
	static const struct option options[] = {
		SELECTION_OPTIONS,
		{ "summary", no_argument, NULL, 'S' },
		{ "json", no_argument, NULL, 'j' },
		{ 0 },
	};
	struct question question = { 0 };
	int option, status;
	char *path;

	while ((option = flags_next(argc, argv, "", options, ctl_say)) != -1) {
		if (option == '?')
			return ctl_misuse();
		question.json |= option == 'j';
		question.summarizes |= option == 'S';
		if (!selection_take(&question.selection, option, optarg))
			return CTL_EXIT_USAGE;
	}
	if (!flags_check_operands(argc, argv, 0, 1, NULL, ctl_say))
		return ctl_misuse();
	if (!selection_finish(&question.selection))
		return CTL_EXIT_USAGE;
	path = optind < argc ? strdup(argv[optind]) : ledger_search(question.selection.source);
	status = path ? ledger_ask(&question, path) : CTL_EXIT_USAGE;
	free(path);
	return status;
}
