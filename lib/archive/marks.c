/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/archive/marks.h"

#include <string.h>

#define ARCHIVE_BYTES_PER_MARK 8192
#define MOST_MARKS (1U << 18) /* of each kind */
#define MOST_ROW_BYTES 112

/* A transaction takes no more rows than this, so that the log stays small. */
#define SLICE 256
#define LOG_SPACE ((uint64_t)192 << 10)

/* Rows are in order of their addition, which writes the fewest pages. */
static const char schema[] =
	"CREATE TABLE IF NOT EXISTS marks(kind INTEGER, row INTEGER, flow BLOB, start_ns INTEGER,"
	" end_ns INTEGER, run INTEGER, number INTEGER, PRIMARY KEY(kind, row)) WITHOUT ROWID;"
	"CREATE TABLE IF NOT EXISTS bound(id INTEGER PRIMARY KEY, marks INTEGER);";

/* A tuple that is used again keeps its mark for the time between, too. */
struct marked_flow {
	union scap_flow_key key;
	struct {
		uint64_t start_ns, end_ns;
	} spans[SCAP_ARCHIVE_MARKS];
};

int scap_archive_marks_open(struct scap_archive_marks *marks,
			    const struct scap_archive_directory *directory,
			    struct scap_error *error)
{
	*marks = (struct scap_archive_marks){ 0 };
	scap_key_map_init(&marks->loaded, sizeof(struct marked_flow), 4 * MOST_MARKS);
	return scap_database_open(scap_archive_path(directory, SCAP_ARCHIVE_MARKS_NAME).text,
				  &(struct scap_database_form){ schema, true }, &marks->database,
				  error);
}

void scap_archive_marks_close(struct scap_archive_marks *marks)
{
	sqlite3_close(marks->database);
	marks->database = NULL;
	scap_key_map_free(&marks->loaded);
}

static uint64_t bound_for(uint64_t archive_size)
{
	return SCAP_MIN(archive_size / ARCHIVE_BYTES_PER_MARK, MOST_MARKS);
}

uint64_t scap_archive_marks_space(uint64_t archive_size)
{
	return SCAP_ARCHIVE_MARKS * bound_for(archive_size) * MOST_ROW_BYTES + LOG_SPACE;
}

static uint64_t read_bound(sqlite3 *database)
{
	return scap_database_number(scap_database_query(database, "SELECT marks FROM bound", ""));
}

static uint64_t last_row(sqlite3 *database, uint64_t kind)
{
	return scap_database_number(scap_database_query(
		database, "SELECT max(row) FROM marks WHERE kind = ?", "i", kind));
}

static bool trim(sqlite3 *database)
{
	uint64_t bound = read_bound(database);
	bool ok = true;

	for (uint64_t kind = 0; ok && kind < SCAP_ARCHIVE_MARKS; kind++)
		ok = scap_database_finish(scap_database_query(
			database, "DELETE FROM marks WHERE kind = ? AND row <= ? - ?", "iii", kind,
			last_row(database, kind), bound));
	return ok;
}

int scap_archive_marks_set_bound(struct scap_archive_marks *marks, uint64_t archive_size)
{
	sqlite3 *database = marks->database;

	return scap_database_commit(database,
				    scap_database_run(database, "BEGIN IMMEDIATE") &&
					    scap_database_finish(scap_database_query(
						    database, "REPLACE INTO bound VALUES(1, ?)",
						    "i", bound_for(archive_size))) &&
					    trim(database));
}

static int add_slice(sqlite3 *database, const struct scap_archive_flow_mark *list, size_t count)
{
	bool ok = scap_database_run(database, "BEGIN IMMEDIATE");
	sqlite3_stmt *insert =
		scap_database_query(database, "INSERT INTO marks VALUES(?, ?, ?, ?, ?, ?, ?)", "");
	uint64_t rows[] = { last_row(database, SCAP_ARCHIVE_ALERTED),
			    last_row(database, SCAP_ARCHIVE_OWED) };

	for (const struct scap_archive_flow_mark *mark = list; ok && mark < list + count; mark++)
		ok = sqlite3_step(scap_database_bind(
			     insert, "iibiiii", (uint64_t)mark->kind, ++rows[mark->kind],
			     &mark->key, sizeof(mark->key), mark->start_ns, mark->end_ns, mark->run,
			     mark->number)) == SQLITE_DONE;
	sqlite3_finalize(insert);
	return scap_database_commit(database, ok && trim(database));
}

/* A larger archive has room for a longer log, and each transaction waits for the disk. */
static size_t slice_size(sqlite3 *database)
{
	return SCAP_MAX(read_bound(database) / 16, SLICE);
}

int scap_archive_marks_add(struct scap_archive_marks *marks,
			   const struct scap_archive_flow_mark *list, size_t count)
{
	size_t slice = count ? slice_size(marks->database) : 0;
	int code = SQLITE_OK;

	for (size_t done = 0; code == SQLITE_OK && done < count; done += slice)
		code = add_slice(marks->database, list + done, SCAP_MIN(count - done, slice));
	return code;
}

struct release {
	bool (*is_paid)(void *context, uint64_t run, uint64_t number);
	void *context;
};

static void ask_if_paid(sqlite3_context *call, int count, sqlite3_value **values)
{
	const struct release *release = sqlite3_user_data(call);

	(void)count;
	sqlite3_result_int(call, release->is_paid(release->context,
						  (uint64_t)sqlite3_value_int64(values[0]),
						  (uint64_t)sqlite3_value_int64(values[1])));
}

int scap_archive_marks_release(struct scap_archive_marks *marks,
			       bool (*is_paid)(void *context, uint64_t run, uint64_t number),
			       void *context)
{
	struct release release = { is_paid, context };
	sqlite3 *database = marks->database;
	uint64_t kind = SCAP_ARCHIVE_OWED, slice = slice_size(database);
	uint64_t last = last_row(database, kind);
	uint64_t row = scap_database_number(scap_database_query(
		database, "SELECT min(row) FROM marks WHERE kind = ?", "i", kind));
	int code = sqlite3_create_function(database, "is_paid", 2, SQLITE_UTF8 | SQLITE_DIRECTONLY,
					   &release, ask_if_paid, NULL, NULL);

	for (; code == SQLITE_OK && last && row <= last; row += slice)
		code = scap_database_commit(
			database,
			scap_database_run(database, "BEGIN IMMEDIATE") &&
				scap_database_finish(scap_database_query(
					database,
					"DELETE FROM marks WHERE kind = ? AND row >= ? AND"
					" row < ? AND is_paid(run, number)",
					"iii", kind, row, row + slice)));
	return code;
}

static void load_row(struct scap_archive_marks *marks, uint64_t kind, sqlite3_stmt *row)
{
	uint64_t start_ns = scap_database_column(row, 2), end_ns = scap_database_column(row, 3);
	const void *stored = sqlite3_column_blob(row, 1);
	struct marked_flow *flow;
	union scap_flow_key key;

	marks->last_row[kind] = scap_database_column(row, 0);
	marks->loaded_rows++;
	if (!stored || sqlite3_column_bytes(row, 1) != sizeof(key))
		return;
	memcpy(&key, stored, sizeof(key));
	flow = scap_key_map_add(&marks->loaded, &key);
	if (!flow)
		return;
	if (!flow->spans[kind].end_ns || start_ns < flow->spans[kind].start_ns)
		flow->spans[kind].start_ns = start_ns;
	flow->spans[kind].end_ns = SCAP_MAX(flow->spans[kind].end_ns, end_ns);
}

int scap_archive_marks_load(struct scap_archive_marks *marks)
{
	sqlite3 *database = marks->database;
	uint64_t version =
		scap_database_number(scap_database_query(database, "PRAGMA data_version", ""));
	int code = SQLITE_OK;

	/* Another process may have removed some. Our own additions push the oldest out too. */
	if (version != marks->data_version || marks->loaded_rows > 3 * read_bound(database)) {
		scap_key_map_free(&marks->loaded);
		memset(marks->last_row, 0, sizeof(marks->last_row));
		marks->loaded_rows = 0;
		marks->data_version = version;
	}
	for (uint64_t kind = 0; code == SQLITE_OK && kind < SCAP_ARCHIVE_MARKS; kind++) {
		sqlite3_stmt *query = scap_database_query(
			database,
			"SELECT row, flow, start_ns, end_ns FROM marks WHERE kind = ? AND row > ?",
			"ii", kind, marks->last_row[kind]);

		while (query && sqlite3_step(query) == SQLITE_ROW)
			load_row(marks, kind, query);
		code = query ? sqlite3_finalize(query) : sqlite3_errcode(database);
	}
	return code;
}

unsigned int scap_archive_marks_find(const struct scap_archive_marks *marks,
				     const union scap_flow_key *key, uint64_t start_ns,
				     uint64_t end_ns)
{
	const struct marked_flow *flow = scap_key_map_find(&marks->loaded, key);
	unsigned int kinds = 0;

	for (int kind = 0; flow && kind < SCAP_ARCHIVE_MARKS; kind++)
		if (flow->spans[kind].end_ns && flow->spans[kind].start_ns <= end_ns &&
		    flow->spans[kind].end_ns >= start_ns)
			kinds |= 1U << kind;
	return kinds;
}
