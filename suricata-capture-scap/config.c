/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Collects each source's options. Later ones win: the scap list's "default" entry,
 * the source's own entry, --capture-plugin-args, then Suricata's command line.
 */
#include "suricata-capture-scap/capture.h"

#include "conf.h"
#include "suricata.h"
#include "util-conf.h"
#include "util-cpu.h"
#include "util-misc.h"

static void check(bool ok, const struct scap_error *error)
{
	if (!ok)
		FatalError("scap: %s", error->text);
}

static const char *source_of(const SCConfNode *entry)
{
	return SCConfNodeLookupChildValue(entry, "interface");
}

static void apply_setting(struct scap_options *options, const SCConfNode *setting)
{
	struct scap_error error;
	const SCConfNode *item;

	if (!SCConfNodeHasChildren(setting))
		check(scap_options_set(options, setting->name, setting->val ? setting->val : "",
				       &error),
		      &error);
	TAILQ_FOREACH (item, &setting->head, next) {
		if (!SCConfNodeIsSequence(setting) || SCConfNodeHasChildren(item) || !item->val)
			FatalError("scap: option %s must be a value or a list of quoted values",
				   setting->name);
		check(scap_options_set(options, setting->name, item->val, &error), &error);
	}
}

static void apply_entry(struct scap_options *options, const SCConfNode *list, const char *source)
{
	const SCConfNode *entry, *setting;

	if (!list)
		return;
	TAILQ_FOREACH (entry, &list->head, next) {
		if (strcmp(source_of(entry), source) != 0)
			continue;
		TAILQ_FOREACH (setting, &entry->head, next)
			apply_setting(options, setting);
	}
}

static const SCConfNode *checked_list(void)
{
	const SCConfNode *list = SCConfGetNode("scap"), *entry;

	if (!list)
		return NULL;
	TAILQ_FOREACH (entry, &list->head, next)
		if (!source_of(entry))
			FatalError(
				"scap: each entry of the scap list in suricata.yaml must start with "
				"\"- interface:\" (found \"%s\")",
				entry->val && SCConfNodeIsSequence(list) ? entry->val :
									   entry->name);
	return list;
}

static int add_source(const char **sources, int count, const char *source)
{
	if (!source || !*source)
		FatalError("scap: the name of an interface or file is empty");
	for (int i = 0; i < count; i++)
		if (strcmp(sources[i], source) == 0)
			FatalError("scap: %s is given twice", source);
	if (count == SCAP_MAX_CAPTURES)
		FatalError("scap: more than %d interfaces", SCAP_MAX_CAPTURES);
	sources[count] = source;
	return count + 1;
}

/* Those of --scap, or else the one in the arguments, or else all in the list. */
static int find_sources(const char **sources, const SCConfNode *list, const char *from_arguments)
{
	const SCConfNode *command_line = SCConfGetNode("scap-sources"), *entry;
	int count = 0;

	if (command_line) {
		TAILQ_FOREACH (entry, &command_line->head, next)
			count = add_source(sources, count, entry->val);
	} else if (from_arguments) {
		count = add_source(sources, count, from_arguments);
	} else if (list) {
		TAILQ_FOREACH (entry, &list->head, next)
			if (strcmp(source_of(entry), "default") != 0)
				count = add_source(sources, count, source_of(entry));
	}
	if (!count)
		FatalError("scap: no interface or file to read; use --scap=SOURCE, a scap list in "
			   "suricata.yaml, or --capture-plugin-args=interface=SOURCE");
	return count;
}

/* Without livedev tracking, Suricata takes what several interfaces see for one connection. */
static bool must_join(const char *const *sources, int count)
{
	int tracks_devices;

	for (int i = 0; i < count; i++)
		if (scap_source_is_file(sources[i]))
			return false;
	return count > 1 && SCConfGetBool("livedev.use-for-tracking", &tracks_devices) == 1 &&
	       !tracks_devices;
}

static void follow_community_seed(struct scap_options *options)
{
	const SCConfNode *outputs = SCConfGetNode("outputs"), *output;
	struct scap_error reported_by_suricata;

	if (!outputs)
		return;
	TAILQ_FOREACH (output, &outputs->head, next) {
		const SCConfNode *eve = SCConfNodeLookupChild(output, "eve-log");

		if (eve && SCConfNodeChildValueIsTrue(eve, "enabled") &&
		    SCConfNodeChildValueIsTrue(eve, "community-id")) {
			scap_options_set(options, "community-id-seed",
					 SCConfNodeLookupChildValue(eve, "community-id-seed"),
					 &reported_by_suricata);
			return;
		}
	}
}

/* Without the closing slash that the stock suricata.yaml has. */
static char *log_directory(void)
{
	const char *path = SCConfigGetLogDirectory();
	size_t len = strlen(path);

	return strndup(path, len > 1 && path[len - 1] == '/' ? len - 1 : len);
}

static void follow_engine(struct scap_options *options)
{
	const char *depth;
	int track_vlans;

	options->host.log_dir = log_directory();
	if (!options->host.log_dir ||
	    asprintf(&options->host.spool_dir, "%s/scap-spool", options->host.log_dir) < 0)
		FatalError("scap: out of memory");
	options->host.program = "suricata";
	options->host.checks_only = SCRunmodeGet() == RUNMODE_CONF_TEST;
	options->disable_offloading = LiveGetOffload();
	scap_rules_find(options);
	follow_community_seed(options);
	options->host.dialect = scap_decode_dialect();
	if (SCConfGetBool("vlan.use-for-tracking", &track_vlans) == 1)
		options->vlan_tracking = track_vlans;
	/* Suricata reports a bad value itself. */
	if (SCConfGet("stream.reassembly.depth", &depth) == 1 && depth)
		ParseSizeStringU64(depth, &options->stream_depth);
}

/* As af-packet's "threads: auto", which keeps to the limits of the threading section. */
static unsigned int default_threads(void)
{
	unsigned int cpus = UtilCpuGetNumProcessorsOnline(),
		     allowed = TmThreadsGetWorkerThreadMax();

	return SCAP_MIN(SCAP_MIN(cpus, allowed), SCAP_MAX_THREADS);
}

static void apply_engine_settings(struct scap_options *options, const char *source)
{
	struct scap_error error;
	const char *value;

	/* Its clock is held instead: see clock.c. */
	options->engine_timeout_ms = 0;
	check(scap_options_set(options, "interface", source, &error), &error);
	if (SCConfGet("bpf-filter", &value) == 1 && value)
		check(scap_options_set(options, "bpf-filter", value, &error), &error);
	if (SCConfGet("runmode", &value) == 1 && value && strcmp(value, "single") == 0)
		options->threads = 1;
	else if (!options->threads && !scap_source_is_file(source))
		options->threads = default_threads();
}

static bool is_named(const char *path)
{
	return strcasecmp(path, "auto") != 0 && strcasecmp(path, "none") != 0;
}

static void check_combination(const struct scap_options *options, int count)
{
	for (int i = 0; i < count; i++) {
		if (count > 1 && scap_source_is_file(options[i].interface))
			FatalError("scap: %s cannot be read together with another source",
				   options[i].interface);
		for (int j = 0; j < i; j++)
			if (is_named(options[i].stats_file) &&
			    strcmp(options[i].stats_file, options[j].stats_file) == 0)
				FatalError(
					"scap: %s and %s need a stats-file each; set it in their "
					"entries of the scap list, or leave it out",
					options[j].interface, options[i].interface);
	}
}

/* The options of one capture, which joins these sources. */
static void read_options(struct scap_options *options, const SCConfNode *list,
			 const char *const *sources, int count, const char *arguments)
{
	char name[PATH_MAX] = "";
	struct scap_error error;

	scap_options_init(options);
	follow_engine(options);
	apply_entry(options, list, "default");
	for (int i = 0; i < count; i++) {
		size_t len = strlen(name);

		apply_entry(options, list, sources[i]);
		snprintf(name + len, sizeof(name) - len, "%s%s", i ? ":" : "", sources[i]);
	}
	if (count > 1)
		SCLogNotice("scap: capturing %s as one, since livedev.use-for-tracking is off",
			    name);
	check(scap_options_parse(options, arguments, &error), &error);
	apply_engine_settings(options, count > 1 ? name : sources[0]);
}

int scap_read_config(const char *arguments, struct scap_options *options)
{
	const SCConfNode *list = checked_list();
	const char *sources[SCAP_MAX_CAPTURES];
	struct scap_options from_arguments;
	struct scap_error error;
	int count;

	if (!arguments)
		arguments = "";
	scap_options_init(&from_arguments);
	check(scap_options_parse(&from_arguments, arguments, &error), &error);
	count = find_sources(sources, list, from_arguments.interface);
	if (must_join(sources, count)) {
		read_options(options, list, sources, count, arguments);
		count = 1;
	} else {
		for (int i = 0; i < count; i++)
			read_options(&options[i], list, &sources[i], 1, arguments);
	}
	scap_options_free(&from_arguments);
	check_combination(options, count);
	return count;
}
