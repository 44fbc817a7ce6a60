/* SPDX-License-Identifier: GPL-2.0-only */
/* The question that scapctl ledger is asked, and how its answer is told. */
#ifndef SCAP_TOOLS_LEDGER_ANSWER_H
#define SCAP_TOOLS_LEDGER_ANSWER_H

#include "lib/base/endpoints.h"
#include "tools/ctl/record.h"

/* The worst finding decides. */
enum verdict { VERDICT_YES, VERDICT_UNKNOWN, VERDICT_NO };

struct question {
	struct scap_endpoints hosts; /* empty for all, as NULL is for the next two */
	const char *community_id, *source;
	double from, until;
	bool has_from, has_until;
	bool json;

	enum verdict verdict;
	unsigned long long flows, bytes;
};

static inline bool question_spans(const struct question *question, double start, double end)
{
	return start <= question->until && end >= question->from;
}

void answer_flow(struct question *question, const json_t *record);

/* For one that may be the flow of the question, but does not list all its Community IDs. */
void answer_unnamed_flow(struct question *question, const json_t *record);

/* For a time that no flow's record speaks of. Does nothing outside the question's. */
void answer_gap(struct question *question, enum verdict verdict, const char *source, double start,
		double end, const char *why);

/* Returns the exit status. */
int answer_conclude(const struct question *question);

#endif
