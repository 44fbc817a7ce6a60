/* SPDX-License-Identifier: GPL-2.0-only */
/* How well a literal stands for its rule, and why. */
#ifndef SCAP_TRIAGE_COVERAGE_H
#define SCAP_TRIAGE_COVERAGE_H

enum scap_coverage {
	SCAP_COVERED,
	SCAP_PARTLY_COVERED,
	SCAP_NOT_COVERED,
	SCAP_NOT_NEEDED,
	SCAP_NOT_PARSED,
	SCAP_COVERAGES
};

/* Of the reasons for having no literal, a rule gets the last that applies. */
enum scap_reason {
	SCAP_REASON_ON_WIRE,
	SCAP_REASON_URI,
	SCAP_REASON_NORMALIZED,
	SCAP_REASON_BODY,
	SCAP_REASON_UNKNOWN_BUFFER,
	SCAP_REASON_WEAK,
	SCAP_REASON_NO_CONTENT,
	SCAP_REASON_NEGATED,
	SCAP_REASON_PCRE,
	SCAP_REASON_PACKET_HEADER,
	SCAP_REASON_SHORT,
	SCAP_REASON_COMMON,
	SCAP_REASON_DECODED,
	SCAP_REASON_SILENT,
	SCAP_REASON_SYNTAX,
	SCAP_REASONS
};

struct scap_explanation {
	enum scap_coverage coverage;
	const char *name;
	const char *text;
};

const struct scap_explanation *scap_coverage_explain(enum scap_reason reason);

#endif
