/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/rules/report.h"

#include <stdio.h>

#include "tools/rules/print.h"

#define MAX_COMPLAINTS 20

struct report {
	enum rules_format format;
	uint64_t counts[SCAP_REASONS];
	uint64_t rules, files;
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

	report->files += !failure;
	report->failed |= failure != 0;
	if (failure)
		scap_log(complain, SCAP_LOG_WARNING, "cannot read the rules in %s: %s", path,
			 scap_statements_failure(failure));
}

static bool note_statement(const struct scap_statement *statement, void *context)
{
	struct report *report = context;
	struct scap_rule rule;

	if (!scap_rule_parse(statement, &rule))
		return true;
	if (report->rules++ == SCAP_MAX_RULES) {
		scap_log(complain, SCAP_LOG_WARNING,
			 "%s:%u: this rule and all after it are left out; the limit is %d",
			 statement->path, statement->line, SCAP_MAX_RULES);
		return false;
	}
	report->counts[rule.reason]++;
	if (report->format == RULES_EACH)
		rules_print_line(statement, &rule);
	else if (report->format == RULES_JSON)
		rules_print_json(statement, &rule);
	else if (rule.problem && report->counts[rule.reason] <= MAX_COMPLAINTS)
		scap_log(complain, SCAP_LOG_WARNING, "%s:%u: %s", statement->path, statement->line,
			 rule.problem);
	return true;
}

bool rules_report(char *const *paths, size_t count, enum rules_format format)
{
	struct report report = { .format = format };
	struct scap_statement_reader reader = { .statement = note_statement,
						.file = note_file,
						.context = &report };
	bool finished = scap_statements_read(paths, count, &reader);

	if (!finished && report.rules <= SCAP_MAX_RULES)
		complain(SCAP_LOG_WARNING, "out of memory");
	if (format == RULES_SUMMARY && report.counts[SCAP_REASON_SYNTAX] > MAX_COMPLAINTS)
		complain(SCAP_LOG_WARNING, "more rules cannot be parsed; --each lists them all");
	if (format == RULES_SUMMARY && report.files)
		rules_print_summary(report.counts, report.files);
	if (fflush(stdout) != 0 || ferror(stdout)) {
		scap_log(complain, SCAP_LOG_WARNING, "cannot write the report: %m");
		return false;
	}
	return finished && !report.failed && !report.counts[SCAP_REASON_SYNTAX];
}
