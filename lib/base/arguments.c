/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/base/arguments.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* For -cFILE and --daq-var=VALUE; NULL for any other argument. */
static const char *attached_value(const char *argument, const char *flag)
{
	size_t len = strlen(flag);

	if (strncmp(argument, flag, len) != 0 || !argument[len])
		return NULL;
	if (flag[1] != '-')
		return argument + len;
	return argument[len] == '=' ? argument + len + 1 : NULL;
}

bool scap_each_argument(const char *flag, bool (*visit)(const char *value, void *context),
			void *context)
{
	FILE *arguments = fopen("/proc/self/cmdline", "re");
	char *argument = NULL;
	size_t size = 0;
	bool follows_flag = false, ok = true;

	while (ok && arguments && getdelim(&argument, &size, '\0', arguments) > 0) {
		const char *value = follows_flag ? argument : attached_value(argument, flag);

		follows_flag = !follows_flag && strcmp(argument, flag) == 0;
		ok = !value || visit(value, context);
	}
	free(argument);
	if (arguments)
		fclose(arguments);
	return ok;
}
