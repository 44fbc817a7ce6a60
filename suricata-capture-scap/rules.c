/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells the feed which rule files Suricata loads, at the start and at each reload. */
#include "suricata-capture-scap/capture.h"

#include "conf.h"
#include "detect-engine.h"
#include "suricata.h"
#include "util-path.h"

struct reloads {
	struct scap_capture *captures;
	int count;
	const SCConfNode *latest;
};

/* root is the configuration, or the branch of it into which a reload has read suricata.yaml anew.
 */
static bool add_listed(struct scap_paths *paths, const SCConfNode *root, struct scap_error *error)
{
	const SCConfNode *files = SCConfNodeLookupChild(root, "rule-files"), *file;
	const SCConfNode *directory = SCConfGetNode("default-rule-path");
	char path[PATH_MAX];

	/* What --set has given outlasts a reload. */
	if (!directory || !directory->final)
		directory = SCConfNodeLookupChild(root, "default-rule-path");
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

void scap_rules_find(struct scap_options *options)
{
	struct scap_error error;

	options->host.reports_reloads = true;
	if (!find(&options->host.rules, SCConfGetRootNode(), &error))
		FatalError("scap: %s", error.text);
}

static void pass_on(const struct reloads *reloads)
{
	struct scap_paths found = { 0 };
	struct scap_error error;
	bool ok = find(&found, reloads->latest, &error);

	if (!ok)
		SCLogWarning("scap: triage keeps its list of rule files: %s", error.text);
	for (int i = 0; i < reloads->count; i++)
		scap_feed_reload_rules(reloads->captures[i].feed, ok ? &found : NULL);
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
