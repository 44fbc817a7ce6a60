/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/snort3/engine.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/snort3/probe.h"
#include "lib/snort3/profile.h"
#include "lib/snort3/rule_sources.h"
#include "lib/triage/settings.h"

/* Snort opens a feed for each file that it reads, and may by then be in a chroot. */
static struct {
	pthread_mutex_t lock;
	struct scap_snort3_config config;
	bool is_read;
} kept = { .lock = PTHREAD_MUTEX_INITIALIZER };

/* The first word becomes the running program, which only its link names after an upgrade. */
static bool read_command_line(struct scap_paths *words, struct scap_error *error)
{
	FILE *file = fopen("/proc/self/cmdline", "re");
	char *word = NULL, path[PATH_MAX];
	const char *program = realpath("/proc/self/exe", path) ?: "/proc/self/exe";
	size_t size = 0;
	bool ok = true;

	if (!file)
		return scap_fail(error, "cannot read Snort's command line in /proc: %m");
	while (ok && getdelim(&word, &size, '\0', file) > 0)
		ok = scap_paths_add(words, words->count ? word : program, error);
	free(word);
	fclose(file);
	return ok;
}

static bool read_own_config(struct scap_snort3_config *config, struct scap_error *error)
{
	struct scap_paths words = { 0 };
	bool ok = read_command_line(&words, error) &&
		  scap_snort3_config_read(config, &words, 1, error);

	scap_paths_free(&words);
	return ok;
}

/* The command line's modules replace all of the configuration's, and so do its inputs. */
static bool add_daq_table(const struct scap_snort3_config *config, struct scap_paths *options,
			  struct scap_error *error)
{
	bool has_module = scap_snort3_option(config, "--daq"),
	     has_input = scap_snort3_option(config, "-i"), ok = true;

	for (size_t i = 0; ok && i < config->facts.count; i++) {
		const char *fact = config->facts.list[i];

		if (scap_settings_value(fact, "daq.-i") ?
			    !has_input :
			    !has_module && strncmp(fact, "daq.--", strlen("daq.--")) == 0)
			ok = scap_paths_add(options, fact + strlen("daq."), error);
	}
	return ok;
}

bool scap_snort3_tested_options(struct scap_paths *options, struct scap_error *error)
{
	struct scap_snort3_config config = { 0 };
	struct scap_paths words = { 0 }, given = { 0 };
	struct scap_error reported_by_snort;
	bool ok = read_command_line(&words, error) &&
		  scap_snort3_split_options(&words, 1, &given, error);

	if (ok && scap_settings_get(&given, "-T") && !scap_snort3_is_probe())
		ok = scap_snort3_config_read(&config, &words, 1, &reported_by_snort) ?
			     scap_settings_copy(options, &config.options, error) &&
				     add_daq_table(&config, options, error) :
			     scap_settings_copy(options, &given, error);
	scap_snort3_config_free(&config);
	scap_paths_free(&given);
	scap_paths_free(&words);
	return ok;
}

bool scap_snort3_follow(struct scap_options *options, struct scap_error *error)
{
	bool ok;

	pthread_mutex_lock(&kept.lock);
	if (!kept.is_read) {
		scap_snort3_config_free(&kept.config);
		kept.is_read = read_own_config(&kept.config, error);
	}
	ok = kept.is_read && scap_snort3_profile(&kept.config, options, error) &&
	     scap_snort3_rule_sources(&kept.config, &options->host.rules,
				      &options->host.rule_settings, error);
	pthread_mutex_unlock(&kept.lock);
	return ok;
}

bool scap_snort3_find_rules(struct scap_paths *found, struct scap_paths *settings,
			    struct scap_error *error)
{
	struct scap_snort3_config config = { 0 };

	if (!read_own_config(&config, error) ||
	    !scap_snort3_rule_sources(&config, found, settings, error)) {
		scap_snort3_config_free(&config);
		return false;
	}
	pthread_mutex_lock(&kept.lock);
	scap_snort3_config_free(&kept.config);
	kept.config = config;
	kept.is_read = true;
	pthread_mutex_unlock(&kept.lock);
	return true;
}
