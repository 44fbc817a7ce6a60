/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/reinspect/debts.h"

#include <stdlib.h>
#include <string.h>

#include "lib/base/system.h"
#include "lib/report/run_log.h"
#include "tools/ctl/moment.h"
#include "tools/reinspect/tail.h"

/* An engine may take a minute to load its rules, and a pass that is stopped is done again. */
#define MOST_PER_PASS 200000
#define MOST_BYTES_PER_PASS ((uint64_t)8 << 30)

/* Twice as many are kept if they are still owed. */
#define MOST_DEBTS 4000000
#define MOST_PASSES 1000

/* A run rewrites its line each second. */
#define SILENCE_SECONDS 60
#define LISTING_LAG_NS (660 * SCAP_NS_PER_S) /* a flow is listed when it has timed out */
#define LINE_AGE_NS (2 * SCAP_NS_PER_S)

struct reading {
	sqlite3 *looks;
	const struct runs *runs;
	uint64_t logged_since_ns;
	sqlite3_stmt *insert, *supersede, *find_last, *set_last;
};

/* A capture of a file has no clock to be silent by, but it holds a lock while it runs. */
static bool is_over(const char *ledger, const struct runs *runs, const struct run *run)
{
	double now = (double)scap_clock_ns(CLOCK_REALTIME) / SCAP_NS_PER_S;
	const char *source = record_text(run->line, "source");

	if (!record_flag(run->line, "running"))
		return true;
	for (const struct run *later = run + 1; later < runs->list + runs->count; later++)
		if (strcmp(record_text(later->line, "source"), source) == 0 &&
		    (!record_flag(run->line, "live") ||
		     record_seconds(later->line, "start") > record_seconds(run->line, "end")))
			return true;
	return record_flag(run->line, "live") ?
		       record_seconds(run->line, "end") + SILENCE_SECONDS < now :
		       !scap_run_log_is_locked(ledger, source);
}

static bool insert(const struct reading *reading, uint64_t run, uint64_t number,
		   const struct debt *debt, bool is_ongoing)
{
	return sqlite3_step(scap_database_bind(reading->insert, "iiibiiii", run, number,
					       (uint64_t)debt->kind, &debt->tuple,
					       sizeof(debt->tuple), debt->start_ns, debt->end_ns,
					       debt->bytes, (uint64_t)is_ongoing)) == SQLITE_DONE;
}

/* Returns false if the record is no debt. The ring's losses are none: the archive lacks them too.
 */
static bool read_debt(const json_t *record, struct debt *debt)
{
	const json_t *ranges = json_object_get(record, "ranges");
	const char *type = record_text(record, "type");
	bool is_owed = false;

	*debt = (struct debt){ .start_ns = moment_ns(record_seconds(record, "start")),
			       .end_ns = moment_ns(record_seconds(record, "end")) + 999 };
	if (strcmp(type, "flow") != 0) {
		debt->kind = strcmp(type, "untracked") == 0 ? DEBT_NEW_FLOWS : DEBT_ALL_FLOWS;
		return debt->kind == DEBT_NEW_FLOWS || strcmp(type, "left") == 0 ||
		       strcmp(type, "overflow") == 0;
	}
	for (size_t i = 0; i < json_array_size(ranges); i++)
		if (looks_is_owed(record, json_array_get(ranges, i))) {
			is_owed = true;
			debt->bytes += record_count(json_array_get(ranges, i), "bytes");
		}
	return is_owed && tuple_of_record(record, &debt->tuple);
}

/*
 * With neither the flows nor the live alerts of a time, a look would repeat all of those alerts.
 * Returns false if nothing of the debt is left.
 */
static bool leave_out_unlogged(const struct reading *reading, struct debt *missing)
{
	uint64_t since_ns = SCAP_MIN(reading->logged_since_ns, missing->end_ns);

	if (since_ns <= missing->start_ns)
		return true;
	ctl_say("%s to %s gets no second look: the ledger's records and the live alerts of that time "
		"have both been rotated away; a hunt can still search it",
		ctl_time_ns(missing->start_ns).text, ctl_time_ns(since_ns).text);
	missing->start_ns = since_ns;
	return since_ns < missing->end_ns;
}

/*
 * Notes that a run's records before this number have been read. If some have not, because they were
 * rotated away or damaged, then any flow of their time may be owed.
 */
static bool note_number(const struct reading *reading, uint64_t run_id, uint64_t number,
			uint64_t written_ns, bool is_read)
{
	const struct run *run = runs_find(reading->runs, run_id);
	bool has_last =
		sqlite3_step(scap_database_bind(reading->find_last, "i", run_id)) == SQLITE_ROW;
	uint64_t last = has_last ? scap_database_column(reading->find_last, 0) : 0;
	uint64_t last_ns = has_last ? scap_database_column(reading->find_last, 1) : 0;
	struct debt missing = { .kind = DEBT_ALL_FLOWS };
	bool is_owed = true;

	sqlite3_reset(reading->find_last);
	if (number <= last)
		return true;
	if (run && number - is_read > last) {
		missing.start_ns = moment_ns(record_seconds(run->line, "start"));
		missing.end_ns = moment_ns(record_seconds(run->line, "end"));
		if (record_flag(run->line, "live")) {
			missing.start_ns = SCAP_MAX(missing.start_ns + LISTING_LAG_NS, last_ns) -
					   LISTING_LAG_NS;
			missing.end_ns = SCAP_MIN(missing.end_ns + LINE_AGE_NS, written_ns);
			is_owed = leave_out_unlogged(reading, &missing);
		}
		if (is_owed && !insert(reading, run_id, last + 1, &missing, false))
			return false;
	}
	return sqlite3_step(scap_database_bind(reading->set_last, "iii", run_id, number,
					       written_ns)) == SQLITE_DONE;
}

/* scapctl ledger names the lines that are damaged. */
static bool take_line(void *context, const char *line)
{
	const struct reading *reading = context;
	json_t *record = json_loads(line, 0, NULL);
	uint64_t run = record_count(record, "run"), number = record_count(record, "number");
	struct scap_error unused;
	struct debt debt;
	bool is_record = record_check_version(record, &unused);
	bool ok = !is_record || note_number(reading, run, number,
					    moment_ns(record_seconds(record, "written")), true);

	/* An overflow record has no number, and its time is far from any. */
	if (ok && is_record && read_debt(record, &debt))
		ok = sqlite3_step(scap_database_bind(reading->supersede, "ibi", run, &debt.tuple,
						     sizeof(debt.tuple), number)) == SQLITE_DONE &&
		     insert(reading, run, number ?: debt.end_ns, &debt,
			    record_flag(record, "ongoing"));
	json_decref(record);
	return ok;
}

static bool note_run(const struct reading *reading, const struct run *run)
{
	/* A run that was killed has not listed what it withheld last, or what still waited. */
	const struct debt unsettled = {
		.kind = DEBT_ALL_FLOWS,
		.start_ns = moment_ns(record_seconds(run->line, "settled")),
		.end_ns = moment_ns(record_seconds(run->line, "end")) + LINE_AGE_NS,
	};
	bool was_killed = record_flag(run->line, "running") && run->is_over;

	return note_number(reading, run->id, record_count(run->line, "records"),
			   moment_ns(record_seconds(run->line, "last_record")), false) &&
	       (!was_killed || insert(reading, run->id, 0, &unsettled, false)) &&
	       scap_database_finish(scap_database_query(
		       reading->looks, "REPLACE INTO runs VALUES(?, ?, ?, ?)", "iiii",
		       (uint64_t)run->id, (uint64_t)record_count(run->line, "owed_flows"),
		       (uint64_t)record_count(run->line, "owed_bytes"),
		       (uint64_t)record_count(run->line, "records")));
}

bool debts_read_ledger(sqlite3 *looks, const char *ledger, struct runs *runs,
		       uint64_t logged_since_ns)
{
	struct reading reading = {
		looks,
		runs,
		logged_since_ns,
		scap_database_query(
			looks, "INSERT OR IGNORE INTO debts VALUES(?, ?, ?, ?, ?, ?, ?, ?, 0, 0)",
			""),
		scap_database_query(
			looks,
			"DELETE FROM debts INDEXED BY ongoing WHERE ongoing AND run = ? AND"
			" tuple = ? AND number < ?",
			""),
		scap_database_query(
			looks, "SELECT number, written_ns FROM last_records WHERE run = ?", ""),
		scap_database_query(looks, "REPLACE INTO last_records VALUES(?, ?, ?)", ""),
	};
	bool was_read, ok;

	/* First, since a run that ends while the ledger is read has written more than was read. */
	for (size_t i = 0; i < runs->count; i++)
		runs->list[i].is_over = is_over(ledger, runs, &runs->list[i]);
	was_read = tail_read(looks, ledger, take_line, &reading);
	ok = was_read && scap_database_run(looks, "BEGIN IMMEDIATE");
	for (size_t i = 0; ok && i < runs->count; i++)
		ok = note_run(&reading, &runs->list[i]);
	sqlite3_finalize(reading.find_last);
	sqlite3_finalize(reading.set_last);
	sqlite3_finalize(reading.insert);
	sqlite3_finalize(reading.supersede);
	return was_read &&
	       looks_commit(looks,
			    ok && scap_database_finish(scap_database_query(
					  looks,
					  "DELETE FROM debts WHERE rowid <="
					  " (SELECT max(rowid) FROM debts) - ?1 AND (state OR"
					  " rowid <= (SELECT max(rowid) FROM debts) - 2 * ?1)",
					  "i", (uint64_t)MOST_DEBTS)));
}

static bool has_room(const struct debts *debts)
{
	return debts->count < MOST_PER_PASS && debts->bytes < MOST_BYTES_PER_PASS;
}

bool debts_take(sqlite3 *looks, const struct run *run, uint64_t until_ns, struct debts *debts)
{
	sqlite3_stmt *query = scap_database_query(
		looks,
		"SELECT rowid, kind, tuple, start_ns, end_ns, bytes FROM debts INDEXED BY owed"
		" WHERE run = ? AND state = 0 AND ongoing <= ? AND end_ns <= ? ORDER BY end_ns",
		"iii", (uint64_t)run->id, (uint64_t)run->is_over, SCAP_MIN(until_ns, INT64_MAX));
	int code = SQLITE_DONE;

	debts->list = debts->list ?: calloc(MOST_PER_PASS, sizeof(*debts->list));
	while (debts->list && has_room(debts) && (code = sqlite3_step(query)) == SQLITE_ROW) {
		struct debt *debt = &debts->list[debts->count++];
		const void *tuple = sqlite3_column_blob(query, 2);

		*debt = (struct debt){ .row = scap_database_column(query, 0),
				       .kind = (enum debt_kind)scap_database_column(query, 1),
				       .start_ns = scap_database_column(query, 3),
				       .end_ns = scap_database_column(query, 4),
				       .bytes = scap_database_column(query, 5) };
		if (tuple && sqlite3_column_bytes(query, 2) == sizeof(debt->tuple))
			memcpy(&debt->tuple, tuple, sizeof(debt->tuple));
		debts->bytes += debt->bytes;
	}
	sqlite3_finalize(query);
	return (debts->list && (code == SQLITE_ROW || code == SQLITE_DONE)) ||
	       ctl_say("cannot read %s: %s", sqlite3_db_filename(looks, "main"),
		       sqlite3_errstr(debts->list ? code : SQLITE_NOMEM));
}

/* The oldest passes become one, so that their sums stay. */
static bool fold_passes(sqlite3 *looks)
{
	uint64_t last = scap_database_number(
		scap_database_query(looks, "SELECT max(rowid) FROM passes", ""));

	return last <= MOST_PASSES ||
	       (scap_database_finish(scap_database_query(
			looks,
			"REPLACE INTO passes(rowid, start_ns, end_ns, flows, incomplete, bytes, alerts)"
			" SELECT ?1, 0, 0, sum(flows), sum(incomplete), sum(bytes), sum(alerts)"
			" FROM passes WHERE rowid <= ?1",
			"i", last - MOST_PASSES)) &&
		scap_database_finish(scap_database_query(
			looks, "DELETE FROM passes WHERE rowid < ?", "i", last - MOST_PASSES)));
}

bool debts_settle(sqlite3 *looks, const struct debts *debts, uint64_t start_ns, uint64_t alerts)
{
	uint64_t now_ns = scap_clock_ns(CLOCK_REALTIME), flows = 0, incomplete = 0;
	bool ok = scap_database_run(looks, "BEGIN IMMEDIATE");
	sqlite3_stmt *update = scap_database_query(
		looks, "UPDATE debts SET state = ?, looked_ns = ? WHERE rowid = ?", "");

	for (size_t i = 0; ok && i < debts->count; i++) {
		const struct debt *debt = &debts->list[i];
		uint64_t state = debt->is_complete ? LOOK_COMPLETE : LOOK_INCOMPLETE;

		flows += debt->kind == DEBT_FLOW;
		incomplete += debt->kind == DEBT_FLOW && !debt->is_complete;
		ok = sqlite3_step(scap_database_bind(update, "iii", state, now_ns, debt->row)) ==
		     SQLITE_DONE;
	}
	sqlite3_finalize(update);
	ok = ok && scap_database_finish(scap_database_query(
			   looks, "INSERT INTO passes VALUES(?, ?, ?, ?, ?, ?)", "iiiiii", start_ns,
			   now_ns, flows, incomplete, debts->bytes, alerts));
	return looks_commit(looks, ok && fold_passes(looks));
}

bool debts_is_paid(void *looks, uint64_t run, uint64_t number)
{
	return scap_database_number(scap_database_query(
		looks,
		"SELECT coalesce((SELECT state != 0 FROM debts WHERE run = ?1 AND number = ?2),"
		" (SELECT 0 FROM debts INDEXED BY owed WHERE run = ?1 AND state = 0 AND ongoing = 0"
		" AND kind = 2),"
		" (SELECT records >= ?2 FROM runs WHERE run = ?1))",
		"ii", run, number));
}
