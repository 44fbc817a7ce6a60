/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/records/debt.h"

#include <errno.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "tools/records/looks.h"
#include "tools/records/run_list.h"

/* The rate is an average over the passes that have ended in this time. */
#define RATE_SPAN_NS (600 * SCAP_NS_PER_S)

struct amount {
	uint64_t flows, bytes;
};

static struct amount ask(sqlite3 *looks, const char *sql, uint64_t parameter)
{
	sqlite3_stmt *query = looks ? scap_database_query(looks, sql, "i", parameter) : NULL;
	struct amount amount = { 0 };

	if (query && sqlite3_step(query) == SQLITE_ROW)
		amount = (struct amount){ scap_database_column(query, 0),
					  scap_database_column(query, 1) };
	sqlite3_finalize(query);
	return amount;
}

/* What the second look has yet to read of the ledger is known from the run's own count. */
static void add_run(sqlite3 *looks, const struct run *run, struct amount *debt)
{
	uint64_t flows = record_count(run->line, "owed_flows");
	uint64_t bytes = record_count(run->line, "owed_bytes");
	struct amount read = ask(looks, "SELECT flows, bytes FROM runs WHERE run = ?", run->id);
	struct amount open =
		ask(looks,
		    "SELECT count(*), sum(bytes) FROM debts WHERE run = ? AND state = 0"
		    " AND ongoing = 0 AND kind = 0",
		    run->id);

	debt->flows += open.flows + flows - SCAP_MIN(flows, read.flows);
	debt->bytes += open.bytes + bytes - SCAP_MIN(bytes, read.bytes);
}

static void set_count(json_t *stats, const char *key, uint64_t count)
{
	json_object_set_new(stats, key, json_integer((json_int_t)count));
}

static void add_passes(sqlite3 *looks, json_t *stats)
{
	static const char *const totals[] = { "looked_flows", "looked_incomplete", "looked_bytes",
					      "late_alerts" };
	uint64_t now_ns = scap_clock_ns(CLOCK_REALTIME);
	sqlite3_stmt *query =
		looks ? scap_database_query(looks,
					    "SELECT sum(flows), sum(incomplete), sum(bytes),"
					    " sum(alerts), max(end_ns) FROM passes",
					    "") :
			NULL;
	bool has_row = query && sqlite3_step(query) == SQLITE_ROW;
	uint64_t last_ns = has_row ? scap_database_column(query, SCAP_COUNT_OF(totals)) : 0;
	struct amount recent =
		ask(looks, "SELECT min(start_ns), sum(bytes) FROM passes WHERE end_ns > ?",
		    now_ns - RATE_SPAN_NS);
	uint64_t since_ns = recent.flows;

	for (size_t i = 0; i < SCAP_COUNT_OF(totals); i++)
		set_count(stats, totals[i], has_row ? scap_database_column(query, (int)i) : 0);
	sqlite3_finalize(query);
	set_count(stats, "looked_time", last_ns / SCAP_NS_PER_S);
	set_count(stats, "look_rate",
		  now_ns > since_ns ? (uint64_t)((double)recent.bytes * SCAP_NS_PER_S /
						 (double)(now_ns - since_ns)) :
				      0);
}

void debt_add_to_stats(json_t *stats)
{
	const char *ledger = record_text(stats, "ledger");
	struct amount debt = { 0 };
	struct runs runs = { 0 };
	sqlite3 *looks;

	if (!*ledger || !*record_text(stats, "archive"))
		return;
	looks = looks_open_to_read(ledger);
	runs_read(&runs, ledger, record_text(stats, "source"));
	for (size_t i = 0; i < runs.count; i++)
		if (access(record_text(runs.list[i].line, "archive"), F_OK) == 0 || errno == EACCES)
			add_run(looks, &runs.list[i], &debt);
	runs_free(&runs);
	set_count(stats, "owed_flows", debt.flows);
	set_count(stats, "owed_bytes", debt.bytes);
	add_passes(looks, stats);
	sqlite3_close(looks);
}
