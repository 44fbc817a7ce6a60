/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/rules/print.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/json.h"

#define LITERAL_SIZE (4 * SCAP_MAX_LITERAL + 1)

static const struct {
	const char *name, *title;
} coverages[SCAP_COVERAGES] = {
	[SCAP_COVERED] = { "covered", "Covered" },
	[SCAP_PARTLY_COVERED] = { "partly", "Partly covered" },
	[SCAP_NOT_COVERED] = { "uncovered", "Not covered" },
	[SCAP_NOT_NEEDED] = { "unneeded", "Not worth a rescue" },
	[SCAP_NOT_PARSED] = { "unparsed", "Not parsed" },
};

static const struct {
	const char *name, *text;
} protections[SCAP_PROTECTIONS] = {
	[SCAP_BY_LITERAL] = { "literal",
			      "a scan finds the rule's literal, as far as is said above" },
	[SCAP_BY_ADDRESSES] = { "addresses", "the flows of its addresses are favoured" },
	[SCAP_BY_NAMES] = { "names", "a scan finds the names of its dataset" },
	[SCAP_BY_FINGERPRINT] = { "fingerprint", "a scan computes the JA3 or JA4 of a TLS hello" },
	[SCAP_BY_FIRST_PACKET] = { "first-packet", "it needs only what is given up last" },
	[SCAP_BY_FIRST_MESSAGE] = { "first-message",
				    "flows that open with its kind of message are favoured" },
	[SCAP_BY_PORTS] = { "ports",
			    "the flows of its few ports are favoured, unless they are many" },
	[SCAP_BY_HEADS] = { "heads", "only while heads are whole, and then by the random sample" },
	[SCAP_BY_NOTHING] = { "none", "the rule has no effect, or cannot be parsed" },
};

static const char *const messages[SCAP_MESSAGE_KINDS] = {
	[SCAP_MESSAGE_OTHER] = "other",
	[SCAP_MESSAGE_DNS] = "dns",
	[SCAP_MESSAGE_TLS_HELLO] = "tls-hello",
	[SCAP_MESSAGE_QUIC_HELLO] = "quic-hello",
	[SCAP_MESSAGE_HTTP_HEADER] = "http-header",
	[SCAP_MESSAGE_SSH_OFFER] = "ssh-offer",
};

/* An escape takes six bytes. */
static char json_text[6 * (SCAP_MAX_STATEMENT + 2 * PATH_MAX) + 2048];

static void print_protections(const struct rules_tally *tally)
{
	puts("\nProtected under load by:");
	for (int kind = 0; kind < SCAP_PROTECTIONS; kind++) {
		if (tally->protections[kind])
			printf("%8" PRIu64 "  %-14s  %s\n", tally->protections[kind],
			       protections[kind].name, protections[kind].text);
		for (int i = 0; kind == SCAP_BY_FIRST_MESSAGE && i < SCAP_MESSAGE_KINDS; i++)
			if (tally->messages[i])
				printf("%16" PRIu64 "  %s\n", tally->messages[i], messages[i]);
	}
}

void rules_print_summary(const struct rules_tally *tally)
{
	uint64_t sums[SCAP_COVERAGES] = { 0 }, total = 0, files = tally->files;
	const uint64_t *counts = tally->reasons;

	for (int reason = 0; reason < SCAP_REASONS; reason++) {
		sums[scap_coverage_explain(reason)->coverage] += counts[reason];
		total += counts[reason];
	}
	printf("%" PRIu64 " rule%s in %" PRIu64 " file%s\n", total, total == 1 ? "" : "s", files,
	       files == 1 ? "" : "s");
	for (unsigned int coverage = 0; coverage < SCAP_COVERAGES; coverage++) {
		if (!sums[coverage])
			continue;
		printf("\n%s: %" PRIu64 " (%.1f%%)\n", coverages[coverage].title, sums[coverage],
		       100.0 * (double)sums[coverage] / (double)total);
		for (int reason = 0; reason < SCAP_REASONS; reason++) {
			const struct scap_explanation *why = scap_coverage_explain(reason);

			if (why->coverage == coverage && counts[reason])
				printf("%8" PRIu64 "  %-14s  %s\n", counts[reason], why->name,
				       why->text);
		}
	}
	if (total)
		print_protections(tally);
}

/* As a rule would have it. */
static void spell(const struct scap_literal *literal, char *text)
{
	bool in_hex = false;

	for (size_t i = 0; i < literal->len; i++) {
		uint8_t byte = literal->bytes[i];
		bool hex = byte < ' ' || byte > '~' || strchr("\"|;\\", byte);

		if (hex || in_hex)
			*text++ = hex && in_hex ? ' ' : '|';
		text += sprintf(text, hex ? "%02x" : "%c", byte);
		in_hex = hex;
	}
	if (in_hex)
		*text++ = '|';
	*text = '\0';
}

static void print_literal(const char *word, const struct scap_literal *literal)
{
	char text[LITERAL_SIZE];

	spell(literal, text);
	if (*text)
		printf(" %s \"%s\"%s", word, text, literal->nocase ? " nocase" : "");
}

static void put_literal(struct scap_json *json, const char *key, const struct scap_literal *literal)
{
	char text[LITERAL_SIZE];

	spell(literal, text);
	if (*text)
		scap_json_string(json, key, text);
	else
		scap_json_null(json, key);
}

static void print_protection(struct scap_protection protection)
{
	const char *before = " (";

	printf(", protection %s", protections[protection.kind].name);
	for (int kind = 0; kind < SCAP_MESSAGE_KINDS; kind++) {
		if (protection.messages >> kind & 1) {
			printf("%s%s", before, messages[kind]);
			before = ", ";
		}
	}
	if (protection.messages)
		putchar(')');
}

void rules_print_line(const struct scap_statement *statement, const struct scap_rule *rule,
		      struct scap_protection protection)
{
	const struct scap_explanation *why = scap_coverage_explain(rule->reason);
	struct scap_json message = SCAP_JSON_ON(json_text);
	struct scap_error path;

	scap_fail(&path, "%s", statement->path); /* replaces control characters */
	scap_json_string(&message, NULL, rule->message);
	printf("%s:%u: ", path.text, statement->line);
	if (rule->sid)
		printf("[%u:%u] ", rule->gid, rule->sid);
	printf("%s (%s)", coverages[why->coverage].name, rule->problem ? rule->problem : why->name);
	print_literal("by", &rule->literal);
	print_literal("with", &rule->condition.companion);
	print_protection(protection);
	if (*rule->message)
		printf(": %.*s", (int)message.len, message.text);
	putchar('\n');
}

void rules_print_json(const struct scap_statement *statement, const struct scap_rule *rule,
		      struct scap_protection protection)
{
	const struct scap_explanation *why = scap_coverage_explain(rule->reason);
	struct scap_json json = SCAP_JSON_ON(json_text);

	scap_json_open(&json, NULL, '{');
	scap_json_string(&json, "file", statement->path);
	scap_json_number(&json, "line", statement->line);
	scap_json_number(&json, "gid", rule->gid);
	if (rule->sid)
		scap_json_number(&json, "sid", rule->sid);
	else
		scap_json_null(&json, "sid");
	scap_json_string(&json, "msg", rule->message);
	scap_json_string(&json, "coverage", coverages[why->coverage].name);
	scap_json_string(&json, "reason", why->name);
	scap_json_string(&json, "detail", rule->problem ? rule->problem : why->text);
	put_literal(&json, "literal", &rule->literal);
	scap_json_bool(&json, "nocase", rule->literal.nocase);
	put_literal(&json, "companion", &rule->condition.companion);
	scap_json_string(&json, "protection", protections[protection.kind].name);
	scap_json_open(&json, "messages", '[');
	for (int kind = 0; kind < SCAP_MESSAGE_KINDS; kind++)
		if (protection.messages >> kind & 1)
			scap_json_string(&json, NULL, messages[kind]);
	scap_json_close(&json, ']');
	scap_json_finish(&json);
	fwrite(json.text, 1, json.len, stdout);
}
