/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/load.h"

#include <errno.h>

#include "lib/triage/protection.h"

#define MAX_WARNINGS 10
#define MAX_UNREADABLE 4096
#define SNORT_DECODER_GID 116

struct load {
	const struct scap_triage_config *config;
	struct scap_watch *watch;
	struct scap_error *error;
	bool again, failed;
	struct scap_protector *protector;
	uint32_t unreadable, warnings;
	struct scap_load_tally tally;
};

static bool may_warn(struct load *load)
{
	if (load->warnings++ == MAX_WARNINGS)
		scap_log(load->config->log, SCAP_LOG_WARNING,
			 "triage: there are more such problems; \"scapctl rules\" lists them");
	return load->warnings <= MAX_WARNINGS;
}

static void note_file(const char *path, int failure, void *context)
{
	struct load *load = context;
	/* The engine goes on without a missing file. One that is only closed to us still counts. */
	bool fatal = load->config->named || (load->again && (failure == EACCES || failure == EIO));

	if (load->failed)
		return;
	if (load->unreadable < MAX_UNREADABLE && !scap_watch_add(load->watch, path))
		load->failed = !scap_fail(load->error, "out of memory");
	load->tally.files += !failure;
	load->unreadable += !!failure;
	if (failure && fatal)
		load->failed = !scap_fail(load->error, "cannot read the rules in %s: %s", path,
					  scap_statements_failure(failure));
	else if (failure && may_warn(load))
		scap_log(load->config->log, SCAP_LOG_WARNING,
			 "triage: cannot read the rules in %s: %s", path,
			 scap_statements_failure(failure));
}

static void note_list_problem(enum scap_log_level level, const char *text, void *context)
{
	struct load *load = context;

	if (may_warn(load))
		scap_log(load->config->log, level, "triage: %s", text);
}

static bool note_statement(const struct scap_statement *statement, void *context)
{
	struct load *load = context;
	struct scap_rule rule;

	if (load->failed)
		return false;
	if (!scap_rule_parse(statement, &rule)) {
		scap_protector_note_directive(load->protector, statement->text);
		return true;
	}
	if (load->tally.rules == SCAP_MAX_RULES) {
		scap_log(load->config->log, SCAP_LOG_WARNING,
			 "triage: %s:%u: this rule and all after it are left out; the limit is %d",
			 statement->path, statement->line, SCAP_MAX_RULES);
		return false;
	}
	load->tally.rules++;
	load->tally.has_decoder_rules |= rule.gid == SNORT_DECODER_GID;
	load->tally.by_coverage[scap_coverage_explain(rule.reason)->coverage]++;
	if (rule.problem && may_warn(load))
		scap_log(load->config->log, SCAP_LOG_WARNING,
			 "triage: %s:%u: the rule is left out: %s", statement->path,
			 statement->line, rule.problem);
	scap_protector_add(load->protector, statement, &rule);
	return true;
}

struct scap_literal_set *scap_triage_load(const struct scap_triage_config *config, bool again,
					  struct scap_watch *watch, struct scap_load_tally *tally,
					  struct scap_error *error)
{
	struct load load = { .config = config, .watch = watch, .error = error, .again = again };
	struct scap_statement_reader reader = { .statement = note_statement,
						.file = note_file,
						.context = &load,
						.settings = config->settings };
	struct scap_literal_set *set = NULL;

	load.protector = scap_protector_create(config->settings,
					       (struct scap_listener){ note_list_problem, &load });
	if (!load.protector) {
		scap_fail(error, "out of memory");
		return NULL;
	}
	if (config->definitions) {
		reader.definitions = config->definitions->list;
		reader.definition_count = config->definitions->count;
	}
	scap_watch_begin(watch, config->paths, config->path_count);
	if (!scap_statements_read(config->paths, config->path_count, &reader) && !load.failed &&
	    load.tally.rules < SCAP_MAX_RULES)
		scap_fail(error, "out of memory");
	else if (!load.failed && again && load.unreadable && !load.tally.files)
		scap_fail(error, "none of the rule files can be read");
	else if (!load.failed)
		set = scap_protector_compile(load.protector, error);
	scap_protector_destroy(load.protector);
	*tally = load.tally;
	return set;
}
