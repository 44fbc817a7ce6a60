/* SPDX-License-Identifier: GPL-2.0-only */
#include "daq3-scap/check.h"

#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>

#include "daq3-scap/capture.h"
#include "lib/snort3/engine.h"
#include "lib/triage/settings.h"

/* Returns the value of an option's occurrence, counted from 0, or NULL. */
static const char *value_of(const struct scap_paths *command, const char *name, size_t occurrence)
{
	for (size_t i = 0; i < command->count; i++) {
		const char *value = scap_settings_value(command->list[i], name);

		if (value && !occurrence--)
			return value;
	}
	return NULL;
}

static bool uses_scap(const struct scap_paths *command)
{
	const char *module;

	for (size_t i = 0; (module = value_of(command, "--daq", i)); i++)
		if (strcmp(module, "scap") == 0)
			return true;
	return false;
}

/* A variable belongs to the module that was named last before it. */
static bool read_variables(struct scap_options *options, void *context, struct scap_error *error)
{
	const struct scap_paths *command = context;
	const char *module = "";

	for (size_t i = 0; i < command->count; i++) {
		const char *variable = scap_settings_value(command->list[i], "--daq-var");

		module = scap_settings_value(command->list[i], "--daq") ?: module;
		if (variable && strcmp(module, "scap") == 0 &&
		    !scap_options_parse(options, variable, error))
			return false;
	}
	return true;
}

/* As in Snort, each interface has one packet thread, and the first also has those that are left. */
static bool check(struct scap_paths *command, struct scap_error *error)
{
	const char *given =
		value_of(command, "-z", 0) ?: value_of(command, "--max-packet-threads", 0);
	size_t threads = given ? strtoul(given, NULL, 0) ?: (size_t)get_nprocs() : 1, joined = 0;
	struct scap_daq3_capture *captures[SCAP_MAX_THREADS + 1];
	bool ok = true;

	while (ok && joined < SCAP_MIN(threads, SCAP_COUNT_OF(captures))) {
		const char *input = value_of(command, "-i", joined) ?: value_of(command, "-i", 0);
		unsigned int shard;

		captures[joined] = scap_daq3_capture_join(input, false, &shard);
		ok = captures[joined] || scap_fail(error, "out of memory");
		joined += ok;
	}
	ok = ok && scap_daq3_captures_open(read_variables, command, error);
	while (joined)
		scap_daq3_capture_leave(captures[--joined]);
	return ok;
}

bool scap_daq3_check_if_asked(struct scap_error *error)
{
	struct scap_paths command = { 0 };
	bool ok = scap_snort3_tested_options(&command, error);

	if (ok && value_of(&command, "-i", 0) && uses_scap(&command))
		ok = check(&command, error);
	scap_paths_free(&command);
	return ok;
}
