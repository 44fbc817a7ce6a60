/* SPDX-License-Identifier: GPL-2.0-only */
#include "daq3-scap/capture.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "daq-scap/daq_var.h"
#include "daq-scap/log.h"
#include "daq-scap/readiness.h"
#include "daq3-scap/snort.h"
#include "lib/snort3/engine.h"

/* It guards the list, every capture in it, and earlier_files. No packet waits for it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, scap_daq3_capture) captures = LIST_HEAD_INITIALIZER(captures);

/* The statistics file covers all files of --pcap-dir. */
static struct scap_counters earlier_files;

static struct scap_daq3_capture *find_or_add(const char *input, bool is_file)
{
	struct scap_daq3_capture *capture;

	LIST_FOREACH (capture, &captures, link)
		if (!is_file && !capture->feed && strcmp(capture->input, input) == 0)
			return capture;
	capture = calloc(1, sizeof(*capture));
	if (!capture || !(capture->input = strdup(input))) {
		free(capture);
		return NULL;
	}
	capture->is_file = is_file;
	LIST_INSERT_HEAD(&captures, capture, link);
	return capture;
}

struct scap_daq3_capture *scap_daq3_capture_join(const char *input, bool is_file,
						 unsigned int *shard)
{
	struct scap_daq3_capture *capture;

	pthread_mutex_lock(&lock);
	capture = find_or_add(input ?: "", is_file);
	if (capture)
		*shard = capture->joined++;
	pthread_mutex_unlock(&lock);
	return capture;
}

static bool set_threads(const struct scap_daq3_capture *capture, struct scap_options *options,
			struct scap_error *error)
{
	if (options->threads && options->threads != capture->joined)
		return scap_fail(
			error,
			"option threads must be %u, as many as Snort has packet threads for "
			"%s; leave it out and use -z",
			capture->joined, options->interface);
	if (capture->joined > SCAP_MAX_THREADS)
		return scap_fail(error, "%s has %u packet threads, and the limit is %d",
				 options->interface, capture->joined, SCAP_MAX_THREADS);
	options->threads = capture->joined;
	return true;
}

/* Every feed gets the same options, but each would overwrite the others' statistics. */
static bool refuse_shared_stats_file(const struct scap_daq3_capture *capture,
				     const struct scap_options *options, struct scap_error *error)
{
	const struct scap_daq3_capture *other;

	LIST_FOREACH (other, &captures, link) {
		const char *taken = other->feed ? scap_feed_options(other->feed)->stats_file : NULL;

		if (taken && options->stats_file && strcmp(taken, options->stats_file) == 0)
			return scap_fail(error,
					 "one stats-file cannot describe two captures at once; %s",
					 capture->is_file ? "read the files with -z 1" :
							    "leave it out, and each gets its own");
	}
	return true;
}

/* An archive has one writer. */
static bool divide_archive_dir(const struct scap_daq3_capture *capture,
			       struct scap_options *options, struct scap_error *error)
{
	char *own;

	if (!options->archive_dir || capture->is_file || !LIST_NEXT(LIST_FIRST(&captures), link))
		return true;
	if (asprintf(&own, "%s/%s", options->archive_dir, options->interface) < 0)
		return scap_fail(error, "out of memory");
	free(options->archive_dir);
	options->archive_dir = own;
	return true;
}

static bool follow_engine(struct scap_options *options, struct scap_error *error)
{
	if (scap_snort_is_host() && !scap_snort3_follow(options, error))
		return false;
	options->host.reports_reloads = scap_snort_shows_reloads();
	/* Even Snort's text logs can show a packet's length and number. */
	options->host.logs_packets = true;
	return true;
}

static bool apply_filter(struct scap_daq3_capture *capture, struct scap_error *error)
{
	return !capture->feed || !capture->filter ||
	       scap_feed_set_filter(capture->feed, capture->filter, error);
}

static bool open_feed(struct scap_daq3_capture *capture, scap_daq3_configure_fn *configure,
		      void *context, struct scap_error *error)
{
	struct scap_options options;

	scap_options_init(&options);
	options.head = SCAP_SNORT3_HEAD;
	if (configure(&options, context, error) &&
	    scap_daq_set_input(&options, capture->input, capture->is_file, error) &&
	    set_threads(capture, &options, error) && divide_archive_dir(capture, &options, error) &&
	    refuse_shared_stats_file(capture, &options, error) && follow_engine(&options, error))
		capture->feed = scap_feed_open(&options, scap_daq_log, error);
	scap_options_free(&options);
	if (capture->feed && capture->is_file)
		scap_feed_carry_over(capture->feed, &earlier_files);
	return capture->feed && apply_filter(capture, error);
}

bool scap_daq3_captures_open(scap_daq3_configure_fn *configure, void *context,
			     struct scap_error *error)
{
	struct scap_daq3_capture *capture;
	bool ok = true;

	pthread_mutex_lock(&lock);
	LIST_FOREACH (capture, &captures, link)
		ok = ok && (capture->feed || open_feed(capture, configure, context, error));
	pthread_mutex_unlock(&lock);
	return ok;
}

bool scap_daq3_capture_set_filter(struct scap_daq3_capture *capture, const char *filter,
				  struct scap_error *error)
{
	bool ok;

	pthread_mutex_lock(&lock);
	free(capture->filter);
	capture->filter = strdup(filter);
	if (capture->started)
		ok = scap_fail(error, "the filter must be set before the capture starts");
	else if (!capture->filter)
		ok = scap_fail(error, "out of memory");
	else
		ok = apply_filter(capture, error);
	pthread_mutex_unlock(&lock);
	return ok;
}

static void announce_if_all_run(void)
{
	const struct scap_daq3_capture *capture;
	struct scap_error error;

	LIST_FOREACH (capture, &captures, link)
		if (capture->started < capture->joined || *capture->start_failure.text)
			return;
	/* Snort's own "Commencing" comes before it has made any instance. */
	scap_daq_log(SCAP_LOG_NOTICE, "the capture runs");
	if (!scap_readiness_announce(&error))
		scap_daq_log(SCAP_LOG_WARNING, error.text);
}

bool scap_daq3_capture_start(struct scap_daq3_capture *capture, struct scap_error *error)
{
	pthread_mutex_lock(&lock);
	if (!capture->started++ && !scap_feed_start(capture->feed, error))
		capture->start_failure = *error;
	*error = capture->start_failure;
	if (!capture->is_file)
		announce_if_all_run();
	pthread_mutex_unlock(&lock);
	return !*error->text;
}

void scap_daq3_capture_stop(struct scap_daq3_capture *capture)
{
	struct scap_status status;

	pthread_mutex_lock(&lock);
	if (++capture->stopped == capture->joined) {
		scap_feed_finish(capture->feed);
		scap_feed_status(capture->feed, &status);
		if (capture->is_file)
			scap_counters_add(&earlier_files, &status.counters);
	}
	pthread_mutex_unlock(&lock);
}

void scap_daq3_capture_leave(struct scap_daq3_capture *capture)
{
	pthread_mutex_lock(&lock);
	if (++capture->left == capture->joined) {
		LIST_REMOVE(capture, link);
		scap_feed_close(capture->feed);
		free(capture->filter);
		free(capture->input);
		free(capture);
	}
	pthread_mutex_unlock(&lock);
}

void scap_daq3_captures_reload_rules(const struct scap_paths *found,
				     const struct scap_paths *settings)
{
	const struct scap_daq3_capture *capture;

	pthread_mutex_lock(&lock);
	LIST_FOREACH (capture, &captures, link)
		if (capture->feed)
			scap_feed_reload_rules(capture->feed, found, settings);
	pthread_mutex_unlock(&lock);
}
