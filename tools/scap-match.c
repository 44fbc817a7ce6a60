/* SPDX-License-Identifier: GPL-2.0-only */
/* scap-match: finds signatures in reassembled streams. */
#include <inttypes.h>
#include <stdatomic.h>

#include "tools/app/budget.h"
#include "tools/app/chunk.h"
#include "tools/app/record.h"
#include "tools/scan/scan.h"

_Static_assert(PATTERN_MAX_LINE + SCAN_EXCERPT_SIZE <= RECORD_MAX_STRING_BYTES, "a record fits");

struct search {
	struct scan *scan;
	struct chunk_carry carry;
};

static struct database database;
static atomic_uint_least64_t undecided;

static bool prepare(const struct app_options *options)
{
	if (!options->pattern_file_count)
		return app_say("name a pattern file with --patterns");
	for (size_t i = 0; i < options->pattern_file_count; i++)
		if (!pattern_list_load(&database.patterns, options->pattern_files[i]))
			return false;
	return database_compile(&database, options);
}

static void write_finding(stream_t *sd, const struct finding *finding, void *argument)
{
	struct scap_json json = record_begin(finding->limit ? "undecided" : "match", &sd->hdr);

	scap_json_time(&json, "time", chunk_time_at(argument, sd, finding->offset));
	scap_json_string(&json, "pattern", database.patterns.items[finding->pattern].name);
	scap_json_string(&json, "direction", record_direction_name(sd->hdr.direction));
	scap_json_number(&json, "to", finding->offset);
	if (finding->limit) {
		scap_json_string(&json, "limit", finding->limit);
		undecided++;
	} else {
		scap_json_bytes(&json, "excerpt", finding->excerpt, finding->excerpt_len);
	}
	record_write(&json);
}

static struct search *open_search(const stream_t *sd)
{
	struct search *search = budget_alloc(sizeof(*search));

	if (search && (search->scan = scan_open(&database, sd)))
		return search;
	budget_free(search);
	return NULL;
}

/* A stream that finds no memory tries again with its next chunk, as after a gap. */
static void on_data(stream_t *sd)
{
	struct search *search = sd->user_state;
	struct chunk_pieces pieces;

	if (!search && sd->data_len)
		sd->user_state = search = open_search(sd);
	if (!search)
		return;
	chunk_divide(sd, &search->carry, &pieces);
	if (sd->data_len)
		scan_chunk(search->scan, sd, write_finding, &pieces);
}

static void on_stream_end(stream_t *sd)
{
	struct search *search = sd->user_state;

	if (!search)
		return;
	scan_finish(search->scan, sd, write_finding, NULL);
	scan_free(search->scan);
	budget_free(search);
}

static void summarize(void)
{
	if (undecided)
		app_say("warning: searches that a limit left undecided: %" PRIu64,
			(uint64_t)undecided);
}

static void release(void)
{
	database_free(&database);
}

int main(int argc, char **argv)
{
	static const struct app app = {
		.name = "scap-match",
		.purpose =
			"Writes a line of JSON for each pattern found in a stream. A pattern file has lines like\n"
			"  passwd   \"/etc/passwd\"\n"
			"  union    /union\\s+select/i   tcp to_server\n",
		.features = APP_PAYLOAD | APP_PATTERNS | APP_MATCHES,
		.cutoff = SCAP_CUTOFF_NONE,
		.needs_times = true,
		.prepare = prepare,
		.on_data = on_data,
		.on_stream_end = on_stream_end,
		.summarize = summarize,
		.release = release,
	};

	return app_main(&app, argc, argv);
}
