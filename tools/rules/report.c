/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/rules/report.h"

#include <stdio.h>

#include "tools/rules/print.h"

#define MAX_COMPLAINTS 20

struct report {
	enum rules_format format;
	struct scap_protector *protector;
	struct rules_tally tally;
	uint64_t rules;
	bool failed;
};

static void complain(enum scap_log_level level, const char *text)
{
	(void)level;
	fprintf(stderr, "scapctl: %s\n", text);
}

static void note_file(const char *path, int failure, void *context)
{
	struct report *report = context;

	report->tally.files += !failure;
	report->failed |= failure != 0;
	if (failure)
		scap_log(complain, SCAP_LOG_WARNING, "cannot read the rules in %s: %s", path,
			 scap_statements_failure(failure));
}

static void note_list_problem(enum scap_log_level level, const char *text, void *context)
{
	struct report *report = context;

	report->failed |= level == SCAP_LOG_WARNING;
	scap_log(complain, level, "%s", text);
}

static void add_up(struct rules_tally *tally, const struct scap_rule *rule,
		   struct scap_protection protection)
{
	tally->reasons[rule->reason]++;
	tally->protections[protection.kind]++;
	for (int kind = 0; protection.kind == SCAP_BY_FIRST_MESSAGE && kind < SCAP_MESSAGE_KINDS;
	     kind++)
		tally->messages[kind] += protection.messages >> kind & 1;
}

static bool note_statement(const struct scap_statement *statement, void *context)
{
	struct report *report = context;
	struct scap_protection protection;
	struct scap_rule rule;

	if (!scap_rule_parse(statement, &rule)) {
		scap_protector_note_directive(report->protector, statement->text);
		return true;
	}
	if (report->rules++ == SCAP_MAX_RULES) {
		scap_log(complain, SCAP_LOG_WARNING,
			 "%s:%u: this rule and all after it are left out; the limit is %d",
			 statement->path, statement->line, SCAP_MAX_RULES);
		return false;
	}
	protection = scap_protector_add(report->protector, statement, &rule);
	add_up(&report->tally, &rule, protection);
	if (report->format == RULES_EACH)
		rules_print_line(statement, &rule, protection);
	else if (report->format == RULES_JSON)
		rules_print_json(statement, &rule, protection);
	else if (rule.problem && report->tally.reasons[rule.reason] <= MAX_COMPLAINTS)
		scap_log(complain, SCAP_LOG_WARNING, "%s:%u: %s", statement->path, statement->line,
			 rule.problem);
	return true;
}

bool rules_report(char *const *paths, size_t count, const struct scap_paths *settings,
		  enum scap_syntax syntax, enum rules_format format)
{
	struct report report = { .format = format };
	struct scap_statement_reader reader = { .statement = note_statement,
						.file = note_file,
						.context = &report,
						.syntax = syntax,
						.settings = settings };
	bool finished;

	report.protector = scap_protector_create(
		settings, (struct scap_listener){ note_list_problem, &report });
	finished = report.protector && scap_statements_read(paths, count, &reader);
	scap_protector_destroy(report.protector);
	if (!finished && report.rules <= SCAP_MAX_RULES)
		complain(SCAP_LOG_WARNING, "out of memory");
	if (format == RULES_SUMMARY && report.tally.reasons[SCAP_REASON_SYNTAX] > MAX_COMPLAINTS)
		complain(SCAP_LOG_WARNING, "more rules cannot be parsed; --each lists them all");
	if (format == RULES_SUMMARY && report.tally.files)
		rules_print_summary(&report.tally);
	if (fflush(stdout) != 0 || ferror(stdout)) {
		scap_log(complain, SCAP_LOG_WARNING, "cannot write the report: %m");
		return false;
	}
	return finished && !report.failed && !report.tally.reasons[SCAP_REASON_SYNTAX];
}
