/* SPDX-License-Identifier: GPL-2.0-only */
#include "daq-scap/daq_var.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/snort_command.h"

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

struct overwritten {
	struct scap_options *options;
	const char *name, *kept;
	struct scap_error *error;
};

/*
 * Of a repeated --daq-var, libdaq keeps only the last. Losing part of a list in silence would
 * be worse than looking at the command line for the others.
 */
static bool set_if_overwritten(const char *variable, void *context)
{
	const struct overwritten *search = context;
	size_t len = strlen(search->name);

	return strncmp(variable, search->name, len) != 0 || variable[len] != '=' ||
	       strcmp(variable + len + 1, search->kept) == 0 ||
	       scap_options_parse(search->options, variable, search->error);
}

static bool is_list(const char *key)
{
	return strcmp(key, "priority") == 0 || strcmp(key, "triage-rules") == 0 ||
	       strcmp(key, "never-cut") == 0;
}

bool scap_daq_set_variable(struct scap_options *options, const char *name, const char *value,
			   struct scap_error *error)
{
	return set_variable(options, name, value, error) &&
	       (!value || !is_list(name) ||
		scap_snort_command_each("--daq-var", set_if_overwritten,
					&(struct overwritten){ options, name, value, error }));
}

bool scap_daq_set_input(struct scap_options *options, const char *input, bool is_file,
			struct scap_error *error)
{
	const char *prefix = is_file ? SCAP_FILE_PREFIX : "";
	char *source;
	bool ok;

	if (!input || !*input)
		return options->interface ||
		       scap_fail(error, "no interface or file to read; use -i or -r");
	if (asprintf(&source, "%s%s", prefix, input) < 0)
		return scap_fail(error, "out of memory");
	ok = scap_options_set(options, "interface", source, error);
	free(source);
	return ok;
}
