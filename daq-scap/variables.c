/* SPDX-License-Identifier: GPL-2.0-only */
#include "daq-scap/variables.h"

#include <stdlib.h>
#include <string.h>

#include "daq-scap/checksum_mode.h"
#include "daq-scap/snort_conf.h"
#include "lib/base/snort_command.h"
#include "lib/source/source.h"

#define SNORT_DEFAULT_TIMEOUT_MS 30000
#define SNORT_DEFAULT_LOG_DIR "/var/log/snort"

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
	const DAQ_Dict *kept;
	struct scap_error *error;
};

/*
 * Of a repeated --daq-var, libdaq keeps only the last. Losing part of a list in silence would
 * be worse than looking at the command line for the others.
 */
static bool set_if_overwritten(const char *variable, void *context)
{
	const struct overwritten *search = context;
	size_t len = strlen(search->kept->key);

	return strncmp(variable, search->kept->key, len) != 0 || variable[len] != '=' ||
	       strcmp(variable + len + 1, search->kept->value) == 0 ||
	       scap_options_parse(search->options, variable, search->error);
}

static bool is_list(const char *key)
{
	return strcmp(key, "priority") == 0 || strcmp(key, "triage-rules") == 0 ||
	       strcmp(key, "never-cut") == 0;
}

/* A new command line loses the old one's -Q, and Snort would go passive with a mere warning. */
static bool refuse_inline(const struct scap_snort_command *command,
			  const struct scap_snort_conf *conf, struct scap_error *error)
{
	const char *setting = *conf->inline_daq.text || command->tests_inline ?
				      conf->inline_daq.text :
				      conf->inline_policy.text;

	return !*setting ||
	       scap_fail(error,
			 "Scap is passive and forwards nothing, but %s. Keep the stock DAQ on an "
			 "inline sensor; on a passive one, remove that line",
			 setting);
}

/* The command line wins over the configuration. */
static bool follow_command(struct scap_options *options, const struct scap_snort_command *command,
			   const struct scap_snort_conf *conf, struct scap_error *error)
{
	const struct scap_paths *modes = &command->checksum_mode;
	const char *log_dir = *conf->log_dir ? conf->log_dir : SNORT_DEFAULT_LOG_DIR;

	options->host.program = "snort";
	options->host.checks_only = command->tests_config;
	options->host.ignored_checksums =
		modes->count ? scap_checksum_mode_ignores(modes->list[modes->count - 1]) :
			       conf->ignored_checksums;
	options->host.log_dir = strdup(command->log_dir.count ? command->log_dir.list[0] : log_dir);
	if (!options->host.log_dir)
		return scap_fail(error, "out of memory");
	return scap_source_is_file(options->interface) || refuse_inline(command, conf, error);
}

static bool follow_engine(struct scap_options *options, struct scap_error *error)
{
	struct scap_snort_command command = { 0 };
	struct scap_snort_conf conf = { .definitions = &command.definitions,
					.rules = &options->host.rules,
					.error = error };
	bool ok = scap_snort_command_read(&command, error);

	for (size_t i = 0; ok && i < command.config.count; i++)
		ok = scap_snort_conf_read(command.config.list[i], &conf);
	ok = ok && follow_command(options, &command, &conf, error);
	scap_snort_command_free(&command);
	/* A run in one piece would wait for the next segment, and be inspected with half a message.
	 */
	options->host.flushes_by_twos = conf.tcp_timeout_ms != 0;
	options->host.dialect = scap_snort_conf_dialect(&conf);
	if (conf.vlan_agnostic)
		options->vlan_tracking = false;
	if (!options->engine_timeout_ms)
		options->engine_timeout_ms =
			conf.tcp_timeout_ms ? conf.tcp_timeout_ms : SNORT_DEFAULT_TIMEOUT_MS;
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
		if (entry->value && is_list(entry->key) &&
		    !scap_snort_command_each("--daq-var", set_if_overwritten,
					     &(struct overwritten){ options, entry, error }))
			return false;
	}
	if (options->threads > 1)
		return scap_fail(error, "option threads must be 1: Snort 2 has one packet thread");
	return set_source(options, config, error) && follow_engine(options, error);
}
