/* SPDX-License-Identifier: GPL-2.0-only */
#include "daq-scap/variables.h"

#include <stdlib.h>
#include <string.h>

#include "daq-scap/daq_var.h"
#include "daq-scap/snort_conf.h"
#include "lib/base/checksum_mode.h"
#include "lib/base/snort_command.h"
#include "lib/source/source.h"

#define SNORT_DEFAULT_TIMEOUT_MS 30000
#define SNORT_DEFAULT_LOG_DIR "/var/log/snort"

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

bool scap_daq_read_config(const DAQ_Config_t *config, struct scap_options *options,
			  struct scap_error *error)
{
	options->promiscuous = config->flags & DAQ_CFG_PROMISC;
	for (const DAQ_Dict *entry = config->values; entry; entry = entry->next)
		if (!scap_daq_set_variable(options, entry->key, entry->value, error))
			return false;
	if (options->threads > 1)
		return scap_fail(error, "option threads must be 1: Snort 2 has one packet thread");
	return scap_daq_set_input(options, config->name, config->mode == DAQ_MODE_READ_FILE,
				  error) &&
	       follow_engine(options, error);
}
