/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/records/run_list.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/report/run_log.h"
#include "tools/records/files.h"

#define MOST_RUNS (1 << 20)

/* A field that is missing must not pass for a zero. */
static bool is_run(json_t *line)
{
	return json_unpack_ex(line, NULL, JSON_VALIDATE_ONLY, "{si ss sb sb sF sF sF si sF si si}",
			      "run", "source", "live", "running", "start", "end", "settled",
			      "records", "last_record", "truncated", "rejected") == 0;
}

static void add_run(json_t *line, void *context)
{
	struct runs *runs = context;
	struct run *list = runs->list;

	if (!is_run(line)) {
		runs->damaged = true;
		return;
	}
	/* A file without packets covers no time. */
	if ((runs->source && strcmp(record_text(line, "source"), runs->source) != 0) ||
	    record_seconds(line, "start") <= 0)
		return;
	if (!(runs->count & (runs->count - 1)))
		list = runs->count < MOST_RUNS ?
			       reallocarray(list, SCAP_MAX(2 * runs->count, 1), sizeof(*list)) :
			       NULL;
	if (!list) {
		runs->damaged = true;
		return;
	}
	runs->list = list;
	list[runs->count++] =
		(struct run){ .line = json_incref(line), .id = record_count(line, "run") };
}

static int by_id(const void *a, const void *b)
{
	const struct run *first = a, *second = b;

	return (first->id > second->id) - (first->id < second->id);
}

/* A run takes a new line when its own has been moved. */
static void keep_latest_lines(struct runs *runs)
{
	struct run *kept = runs->list;

	for (const struct run *run = kept + 1; run < runs->list + runs->count; run++) {
		json_t *loser = run->line;

		if (run->id != kept->id) {
			*++kept = *run;
			continue;
		}
		if (record_seconds(run->line, "settled") > record_seconds(kept->line, "settled")) {
			loser = kept->line;
			*kept = *run;
		}
		json_decref(loser);
	}
	runs->count = (size_t)(kept - runs->list) + 1;
}

void runs_read(struct runs *runs, const char *ledger_path, const char *source)
{
	struct reading reading = { .take = add_run, .context = runs };
	char path[PATH_MAX + sizeof(SCAP_RUN_LOG_SUFFIX)];

	runs->source = source;
	snprintf(path, sizeof(path), "%s" SCAP_RUN_LOG_SUFFIX, ledger_path);
	if (access(path, F_OK) == 0)
		ledger_read_file(path, &reading);
	runs->damaged |= reading.damaged_until > 0;
	if (!runs->count)
		return;
	qsort(runs->list, runs->count, sizeof(*runs->list), by_id);
	keep_latest_lines(runs);
}

void runs_free(struct runs *runs)
{
	while (runs->count)
		json_decref(runs->list[--runs->count].line);
	free(runs->list);
}

struct run *runs_find(const struct runs *runs, unsigned long long id)
{
	const struct run key = { .id = id };

	return runs->count ? bsearch(&key, runs->list, runs->count, sizeof(key), by_id) : NULL;
}
