/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/base/snort_command.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The options that take no value, and so may come before another in one word, as in -qc. */
#define SWITCHES "bCdDeEfHIMNOpqQsTUvVXxy"

/* What is attached to the flag, as in -cFILE or --daq=NAME. NULL if the word is not that flag. */
static const char *after_flag(const char *word, const char *flag)
{
	size_t len = strlen(flag);

	if (*word != '-')
		return NULL;
	if (flag[1] != '-') {
		word += 1 + strspn(word + 1, SWITCHES);
		return *word == flag[1] ? word + 1 : NULL;
	}
	if (strncmp(word, flag, len) != 0 || (word[len] && word[len] != '='))
		return NULL;
	return word + len + (word[len] == '=');
}

bool scap_snort_command_each(const char *flag, bool (*visit)(const char *value, void *context),
			     void *context)
{
	FILE *words = fopen("/proc/self/cmdline", "re");
	bool follows_flag = false, ok = true;
	char *word = NULL;
	size_t size = 0;

	while (ok && words && getdelim(&word, &size, '\0', words) > 0) {
		const char *value = follows_flag ? word : after_flag(word, flag);

		follows_flag = !follows_flag && value && !*value;
		ok = !value || follows_flag || visit(value, context);
	}
	free(word);
	if (words)
		fclose(words);
	return ok;
}

struct collection {
	struct scap_paths *values;
	struct scap_error *error;
};

static bool collect(const char *value, void *context)
{
	const struct collection *collection = context;

	return scap_paths_add(collection->values, value, collection->error);
}

static bool note_daq(const char *name, void *context)
{
	struct scap_snort_command *command = context;

	command->uses_scap_daq = strcmp(name, "scap") == 0;
	return true;
}

/* Whether a word has this switch, as -T and -qT have T. */
static bool has_switch(const char *word, char letter)
{
	return *word == '-' && memchr(word + 1, letter, strspn(word + 1, SWITCHES));
}

static void read_switches(struct scap_snort_command *command)
{
	FILE *words = fopen("/proc/self/cmdline", "re");
	char *word = NULL;
	size_t size = 0;

	while (words && getdelim(&word, &size, '\0', words) > 0) {
		command->tests_config |= has_switch(word, 'T');
		command->tests_inline |= strcmp(word, "--enable-inline-test") == 0;
	}
	free(word);
	if (words)
		fclose(words);
}

bool scap_snort_command_read(struct scap_snort_command *command, struct scap_error *error)
{
	struct collection config = { &command->config, error };
	struct collection definitions = { &command->definitions, error };
	struct collection log_dir = { &command->log_dir, error };
	struct collection checksum_mode = { &command->checksum_mode, error };

	read_switches(command);
	return scap_snort_command_each("--daq", note_daq, command) &&
	       scap_snort_command_each("-l", collect, &log_dir) &&
	       scap_snort_command_each("-k", collect, &checksum_mode) &&
	       scap_snort_command_each("-S", collect, &definitions) &&
	       scap_snort_command_each("-c", collect, &config);
}

void scap_snort_command_free(struct scap_snort_command *command)
{
	scap_paths_free(&command->config);
	scap_paths_free(&command->definitions);
	scap_paths_free(&command->log_dir);
	scap_paths_free(&command->checksum_mode);
}
