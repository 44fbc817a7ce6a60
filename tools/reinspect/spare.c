/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/reinspect/spare.h"

#include <string.h>

#include "lib/archive/marks.h"

#define BATCH 4096

/* A log does not say when the flow began, and a fast one not in which time zone. */
static struct scap_archive_flow_mark mark_of(sqlite3_stmt *row)
{
	uint64_t time_ns = scap_database_column(row, 2),
		 utc_ns = time_ns - (uint64_t)alert_zone_ns(time_ns);
	const void *flow = sqlite3_column_blob(row, 1);
	struct scap_archive_flow_mark mark = {
		.kind = SCAP_ARCHIVE_ALERTED,
		.start_ns = SCAP_MIN(time_ns, utc_ns) - SCAP_ARCHIVE_ALERT_REACH_NS,
		.end_ns = SCAP_MAX(time_ns, utc_ns) + SCAP_ARCHIVE_ALERT_REACH_NS,
	};

	if (flow && sqlite3_column_bytes(row, 1) == sizeof(mark.key))
		memcpy(&mark.key, flow, sizeof(mark.key));
	return mark;
}

/* The live engine's are among them, since Snort tells the capture of none without the preprocessor.
 */
static int mark_alerts(sqlite3 *looks, const char *archive, struct scap_archive_marks *marks)
{
	static struct scap_archive_flow_mark list[BATCH];
	uint64_t row = scap_database_number(scap_database_query(
		looks, "SELECT alert FROM marked WHERE archive = ?", "t", archive));
	int code = SQLITE_OK;

	for (size_t count = BATCH; count == BATCH && code == SQLITE_OK;) {
		sqlite3_stmt *query = scap_database_query(
			looks, "SELECT rowid, flow, time_ns FROM alerts WHERE rowid > ?", "i", row);

		for (count = 0; count < BATCH && sqlite3_step(query) == SQLITE_ROW; count++) {
			row = scap_database_column(query, 0);
			list[count] = mark_of(query);
		}
		sqlite3_finalize(query);
		code = scap_archive_marks_add(marks, list, count);
		if (count && code == SQLITE_OK)
			scap_database_finish(scap_database_query(
				looks, "REPLACE INTO marked VALUES(?, ?)", "ti", archive, row));
	}
	return code;
}

void spare_update(struct job *job, const char *archive)
{
	struct scap_archive_directory directory;
	struct scap_archive_marks marks = { 0 };
	struct scap_error error;
	int code;

	if (!scap_archive_directory_open(&directory, archive, &error) ||
	    scap_archive_marks_open(&marks, &directory, &error) != SQLITE_OK) {
		ctl_say("%s", error.text);
	} else {
		/* Alerts first, so that a flow is never without a mark between the two. */
		code = mark_alerts(job->looks, directory.path, &marks);
		scap_database_run(job->looks, "BEGIN");
		code = code ?: scap_archive_marks_release(&marks, debts_is_paid, job->looks);
		scap_database_run(job->looks, "COMMIT");
		if (code != SQLITE_OK)
			ctl_say("cannot write %s: %s",
				scap_archive_path(&directory, SCAP_ARCHIVE_MARKS_NAME).text,
				sqlite3_errstr(code));
	}
	scap_archive_marks_close(&marks);
	scap_archive_directory_close(&directory);
}
