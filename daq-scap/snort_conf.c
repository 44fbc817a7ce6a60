/* SPDX-License-Identifier: GPL-2.0-only */
#include "daq-scap/snort_conf.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/port.h"
#include "daq-scap/checksum_mode.h"
#include "lib/triage/statements.h"
#include "lib/triage/variables.h"

#define DEFAULT_TCP_TIMEOUT_S 30

static void read_tcp_policy(struct scap_snort_conf *conf, char **rest)
{
	uint64_t seconds = DEFAULT_TCP_TIMEOUT_S;
	const char *word;

	while ((word = strtok_r(NULL, SCAP_SPACE ",:", rest)))
		if (strcasecmp(word, "timeout") == 0 &&
		    (word = strtok_r(NULL, SCAP_SPACE ",", rest)))
			seconds = strtoull(word, NULL, 10);
	seconds = SCAP_MAX(SCAP_MIN(seconds, 86400), 1);
	if (!conf->tcp_timeout_ms || seconds * 1000 < conf->tcp_timeout_ms)
		conf->tcp_timeout_ms = seconds * 1000;
}

static bool is(const char *word, const char *expected)
{
	return word && strcasecmp(word, expected) == 0;
}

static void read_setting(struct scap_snort_conf *conf, const struct scap_statement *statement,
			 const char *name, const char *text)
{
	char expanded[PATH_MAX], *value, *rest;

	scap_variables_expand(statement->variables, text, expanded, sizeof(expanded));
	value = expanded + strspn(expanded, SCAP_SPACE ":");
	if (is(name, "checksum_mode")) {
		conf->ignored_checksums = scap_checksum_mode_ignores(value);
		return;
	}
	if (is(name, "logdir") && !*conf->log_dir) {
		size_t len = strlen(value);

		while (len && strchr(SCAP_SPACE, value[len - 1]))
			len--;
		memcpy(conf->log_dir, value, len);
	}
	value = strtok_r(value, SCAP_SPACE, &rest);
	if ((is(name, "policy_mode") || is(name, "na_policy_mode")) && is(value, "inline"))
		scap_fail(&conf->inline_policy, "%s(%u) has \"config %s: %s\"", statement->path,
			  statement->line, name, value);
	if ((is(name, "daq_mode") && is(value, "inline")) ||
	    (is(name, "daq") && (is(value, "nfq") || is(value, "ipq") || is(value, "ipfw"))))
		scap_fail(&conf->inline_daq, "%s(%u) has \"config %s: %s\"", statement->path,
			  statement->line, name, value);
}

static bool interpret(const struct scap_statement *statement, void *context)
{
	struct scap_snort_conf *conf = context;
	char *rest, *keyword = strtok_r(statement->text, SCAP_SPACE, &rest);
	const char *name = keyword ? strtok_r(NULL, SCAP_SPACE ":", &rest) : NULL;

	if (!name)
		return true;
	if (strcasecmp(keyword, "preprocessor") == 0 && strcasecmp(name, "stream5_tcp") == 0)
		read_tcp_policy(conf, &rest);
	if (strcasecmp(keyword, "config") == 0 && strcasecmp(name, "vlan_agnostic") == 0)
		conf->vlan_agnostic = true;
	if (strcasecmp(keyword, "config") == 0)
		read_setting(conf, statement, name, rest);
	return true;
}

static void add_file(const char *path, int failure, void *context)
{
	struct scap_snort_conf *conf = context;

	if (!failure && !scap_paths_add(conf->rules, path, conf->error))
		conf->failed = true;
}

bool scap_snort_conf_read(const char *path, struct scap_snort_conf *conf)
{
	/* Triage follows includes by itself, at each reload too, but knows nothing of -S. */
	struct scap_statement_reader reader = {
		.statement = interpret,
		.file = conf->definitions->count ? add_file : NULL,
		.context = conf,
		.definitions = conf->definitions->list,
		.definition_count = conf->definitions->count,
	};

	if (!reader.file)
		add_file(path, 0, conf);
	if (!scap_statements_read((char *const *)&path, 1, &reader))
		return scap_fail(conf->error, "out of memory");
	return !conf->failed;
}
