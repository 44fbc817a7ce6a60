/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/reinspect/known.h"

#include <string.h>

#define MOST_ALERTS 4000000

/* The live engine may have raised it only when the flow timed out. */
#define TIMEOUT_NS (600 * SCAP_NS_PER_S)
#define THRESHOLD_NS (60 * SCAP_NS_PER_S)

struct names {
	union scap_flow_key source, flow;
};

static struct names names_of(const struct alert *alert)
{
	return (struct names){ tuple_host(&alert->tuple, 0), scap_archive_key(&alert->tuple) };
}

bool known_add_line(void *looks, const char *line)
{
	struct alert alert;
	struct names names;

	if (!alert_of_line(line, &alert))
		return true;
	names = names_of(&alert);
	return scap_database_finish(
		scap_database_query(looks, "INSERT INTO alerts VALUES(?, ?, ?, ?, 0)", "ibbi",
				    alert.rule, &names.source, sizeof(names.source), &names.flow,
				    sizeof(names.flow), alert.time_ns));
}

void known_trim(sqlite3 *looks)
{
	scap_database_finish(scap_database_query(
		looks, "DELETE FROM alerts WHERE rowid <= (SELECT max(rowid) FROM alerts) - ?", "i",
		(uint64_t)MOST_ALERTS));
}

static bool claim_row(sqlite3 *looks, uint64_t pass, uint64_t row)
{
	return row &&
	       scap_database_finish(scap_database_query(
		       looks, "UPDATE alerts SET matched = ? WHERE rowid = ?", "ii", pass, row));
}

static bool claim_of_flow(sqlite3 *looks, uint64_t pass, const struct alert *alert,
			  uint64_t from_ns, uint64_t until_ns)
{
	struct names names = names_of(alert);

	return claim_row(
		looks, pass,
		scap_database_number(scap_database_query(
			looks,
			"SELECT rowid FROM alerts INDEXED BY by_flow WHERE rule = ? AND flow = ? AND"
			" time_ns BETWEEN ? AND ? AND matched != ? LIMIT 1",
			"ibiii", alert->rule, &names.flow, sizeof(names.flow), from_ns, until_ns,
			pass)));
}

/*
 * Merged segments and gaps move an alert to another packet of its flow. A fast log may be in UTC or
 * in local time, and may lack the year, so there the late alert's own time shows where to look too.
 */
static bool claim_in_flow(sqlite3 *looks, uint64_t pass, const struct alert *alert,
			  const struct plan *plan)
{
	union scap_flow_key key = scap_archive_key(&alert->tuple);
	const struct plan_flow *flow = scap_key_map_find(&plan->flows, &key);
	struct plan_span given = flow && flow->given.end_ns ?
					 flow->given :
					 (struct plan_span){ alert->time_ns, alert->time_ns };
	uint64_t shifts[] = { 0, (uint64_t)alert_zone_ns(given.start_ns) };
	uint64_t len_ns = given.end_ns - given.start_ns;
	bool fits = false;

	for (size_t i = 0; i < SCAP_COUNT_OF(shifts); i++) {
		uint64_t from_ns = given.start_ns + shifts[i] - SCAP_NS_PER_S;
		uint64_t until_ns = given.end_ns + shifts[i] + TIMEOUT_NS;

		fits |= alert->time_ns >= from_ns && alert->time_ns <= until_ns;
		if ((!i || alert->is_fast) && claim_of_flow(looks, pass, alert, from_ns, until_ns))
			return true;
	}
	return !fits && claim_of_flow(looks, pass, alert, alert->time_ns - len_ns - SCAP_NS_PER_S,
				      alert->time_ns + len_ns + TIMEOUT_NS);
}

/* Returns true if the engine has now been given all of the flow in this column. */
static bool was_given_whole(const struct plan *plan, sqlite3_stmt *row, int column)
{
	const void *stored = sqlite3_column_blob(row, column);
	union scap_flow_key key;

	if (!stored || sqlite3_column_bytes(row, column) != sizeof(key))
		return false;
	return plan_flow_seems_whole(
		scap_key_map_find(&plan->flows, memcpy(&key, stored, sizeof(key))));
}

/*
 * A threshold fires on whichever of a source's flows reaches its count. So a live alert that its
 * own flow has not raised again stands for one that another flow of that source raises now.
 */
static bool claim_of_source(sqlite3 *looks, uint64_t pass, const struct alert *alert,
			    const struct plan *plan)
{
	struct names names = names_of(alert);
	sqlite3_stmt *query = scap_database_query(
		looks,
		"SELECT rowid, flow FROM alerts INDEXED BY by_source WHERE rule = ? AND source = ? AND"
		" time_ns BETWEEN ? AND ? AND matched != ? AND flow != ?",
		"ibiiib", alert->rule, &names.source, sizeof(names.source),
		alert->time_ns - THRESHOLD_NS, alert->time_ns + THRESHOLD_NS, pass, &names.flow,
		sizeof(names.flow));
	uint64_t row = 0;

	while (!row && sqlite3_step(query) == SQLITE_ROW)
		row = was_given_whole(plan, query, 1) ? scap_database_column(query, 0) : 0;
	sqlite3_finalize(query);
	return claim_row(looks, pass, row);
}

bool known_claim(sqlite3 *looks, uint64_t pass, enum known_match match, const struct alert *alert,
		 const struct plan *plan)
{
	if (match == KNOWN_SAME_PACKET)
		return claim_of_flow(looks, pass, alert, alert->time_ns, alert->time_ns);
	return match == KNOWN_SAME_FLOW ? claim_in_flow(looks, pass, alert, plan) :
					  claim_of_source(looks, pass, alert, plan);
}
