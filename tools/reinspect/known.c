/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/reinspect/known.h"

#include <string.h>

#define MOST_ALERTS 4000000
#define THRESHOLD_NS (60 * SCAP_NS_PER_S)

/* Snort may give the alert of a stream the time of the packet before or after. */
#define SLACK_NS SCAP_NS_PER_S

/* Suricata's usual timeout, and the time that it may take to notice one. */
#define TIMEOUT_NS (660 * SCAP_NS_PER_S)

#define GRAIN_NS 1000

#define SELECT_ALERTS(index, column)                                     \
	"SELECT rowid, flow, time_ns - ?5 FROM alerts INDEXED BY " index \
	" WHERE rule = ?1 AND " column                                   \
	" = ?2 AND time_ns BETWEEN ?3 AND ?4 AND (is_fast OR NOT ?7) AND matched != ?6"

struct names {
	union scap_flow_key source, flow;
	uint64_t time_ns;
};

/* An alert at a flow's timeout has a time that no second engine repeats, and no packet has. */
static struct names names_of(const struct alert *alert)
{
	return (struct names){ tuple_host(&alert->tuple, 0), scap_archive_key(&alert->tuple),
			       alert->is_at_timeout && alert->flow_start_ns ? alert->flow_start_ns :
									      alert->time_ns };
}

bool known_add_line(void *looks, const char *line)
{
	struct alert alert;
	struct names names;

	if (!alert_of_line(line, &alert))
		return true;
	names = names_of(&alert);
	return scap_database_finish(
		scap_database_query(looks, "INSERT INTO alerts VALUES(?, ?, ?, ?, ?, 0)", "ibbii",
				    alert.rule, &names.source, sizeof(names.source), &names.flow,
				    sizeof(names.flow), names.time_ns, (uint64_t)alert.is_fast));
}

void known_trim(sqlite3 *looks)
{
	scap_database_finish(scap_database_query(
		looks, "DELETE FROM alerts WHERE rowid <= (SELECT max(rowid) FROM alerts) - ?", "i",
		(uint64_t)MOST_ALERTS));
}

struct claim {
	sqlite3 *looks;
	uint64_t pass, rule;
	struct names names;
	const struct plan *plan;
	bool only_fast;
};

static struct plan_span around(uint64_t start_ns, uint64_t end_ns, uint64_t margin_ns)
{
	return (struct plan_span){ start_ns - SCAP_MIN(start_ns, margin_ns), end_ns + margin_ns };
}

static bool holds(struct plan_span span, uint64_t time_ns)
{
	return span.start_ns <= time_ns && time_ns <= span.end_ns;
}

/* Returns true if the engine has now been given that flow from its start to past the alert. */
static bool was_repeatable(const struct plan *plan, sqlite3_stmt *row)
{
	const void *stored = sqlite3_column_blob(row, 1);
	const struct plan_flow *flow;
	union scap_flow_key key;

	if (!stored || sqlite3_column_bytes(row, 1) != sizeof(key))
		return false;
	flow = scap_key_map_find(&plan->flows, memcpy(&key, stored, sizeof(key)));
	return plan_flow_seems_whole(flow) &&
	       holds(around(flow->given.start_ns, flow->given.end_ns, GRAIN_NS),
		     scap_database_column(row, 2));
}

/* shift_ns is how far ahead a fast log's clock is taken to be. */
static uint64_t find(const struct claim *claim, bool by_source, struct plan_span span,
		     uint64_t shift_ns)
{
	const union scap_flow_key *key = by_source ? &claim->names.source : &claim->names.flow;
	sqlite3_stmt *query = scap_database_query(
		claim->looks,
		by_source ? SELECT_ALERTS("by_source", "source") : SELECT_ALERTS("by_flow", "flow"),
		"ibiiiii", claim->rule, key, sizeof(*key), span.start_ns + shift_ns,
		span.end_ns + shift_ns, shift_ns, claim->pass,
		(uint64_t)(claim->only_fast || shift_ns));
	uint64_t row = 0;

	while (!row && sqlite3_step(query) == SQLITE_ROW)
		row = !by_source || was_repeatable(claim->plan, query) ?
			      scap_database_column(query, 0) :
			      0;
	sqlite3_finalize(query);
	return row;
}

/* A fast log may be in UTC or in local time. */
static bool claim_within(const struct claim *claim, bool by_source, struct plan_span span)
{
	uint64_t zone_ns = (uint64_t)alert_zone_ns(span.start_ns),
		 row = find(claim, by_source, span, 0);

	row = row || !zone_ns ? row : find(claim, by_source, span, zone_ns);
	return row && scap_database_finish(scap_database_query(
			      claim->looks, "UPDATE alerts SET matched = ? WHERE rowid = ?", "ii",
			      claim->pass, row));
}

bool known_claim(sqlite3 *looks, uint64_t pass, enum known_match match, const struct alert *alert,
		 const struct plan *plan)
{
	/* If this alert names its flow's start, then so does a live one in EVE. */
	const struct claim claim = {
		looks,		 pass, alert->rule,
		names_of(alert), plan, match == KNOWN_AT_TIMEOUT && alert->flow_start_ns
	};
	const struct plan_flow *flow = scap_key_map_find(&plan->flows, &claim.names.flow);
	uint64_t time_ns = claim.names.time_ns;
	struct plan_span given =
		flow && flow->given.end_ns ? flow->given : around(time_ns, time_ns, 0);
	struct plan_span life = around(given.start_ns, given.end_ns, SLACK_NS);
	uint64_t utc_ns = time_ns - (uint64_t)alert_zone_ns(given.start_ns);

	/* A log that names no flow's start dates an alert at a timeout only by the timeout. */
	if (match == KNOWN_AT_TIMEOUT)
		return claim_within(&claim, false,
				    (struct plan_span){ life.start_ns, life.end_ns + TIMEOUT_NS });
	if (alert->is_fast && !holds(life, time_ns) && holds(life, utc_ns))
		time_ns = utc_ns;
	/* Without a year, an old capture's alerts are dated alike in both logs, but wrongly. */
	if (alert->is_fast && !holds(life, time_ns))
		life = around(time_ns, time_ns, life.end_ns - life.start_ns);
	/*
	 * Merged segments and gaps move an alert to another packet of its flow. A threshold fires
	 * on whichever of a source's flows reaches its count, so a live alert that its own flow has
	 * not raised again stands for one that another flow of that source raises now.
	 */
	if (match == KNOWN_SAME_FLOW)
		return claim_within(&claim, false, life);
	return claim_within(
		&claim, match == KNOWN_SAME_SOURCE,
		around(time_ns, time_ns, match == KNOWN_SAME_SOURCE ? THRESHOLD_NS : 0));
}
