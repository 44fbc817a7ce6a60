/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/triage.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/system.h"
#include "lib/triage/current.h"
#include "lib/triage/load.h"
#include "lib/triage/settings.h"

#define POLL_MS 1000

struct scap_triage {
	/* The reloading thread's, once it runs. */
	struct scap_triage_config config;
	char **paths;
	struct scap_paths settings;
	struct scap_watch watch;

	char *directory; /* the working directory at first, which a daemon leaves */
	pthread_t thread;
	bool started;
	sem_t bell;
	atomic_bool stopping;
	atomic_uint literals;
	atomic_bool has_decoder_rules;

	pthread_mutex_t lock; /* guards the rest, and is never held for long */
	struct scap_literal_set *set;
	struct scap_mailbox *mailboxes;
	bool requested;
	char **next_paths;
	struct scap_paths next_settings;
	bool has_next_settings;
};

static void free_paths(char **paths)
{
	for (size_t i = 0; paths && paths[i]; i++)
		free(paths[i]);
	free(paths);
}

/* The copies are absolute, and NULL ends them. */
static char **copy_paths(const struct scap_triage *triage, char *const *paths, size_t count)
{
	char **copies = calloc(count + 1, sizeof(*copies));

	for (size_t i = 0; copies && i < count; i++) {
		bool relative = triage->directory && *paths[i] && *paths[i] != '/';

		if (asprintf(&copies[i], "%s%s%s", relative ? triage->directory : "",
			     relative ? "/" : "", paths[i]) < 0) {
			copies[i] = NULL;
			free_paths(copies);
			return NULL;
		}
	}
	return copies;
}

static void use_paths(struct scap_triage *triage, char **paths)
{
	free_paths(triage->paths);
	triage->config.paths = triage->paths = paths;
	triage->config.path_count = 0;
	while (paths[triage->config.path_count])
		triage->config.path_count++;
}

/* Without memory for it, a scanner keeps its literals until a later call. */
static void serve_scanners(struct scap_triage *triage)
{
	pthread_mutex_lock(&triage->lock);
	for (struct scap_mailbox *mailbox = triage->mailboxes; mailbox; mailbox = mailbox->next)
		scap_mailbox_serve(mailbox, triage->set);
	pthread_mutex_unlock(&triage->lock);
}

static bool load(struct scap_triage *triage, struct scap_error *error)
{
	struct scap_literal_set *earlier = triage->set;
	struct scap_load_tally tally;
	struct scap_literal_set *set =
		scap_triage_load(&triage->config, earlier, &triage->watch, &tally, error);

	if (!set)
		return false;
	pthread_mutex_lock(&triage->lock);
	triage->set = set;
	triage->literals = set->count;
	triage->has_decoder_rules = tally.has_decoder_rules ||
				    scap_settings_get(&triage->settings, SCAP_SNORT3_BUILTIN);
	pthread_mutex_unlock(&triage->lock);
	serve_scanners(triage);
	if (set->tables.networks.count || set->tables.names)
		scap_log(triage->config.log, SCAP_LOG_NOTICE,
			 "triage: the rules list %zu networks and %zu names",
			 set->tables.networks.count, set->tables.names);
	scap_log(triage->config.log, SCAP_LOG_NOTICE,
		 "triage: %s %u literals from %u rules: %u covered, %u partly, %u not",
		 earlier ? "reloaded" : "loaded", set->count, tally.rules,
		 tally.by_coverage[SCAP_COVERED], tally.by_coverage[SCAP_PARTLY_COVERED],
		 tally.by_coverage[SCAP_NOT_COVERED] + tally.by_coverage[SCAP_NOT_PARSED]);
	scap_literal_set_put(earlier);
	return true;
}

static bool take_request(struct scap_triage *triage)
{
	struct scap_paths earlier_settings = { 0 };
	bool requested;
	char **paths;

	pthread_mutex_lock(&triage->lock);
	requested = triage->requested;
	paths = triage->next_paths;
	triage->requested = false;
	triage->next_paths = NULL;
	if (triage->has_next_settings) {
		earlier_settings = triage->settings;
		triage->settings = triage->next_settings;
		triage->next_settings = (struct scap_paths){ 0 };
		triage->has_next_settings = false;
	}
	pthread_mutex_unlock(&triage->lock);
	scap_paths_free(&earlier_settings);
	if (paths)
		use_paths(triage, paths);
	return requested;
}

static void *keep_current(void *argument)
{
	struct scap_triage *triage = argument;
	const struct scap_triage_config *config = &triage->config;
	struct scap_error error;

	for (;;) {
		scap_semaphore_wait(&triage->bell, POLL_MS);
		if (triage->stopping)
			return NULL;
		serve_scanners(triage);
		if ((take_request(triage) ||
		     (config->watches_files &&
		      scap_watch_poll(&triage->watch, config->paths, config->path_count))) &&
		    !load(triage, &error))
			scap_log(config->log, SCAP_LOG_WARNING,
				 "triage: the earlier literals stay: %s", error.text);
	}
}

struct scap_triage *scap_triage_open(const struct scap_triage_config *config,
				     struct scap_error *error)
{
	struct scap_triage *triage = calloc(1, sizeof(*triage));
	char **paths;

	if (!triage) {
		scap_fail(error, "out of memory");
		return NULL;
	}
	triage->config = *config;
	triage->directory = getcwd(NULL, 0);
	sem_init(&triage->bell, 0, 0);
	pthread_mutex_init(&triage->lock, NULL);
	triage->config.settings = &triage->settings;
	paths = copy_paths(triage, config->paths, config->path_count);
	if (paths)
		use_paths(triage, paths);
	if (paths ? scap_settings_copy(&triage->settings, config->settings, error) &&
			    load(triage, error) :
		    scap_fail(error, "out of memory"))
		return triage;
	scap_triage_close(triage);
	return NULL;
}

bool scap_triage_start(struct scap_triage *triage, struct scap_error *error)
{
	if (!triage->started)
		triage->started = scap_thread_start(&triage->thread, "scap-rules", keep_current,
						    triage, error);
	return triage->started;
}

void scap_triage_reload(struct scap_triage *triage, char *const *paths, size_t path_count,
			const struct scap_paths *settings)
{
	char **copies = path_count ? copy_paths(triage, paths, path_count) : NULL;
	struct scap_paths next_settings = { 0 };
	struct scap_error unused;

	if ((path_count && !copies) || !scap_settings_copy(&next_settings, settings, &unused)) {
		free_paths(copies);
		scap_paths_free(&next_settings);
		scap_log(triage->config.log, SCAP_LOG_WARNING,
			 "triage: the earlier literals stay: out of memory");
		return;
	}
	pthread_mutex_lock(&triage->lock);
	triage->requested = true;
	if (copies) {
		free_paths(triage->next_paths);
		triage->next_paths = copies;
	}
	if (settings) {
		scap_paths_free(&triage->next_settings);
		triage->next_settings = next_settings;
		triage->has_next_settings = true;
	}
	pthread_mutex_unlock(&triage->lock);
	sem_post(&triage->bell);
}

uint32_t scap_triage_literals(const struct scap_triage *triage)
{
	return atomic_load_explicit(&triage->literals, memory_order_relaxed);
}

bool scap_triage_has_decoder_rules(const struct scap_triage *triage)
{
	return triage->has_decoder_rules;
}

bool scap_triage_subscribe(struct scap_triage *triage, struct scap_mailbox *mailbox)
{
	bool served;

	pthread_mutex_lock(&triage->lock);
	served = scap_mailbox_serve(mailbox, triage->set);
	if (served) {
		mailbox->next = triage->mailboxes;
		triage->mailboxes = mailbox;
	}
	pthread_mutex_unlock(&triage->lock);
	return served;
}

void scap_triage_unsubscribe(struct scap_triage *triage, struct scap_mailbox *mailbox)
{
	struct scap_mailbox **link = &triage->mailboxes;

	pthread_mutex_lock(&triage->lock);
	while (*link != mailbox)
		link = &(*link)->next;
	*link = mailbox->next;
	pthread_mutex_unlock(&triage->lock);
}

void scap_triage_close(struct scap_triage *triage)
{
	if (!triage)
		return;
	if (triage->started) {
		triage->stopping = true;
		sem_post(&triage->bell);
		pthread_join(triage->thread, NULL);
	}
	scap_literal_set_put(triage->set);
	scap_watch_free(&triage->watch);
	free_paths(triage->next_paths);
	free_paths(triage->paths);
	scap_paths_free(&triage->next_settings);
	scap_paths_free(&triage->settings);
	pthread_mutex_destroy(&triage->lock);
	sem_destroy(&triage->bell);
	free(triage->directory);
	free(triage);
}
