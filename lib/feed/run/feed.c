/* SPDX-License-Identifier: GPL-2.0-only */
/* A feed's life cycle. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "lib/feed/run/preflight.h"
#include "lib/feed/run/state.h"
#include "lib/report/default_files.h"
#include "lib/source/link_watch.h"

/* On a CPU that it shares with a busy worker, the intake may then take three quarters. */
#define NICENESS_BELOW_ENGINE 5

#define TICK_MS 250

static bool open_source(struct scap_feed *feed, struct scap_error *error)
{
	const struct scap_options *options = &feed->options;
	struct scap_source_config config = {
		.name = options->interface,
		.backend = options->backend,
		.mirror = options->mirror,
		.head = options->head,
		.rings = (unsigned int)options->threads,
		.by_hosts = options->balance == SCAP_BALANCE_HOSTS,
		.ring_size = scap_options_ring_size(options),
		.secret = feed->secret,
		.dialect = scap_options_dialect(options),
		.promiscuous = options->promiscuous,
		.kernel_filter = options->kernel_filter,
		.log = feed->log,
	};

	if (!options->interface)
		return scap_fail(error, "no interface or file to read");
	feed->source = options->host.checks_only && !scap_source_is_file(options->interface) ?
			       scap_preflight_source(&config, error) :
			       scap_source_open(&config, error);
	if (!feed->source)
		return false;
	feed->source->decoder.enters_fragments = true;
	scap_routes_init(&feed->routes, &feed->secret, config.by_hosts, config.rings);
	feed->intakes = scap_memory_reserve(feed->source->ring_count * sizeof(*feed->intakes));
	return feed->intakes || scap_fail(error, "out of memory");
}

static bool compile_expressions(struct scap_feed *feed, struct scap_error *error)
{
	const struct scap_options *options = &feed->options;

	if (options->bpf_filter && !scap_feed_set_filter(feed, options->bpf_filter, error))
		return false;
	if (!scap_priorities_any(&options->priorities))
		return true;
	if (!scap_priorities_compile(&options->priorities, feed->source->datalink, &feed->rules,
				     error))
		return false;
	feed->classifiers = calloc(options->threads, sizeof(struct scap_classifier *));
	if (!feed->classifiers)
		return scap_fail(error, "out of memory");
	for (size_t i = 0; i < options->threads; i++) {
		feed->classifiers[i] = scap_classifier_create(&options->priorities, &feed->secret,
							      &feed->rules, error);
		if (!feed->classifiers[i])
			return false;
	}
	return true;
}

static bool open_ledger(struct scap_feed *feed, struct scap_error *error)
{
	feed->ledger = scap_ledger_open(&feed->options, &feed->report_now, feed->log, error);
	if (!feed->source->live)
		scap_ledger_keep_all(feed->ledger);
	return feed->ledger != NULL;
}

static bool open_stats_file(struct scap_feed *feed, int claim, struct scap_error *error)
{
	feed->stats_file =
		scap_stats_file_open(&feed->options, feed->source, claim, feed->log, error);
	return feed->stats_file != NULL;
}

/* What was not asked for must not keep a sensor from starting. */
static void open_default_ledger(struct scap_feed *feed)
{
	struct scap_options *options = &feed->options;
	struct scap_error why_not;

	feed->ledger_claim = scap_default_ledger_claim(options, &why_not);
	if (feed->ledger_claim >= 0 && open_ledger(feed, &why_not)) {
		scap_log(feed->log, SCAP_LOG_NOTICE, "%s: the ledger is %s", options->interface,
			 options->ledger);
		return;
	}
	scap_log(feed->log, SCAP_LOG_WARNING, "%s: no ledger: %s", options->interface,
		 why_not.text);
	free(options->ledger);
	options->ledger = NULL;
}

static void open_default_stats_file(struct scap_feed *feed)
{
	struct scap_error why_not;
	int claim = scap_default_stats_file_claim(&feed->options, &why_not);

	if (claim < 0 || !open_stats_file(feed, claim, &why_not))
		scap_log(feed->log, SCAP_LOG_WARNING,
			 "%s: no stats-file, so scapctl will not find this sensor: %s",
			 feed->options.interface, why_not.text);
}

static bool open_outputs(struct scap_feed *feed, struct scap_error *error)
{
	const struct scap_options *options = &feed->options;
	bool has_defaults = feed->source->live && options->host.program;

	if (options->host.checks_only)
		return scap_preflight_paths(options, feed->source->live, feed->log, error);
	if (options->ledger && !open_ledger(feed, error))
		return false;
	if (has_defaults && options->default_ledger)
		open_default_ledger(feed);
	if (options->stats_file)
		return open_stats_file(feed, -1, error);
	if (has_defaults && options->default_stats_file)
		open_default_stats_file(feed);
	return true;
}

static bool open_triage(struct scap_feed *feed, struct scap_error *error)
{
	const struct scap_options *options = &feed->options;
	const struct scap_paths *paths =
		options->triage_rules.count ? &options->triage_rules : &options->host.rules;
	struct scap_triage_config config = { .paths = paths->list,
					     .path_count = paths->count,
					     .settings = &options->host.rule_settings,
					     .named = options->triage_rules.count,
					     .watches_files = !options->host.reports_reloads,
					     .log = feed->log };

	if (!feed->source->live || !options->triage || !paths->count)
		return true;
	feed->triage = scap_triage_open(&config, error);
	return feed->triage != NULL;
}

static struct scap_archive_lane *lane_of(const struct scap_feed *feed, unsigned int ring)
{
	return feed->archive ? scap_archive_lane(feed->archive, ring) : NULL;
}

static bool create_shards(struct scap_feed *feed, struct scap_error *error)
{
	const struct scap_options *options = &feed->options;
	size_t memory = (options->memory - scap_options_ring_size(options)) / options->threads;
	struct scap_shard_config config = {
		.options = options,
		.decoder = feed->source->decoder,
		.secret = feed->secret,
		.live = feed->source->live,
		.cut_filter = feed->source->cut_filter,
		.ledger = feed->ledger,
		.archive = feed->archive,
		.triage = feed->triage,
		.prefaulter = feed->source->live ? &feed->prefaulter : NULL,
	};

	if (!options->host.checks_only && !scap_spooling_open(feed, &memory, error))
		return false;
	config.spool = feed->spool;
	config.marks = feed->marks;
	feed->shards = aligned_alloc(_Alignof(struct scap_shard),
				     options->threads * sizeof(*feed->shards));
	if (!feed->shards)
		return scap_fail(error, "out of memory");
	for (; feed->shard_count < options->threads; feed->shard_count++) {
		config.classifier = feed->classifiers ? feed->classifiers[feed->shard_count] : NULL;
		config.lane = lane_of(feed, feed->shard_count % feed->source->ring_count);
		if (!scap_shard_init(&feed->shards[feed->shard_count], &config, memory, error))
			return false;
	}
	return true;
}

static void log_backend(const struct scap_feed *feed)
{
	const struct scap_options *options = &feed->options;

	if (feed->source->live)
		scap_log(
			feed->log, SCAP_LOG_NOTICE,
			"%s: backend %s, cutting flows %s; %u worker%s, %u MiB of which %zu are the ring%s%s",
			options->interface, feed->source->backend,
			feed->source->cut_filter ? feed->source->cutter : "in user space",
			feed->shard_count, feed->shard_count == 1 ? "" : "s",
			(unsigned int)(options->memory >> 20),
			scap_options_ring_size(options) >> 20,
			feed->source->ring_count > 1 ? "s" : "",
			options->dry_run ? "; dry run" : "");
}

struct scap_feed *scap_feed_open(struct scap_options *options, scap_log_fn *log,
				 struct scap_error *error)
{
	struct scap_feed *feed = calloc(1, sizeof(*feed));

	if (!feed) {
		scap_options_free(options);
		scap_fail(error, "out of memory");
		return NULL;
	}
	feed->options = *options;
	memset(options, 0, sizeof(*options));
	feed->log = log;
	feed->ledger_claim = -1;
	feed->ignored_checksums = feed->options.host.ignored_checksums;
	pthread_mutex_init(&feed->lock, NULL);
	scap_prefaulter_init(&feed->prefaulter);
	sem_init(&feed->report_now, 0, 0);
	sem_init(&feed->first_report, 0, 0);
	if (!scap_options_settle(&feed->options, error) ||
	    !scap_secret_draw(&feed->secret, error) || !open_source(feed, error) ||
	    !compile_expressions(feed, error) || !open_outputs(feed, error) ||
	    !scap_archiving_open(feed, error) || !open_triage(feed, error) ||
	    !create_shards(feed, error)) {
		scap_feed_close(feed);
		return NULL;
	}
	if (feed->options.host.checks_only) {
		scap_log(log, SCAP_LOG_NOTICE, "%s: the source, options and paths are in order",
			 feed->options.interface);
		return feed;
	}
	log_backend(feed);
	if (feed->options.disable_offloading)
		scap_offloading_disable(&feed->offloading, feed->source, log);
	/* Suricata drops its privileges before any thread may start. */
	if (feed->source->live)
		scap_niceness_allow(scap_niceness() - NICENESS_BELOW_ENGINE);
	return feed;
}

bool scap_feed_set_filter(struct scap_feed *feed, const char *expression, struct scap_error *error)
{
	snprintf(feed->filter_text, sizeof(feed->filter_text), "%s", expression);
	return scap_expression_compile(&feed->rules.filter, "BPF filter", expression,
				       feed->source->datalink, error);
}

bool scap_feed_set_code(struct scap_feed *feed, const struct scap_filter *filter)
{
	for (unsigned int i = 0; i < feed->source->ring_count; i++)
		if (!scap_intake_set_code(&feed->intakes[i], filter))
			return false;
	return true;
}

void scap_feed_carry_over(struct scap_feed *feed, const struct scap_counters *earlier)
{
	feed->carried_over = *earlier;
}

void scap_feed_follow_watermarks(struct scap_feed *feed, scap_watermark_fn *follow, void *context)
{
	feed->follow_watermark = follow;
	feed->watermark_context = context;
}

static void hand_rules_down(struct scap_feed *feed)
{
	struct scap_error why_not;

	if (!feed->source->ops->set_rules)
		return;
	feed->source_filters = feed->source->ops->set_rules(feed->source, &feed->rules, &why_not);
	if (!feed->source_filters)
		scap_log(feed->log, SCAP_LOG_WARNING,
			 "%s: %s; the filter and the priorities apply in user space only",
			 feed->options.interface, why_not.text);
}

bool scap_feed_listen(struct scap_feed *feed, struct scap_error *error)
{
	if (!feed->listens) {
		hand_rules_down(feed);
		feed->listens = feed->source->ops->start(feed->source, error);
		if (feed->source->live)
			feed->news.first_ns = scap_clock_ns(CLOCK_REALTIME);
	}
	return feed->listens;
}

static bool start_intake(struct scap_feed *feed, unsigned int ring, struct scap_error *error)
{
	const struct scap_options *options = &feed->options;
	struct scap_intake_config config = {
		.source = feed->source,
		.ring = ring,
		.shards = &feed->shards[ring],
		.shard_count = feed->shard_count / feed->source->ring_count,
		.routes = &feed->routes,
		.ledger = feed->ledger,
		.lane = lane_of(feed, ring),
		.filter = feed->source_filters ? NULL : &feed->rules.filter,
		.ignored_checksums = &feed->ignored_checksums,
		.tick_ms = scap_options_always_group(options) ?
				   (uint32_t)SCAP_MIN(options->batch_timeout_ms / 2, TICK_MS) :
				   TICK_MS,
		.follow_watermark = feed->follow_watermark,
		.watermark_context = feed->watermark_context,
		.news = &feed->news,
	};

	return scap_intake_start(&feed->intakes[ring], &config, error);
}

/*
 * The ring loses packets at random and the engine's backlog does not, so the intake goes first.
 * It is born with its priority: by the time that it runs, Snort may have given up root.
 */
static bool start_intakes(struct scap_feed *feed, struct scap_error *error)
{
	int engine = scap_niceness();

	if (feed->source->live && !scap_niceness_set(engine - NICENESS_BELOW_ENGINE))
		scap_log(feed->log, SCAP_LOG_NOTICE,
			 "%s: the ring is drained at the engine's own priority; going ahead of it "
			 "needs CAP_SYS_NICE, or a higher RLIMIT_NICE",
			 feed->options.interface);
	while (feed->intakes_running < feed->source->ring_count &&
	       start_intake(feed, feed->intakes_running, error))
		feed->intakes_running++;
	scap_niceness_set(engine);
	return feed->intakes_running == feed->source->ring_count;
}

/* An intake would start it in time, but by then the engine may have forbidden new threads. */
static bool start_link_watch(struct scap_feed *feed, struct scap_error *error)
{
	return !feed->source->link_watch ||
	       scap_link_watch_state(feed->source->link_watch, error) != SCAP_WATCH_FAILED;
}

bool scap_feed_start(struct scap_feed *feed, struct scap_error *error)
{
	if ((feed->triage && !scap_triage_start(feed->triage, error)) ||
	    (feed->source->live && !scap_prefaulter_start(&feed->prefaulter, error)) ||
	    !scap_spooling_start(feed, error) || !scap_archiving_start(feed, error) ||
	    !scap_events_start(feed, error) || !scap_feed_listen(feed, error) ||
	    !start_link_watch(feed, error))
		return false;
	/* The reporter comes last, so that whoever reads "running" finds every thread at work. */
	feed->reporter_runs =
		start_intakes(feed, error) &&
		scap_thread_start(&feed->reporter, "scap-report", scap_reporter_run, feed, error);
	while (feed->reporter_runs && sem_wait(&feed->first_report) != 0)
		continue;
	return feed->reporter_runs;
}

void scap_feed_reload_rules(struct scap_feed *feed, const struct scap_paths *found,
			    const struct scap_paths *settings)
{
	bool replaces = found && found->count && !feed->options.triage_rules.count;

	if (feed->triage)
		scap_triage_reload(feed->triage, replaces ? found->list : NULL,
				   replaces ? found->count : 0, settings);
}

void scap_feed_ignore_checksums(struct scap_feed *feed)
{
	feed->ignored_checksums = SCAP_FRAME_ANY_CHECKSUM;
}

void scap_feed_stop(struct scap_feed *feed)
{
	pthread_mutex_lock(&feed->lock);
	if (feed->intakes_running) {
		if (feed->source->live && !feed->news.last_ns)
			feed->news.last_ns = scap_clock_ns(CLOCK_REALTIME);
		feed->source->ops->interrupt(feed->source);
		for (unsigned int i = 0; i < feed->shard_count; i++)
			scap_shard_stop_waiting(&feed->shards[i]);
		while (feed->intakes_running)
			scap_intake_join(&feed->intakes[--feed->intakes_running]);
	}
	pthread_mutex_unlock(&feed->lock);
}

static void book_stragglers(struct scap_feed *feed)
{
	uint64_t by_reason[SCAP_REASONS] = { 0 };

	if (feed->source->cut_filter)
		scap_cut_filter_sweep(feed->source->cut_filter, by_reason);
	for (enum scap_reason reason = 0; reason < SCAP_REASONS; reason++)
		scap_shard_count_unplaced(&feed->shards[0], reason, by_reason[reason], true);
}

void scap_feed_finish(struct scap_feed *feed)
{
	scap_feed_stop(feed);
	pthread_mutex_lock(&feed->lock);
	scap_spooling_stop(feed);
	scap_archive_drain(feed->archive);
	if (feed->reporter_runs) {
		feed->reporter_stops = true;
		sem_post(&feed->report_now);
		pthread_join(feed->reporter, NULL);
		feed->reporter_runs = false;

		scap_ledger_keep_all(feed->ledger);
		for (unsigned int i = 0; i < feed->shard_count; i++)
			scap_shard_finish(&feed->shards[i]);
		book_stragglers(feed);
		scap_report(feed, false);
	}
	scap_archive_finish(feed->archive);
	if (feed->source)
		scap_offloading_restore(&feed->offloading, feed->source);
	/* This comes last, so that a blocked event log holds up nothing of the above. */
	scap_events_finish(feed);
	pthread_mutex_unlock(&feed->lock);
}

static void close_source(struct scap_feed *feed)
{
	unsigned int rings = feed->source->ring_count;

	for (unsigned int i = 0; feed->intakes && i < rings; i++)
		scap_intake_destroy(&feed->intakes[i]);
	scap_memory_release(feed->intakes, rings * sizeof(*feed->intakes));
	feed->source->ops->close(feed->source);
}

void scap_feed_close(struct scap_feed *feed)
{
	if (!feed)
		return;
	scap_feed_finish(feed);
	scap_prefaulter_destroy(&feed->prefaulter);
	/* A thread that is stuck on the disk may yet come back to any of it. */
	if (feed->disk_hangs)
		return;
	scap_spooling_close(feed);
	for (unsigned int i = 0; i < feed->shard_count; i++)
		scap_shard_destroy(&feed->shards[i]);
	free(feed->shards);
	scap_archive_close(feed->archive);
	scap_triage_close(feed->triage);
	scap_stats_file_close(feed->stats_file);
	scap_ledger_close(feed->ledger);
	scap_outbox_destroy(feed->outbox);
	if (feed->ledger_claim >= 0)
		close(feed->ledger_claim);
	for (size_t i = 0; feed->classifiers && i < feed->options.threads; i++)
		scap_classifier_destroy(feed->classifiers[i]);
	free(feed->classifiers);
	scap_expression_free_rules(&feed->rules);
	if (feed->source)
		close_source(feed);
	sem_destroy(&feed->report_now);
	sem_destroy(&feed->first_report);
	pthread_mutex_destroy(&feed->lock);
	scap_options_free(&feed->options);
	free(feed);
}

const struct scap_options *scap_feed_options(const struct scap_feed *feed)
{
	return &feed->options;
}

const struct scap_source *scap_feed_source(const struct scap_feed *feed)
{
	return feed->source;
}

struct scap_routes *scap_feed_routes(struct scap_feed *feed)
{
	return feed->source->routes ? feed->source->routes : &feed->routes;
}

const char *scap_feed_error(const struct scap_feed *feed)
{
	const struct scap_error *failure = feed->news.failure;

	return failure ? failure->text : "";
}

struct scap_shard *scap_feed_shard(struct scap_feed *feed, unsigned int worker)
{
	return &feed->shards[worker];
}
