/* SPDX-License-Identifier: GPL-2.0-only */
/* scap-classify: names each connection's protocol from its payload. */
#include <inttypes.h>
#include <stdatomic.h>

#include "tools/app/budget.h"
#include "tools/app/record.h"
#include "tools/scan/scan.h"

#define DEFAULT_CUTOFF 8192
/* Small, so that the verdict comes early and the rest is discarded. */
#define CHUNK_SIZE 1024
#define NO_PATTERN SIZE_MAX

/* Built in, so that the program works wherever it is copied. */
__asm__(".pushsection .rodata\n"
	"built_in_patterns: .incbin \"rules/protocols.patterns\"\n"
	".byte 0\n"
	".popsection");
extern const char built_in_patterns[] __attribute__((visibility("hidden")));

struct evidence {
	struct scan *scan;
	size_t best; /* the earliest pattern of the list that has matched */
};

static struct database database;
static size_t user_pattern_count;
static atomic_uint_least64_t undecided;

static bool prepare(const struct app_options *options)
{
	for (size_t i = 0; i < options->pattern_file_count; i++)
		if (!pattern_list_load(&database.patterns, options->pattern_files[i]))
			return false;
	user_pattern_count = database.patterns.count;
	return pattern_list_parse(&database.patterns, "protocols.patterns", built_in_patterns) &&
	       database_compile(&database, options);
}

static size_t best_of(const stream_t *sd)
{
	const struct evidence *evidence = sd ? sd->user_state : NULL;

	return evidence ? evidence->best : NO_PATTERN;
}

/* Built-in patterns exclude each other, but one of the user's can still refine them. */
static bool is_known(const stream_t *sd)
{
	size_t best = SCAP_MIN(best_of(sd), best_of(sd->opposite));

	return user_pattern_count ? best == 0 : best != NO_PATTERN;
}

static void weigh(stream_t *sd, const struct finding *finding, void *argument)
{
	struct evidence *evidence = argument;

	(void)sd;
	if (finding->limit)
		undecided++;
	else
		evidence->best = SCAP_MIN(evidence->best, finding->pattern);
}

static void stop_scanning(stream_t *sd)
{
	struct evidence *evidence = sd ? sd->user_state : NULL;

	if (evidence) {
		scan_free(evidence->scan);
		evidence->scan = NULL;
	}
}

static void examine_chunk(stream_t *sd)
{
	struct evidence *evidence = sd->user_state;

	if (!evidence) {
		sd->user_state = evidence = budget_alloc(sizeof(*evidence));
		if (!evidence)
			return;
		evidence->best = NO_PATTERN;
	}
	if (!evidence->scan)
		evidence->scan = scan_open(&database, sd);
	if (evidence->scan)
		scan_chunk(evidence->scan, sd, weigh, evidence);
}

static void on_data(stream_t *sd)
{
	if (!is_known(sd))
		examine_chunk(sd);
	if (is_known(sd)) {
		stop_scanning(sd);
		stop_scanning(sd->opposite);
		app_discard(sd);
		app_discard(sd->opposite);
	}
}

static void on_stream_end(stream_t *sd)
{
	struct evidence *evidence = sd->user_state;

	if (evidence && evidence->scan)
		scan_finish(evidence->scan, sd, weigh, evidence);
	stop_scanning(sd);
}

static void on_connection_end(stream_t *to_server, stream_t *to_client)
{
	size_t best = SCAP_MIN(best_of(to_server), best_of(to_client));
	struct scap_json json =
		record_begin("class", to_server ? &to_server->hdr : &to_client->hdr);

	scap_json_string(&json, "app",
			 best == NO_PATTERN ? "unknown" : database.patterns.items[best].name);
	record_add_totals(&json, to_server, to_client);
	record_write(&json);
	budget_free(to_server ? to_server->user_state : NULL);
	budget_free(to_client ? to_client->user_state : NULL);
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
		.name = "scap-classify",
		.purpose =
			"Writes a line of JSON for each connection, naming the protocol of its first 8K.",
		.features = APP_PAYLOAD | APP_PATTERNS,
		.cutoff = DEFAULT_CUTOFF,
		.chunk_size = CHUNK_SIZE,
		.prepare = prepare,
		.on_data = on_data,
		.on_stream_end = on_stream_end,
		.on_connection_end = on_connection_end,
		.summarize = summarize,
		.release = release,
	};

	return app_main(&app, argc, argv);
}
