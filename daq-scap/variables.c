/* SPDX-License-Identifier: GPL-2.0-only */
#include "daq-scap/variables.h"

#include <stdlib.h>
#include <string.h>

#include "lib/source/source.h"

static bool set_variable(struct scap_options *options, const char *name, const char *value,
			 struct scap_error *error)
{
	char *text;
	bool ok;

	if (asprintf(&text, "%s%s%s", name, value ? "=" : "", value ? value : "") < 0)
		return scap_fail(error, "out of memory");
	ok = scap_options_parse(options, text, error);
	free(text);
	return ok;
}

/*
 * Of a repeated --daq-var, libdaq keeps only the last. Losing a priority in silence would
 * be worse than looking at the command line for the others.
 */
static bool set_overwritten_priorities(struct scap_options *options, const char *kept,
				       struct scap_error *error)
{
	static const char flag[] = "--daq-var", key[] = "priority=";
	FILE *arguments = fopen("/proc/self/cmdline", "re");
	char *argument = NULL;
	size_t size = 0;
	bool follows_flag = false, ok = true;

	while (ok && arguments && getdelim(&argument, &size, '\0', arguments) > 0) {
		const char *variable = follows_flag ? argument : "";

		follows_flag = strcmp(argument, flag) == 0;
		if (strncmp(argument, "--daq-var=", sizeof(flag)) == 0)
			variable = argument + sizeof(flag);
		if (strncmp(variable, key, strlen(key)) == 0 &&
		    strcmp(variable + strlen(key), kept) != 0)
			ok = scap_options_parse(options, variable, error);
	}
	free(argument);
	if (arguments)
		fclose(arguments);
	return ok;
}

static bool set_source(struct scap_options *options, const DAQ_Config_t *config,
		       struct scap_error *error)
{
	const char *prefix = config->mode == DAQ_MODE_READ_FILE ? SCAP_FILE_PREFIX : "";
	char *source;
	bool ok;

	if (!config->name || !*config->name)
		return options->interface ||
		       scap_fail(error, "no interface or file to read; use -i or -r");
	if (asprintf(&source, "%s%s", prefix, config->name) < 0)
		return scap_fail(error, "out of memory");
	ok = scap_options_set(options, "interface", source, error);
	free(source);
	return ok;
}

bool scap_daq_read_config(const DAQ_Config_t *config, struct scap_options *options,
			  struct scap_error *error)
{
	options->promiscuous = config->flags & DAQ_CFG_PROMISC;
	for (const DAQ_Dict *entry = config->values; entry; entry = entry->next) {
		if (!set_variable(options, entry->key, entry->value, error))
			return false;
		if (strcmp(entry->key, "priority") == 0 &&
		    !set_overwritten_priorities(options, entry->value, error))
			return false;
	}
	if (options->threads > 1)
		return scap_fail(error, "option threads must be 1: Snort 2 has one packet thread");
	return set_source(options, config, error);
}
