/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells the feed which rule files and lists Suricata loads, at the start and at each reload. */
#include "suricata-capture-scap/capture.h"

#include "lib/triage/settings.h"

#include "conf.h"
#include "detect-engine.h"
#include "suricata.h"
#include "util-conf.h"
#include "util-path.h"

struct reloads {
	struct scap_capture *captures;
	int count;
	const SCConfNode *latest;
};

/* root is the configuration, or the branch of it into which a reload has read suricata.yaml anew.
 */
static const SCConfNode *rule_directory(const SCConfNode *root)
{
	const SCConfNode *directory = SCConfGetNode("default-rule-path");

	/* What --set has given outlasts a reload. */
	return directory && directory->final ? directory :
					       SCConfNodeLookupChild(root, "default-rule-path");
}

static bool add_listed(struct scap_paths *paths, const SCConfNode *root, struct scap_error *error)
{
	const SCConfNode *files = SCConfNodeLookupChild(root, "rule-files"), *file;
	const SCConfNode *directory = rule_directory(root);
	char path[PATH_MAX];

	if (!files || !SCConfNodeIsSequence(files))
		return true;
	TAILQ_FOREACH (file, &files->head, next) {
		bool merged;

		if (!file->val)
			continue;
		merged = directory && directory->val && PathIsRelative(file->val) &&
			 PathMerge(path, sizeof(path), directory->val, file->val) == 0;
		if (!scap_paths_add(paths, merged ? path : file->val, error))
			return false;
	}
	return true;
}

static bool find(struct scap_paths *paths, const SCConfNode *root, struct scap_error *error)
{
	return suricata.disabled_detect ||
	       ((suricata.sig_file_exclusive || add_listed(paths, root, error)) &&
		(!suricata.sig_file || scap_paths_add(paths, suricata.sig_file, error)));
}

/* Passes on a node, which may be NULL, under its key. */
static bool add_value(struct scap_paths *settings, const char *key, const SCConfNode *node,
		      struct scap_error *error)
{
	return !node || !node->val || scap_settings_add(settings, key, node->val, error);
}

static bool add_children(struct scap_paths *settings, const char *prefix, const SCConfNode *node,
			 struct scap_error *error)
{
	char key[2 * SCAP_MAX_SETTING_KEY];
	const SCConfNode *child;

	if (!node)
		return true;
	TAILQ_FOREACH (child, &node->head, next) {
		snprintf(key, sizeof(key), "%s.%s", prefix, child->name);
		if (!add_value(settings, key, child, error))
			return false;
	}
	return true;
}

static bool add_datasets(struct scap_paths *settings, struct scap_error *error)
{
	const SCConfNode *sets = SCConfGetNode("datasets"), *set;
	char prefix[SCAP_MAX_SETTING_KEY];

	if (!sets)
		return true;
	TAILQ_FOREACH (set, &sets->head, next) {
		snprintf(prefix, sizeof(prefix), "datasets.%s", set->name);
		if (!add_children(settings, prefix, set, error))
			return false;
	}
	return true;
}

/* A reload takes new variables, but keeps to the lists that were named at the start. */
static bool find_settings(struct scap_paths *settings, const SCConfNode *root,
			  struct scap_error *error)
{
	static const char *const kept[] = { "reputation-categories-file",
					    "default-reputation-path" };
	const SCConfNode *variables = SCConfNodeLookupChild(root, "vars");

	for (size_t i = 0; i < sizeof(kept) / sizeof(*kept); i++)
		if (!add_value(settings, kept[i], SCConfGetNode(kept[i]), error))
			return false;
	return add_children(settings, "vars.address-groups",
			    SCConfNodeLookupChild(variables, "address-groups"), error) &&
	       add_children(settings, "reputation-files", SCConfGetNode("reputation-files"),
			    error) &&
	       add_value(settings, "default-rule-path", rule_directory(root), error) &&
	       scap_settings_add(settings, "default-data-dir", ConfigGetDataDirectory(), error) &&
	       add_datasets(settings, error);
}

void scap_rules_find(struct scap_options *options)
{
	struct scap_error error;

	options->host.reports_reloads = true;
	if (!find(&options->host.rules, SCConfGetRootNode(), &error) ||
	    !find_settings(&options->host.rule_settings, SCConfGetRootNode(), &error))
		FatalError("scap: %s", error.text);
}

static void pass_on(const struct reloads *reloads)
{
	struct scap_paths found = { 0 }, settings = { 0 };
	struct scap_error error;
	bool ok = find(&found, reloads->latest, &error) &&
		  find_settings(&settings, reloads->latest, &error);

	if (!ok)
		SCLogWarning("scap: triage keeps its list of rule files: %s", error.text);
	for (int i = 0; i < reloads->count; i++)
		scap_feed_reload_rules(reloads->captures[i].feed, ok ? &found : NULL,
				       ok ? &settings : NULL);
	scap_paths_free(&settings);
	scap_paths_free(&found);
}

/*
 * Suricata has no hook for a reload. But once one has succeeded, the main thread, which alone may
 * read the configuration then, makes each worker a new context, and calls this for every one.
 * With tenants it holds the lock of the detection engines meanwhile, so they cannot be asked.
 */
static void *notice_reload(void *data)
{
	struct reloads *reloads = data;
	const SCConfNode *all, *branch, *latest = NULL;

	if (gettid() != getpid() || !(all = SCConfGetNode("detect-engine-reloads")))
		return reloads;
	TAILQ_FOREACH (branch, &all->head, next)
		latest = branch;
	if (latest != reloads->latest) {
		reloads->latest = latest;
		pass_on(reloads);
	}
	return reloads;
}

static void free_nothing(void *data)
{
	(void)data;
}

void scap_rules_follow_reloads(struct scap_capture *captures, int count)
{
	static struct reloads reloads;

	reloads = (struct reloads){ .captures = captures, .count = count };
	if (DetectRegisterThreadCtxGlobalFuncs("scap", notice_reload, &reloads, free_nothing) < 0)
		FatalError("scap: out of memory");
}
