/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/reinspect/engine.h"

#include <ctype.h>
#include <ftw.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/port.h"
#include "tools/ctl/text.h"
#include "tools/reinspect/snort3.h"
#include "tools/reinspect/suricata_outputs.h"

/* Snort 2 has no other name for its log, so Suricata is given the same. */
#define ALERTS_NAME "alert"
#define LATE_EVE_NAME "scap-late-eve.json"
#define LATE_FAST_NAME "scap-late-alert"
#define LATE_JSON_NAME "scap-late-alert.json"
#define MOST_OPEN_DIRECTORIES 16

static bool is_named(const char *program, const char *name)
{
	return strstr(strrchr(program, '/') ?: program, name);
}

/* It may be behind a wrapper such as taskset. */
static const char *program_of(char *const *words)
{
	while (*words &&
	       (**words == '-' || (!is_named(*words, "suricata") && !is_named(*words, "snort"))))
		words++;
	return *words;
}

static bool is_ours_to_give(const char *word, bool is_suricata)
{
	static const char *const longs[] = { "--scap",		"--capture-plugin", "--af-",
					     "--pcap",		"--dpdk",	    "--pidfile",
					     "--unix-socket",	"--runmode",	    "--daq",
					     "--create-pidfile" };

	for (size_t i = 0; i < SCAP_COUNT_OF(longs); i++)
		if (strncmp(word, longs[i], strlen(longs[i])) == 0)
			return true;
	return word[0] == '-' && word[1] && strchr(is_suricata ? "DilrqT" : "ADiKlnqrQtT", word[1]);
}

bool engine_check(char *const *words)
{
	const char *program = program_of(words);

	if (!*words)
		return ctl_say("reinspect needs the engine's command line after --, as in: "
			       "-- suricata -c /etc/suricata/suricata.yaml");
	if (!program)
		return ctl_say(
			"the command after -- must be a program with suricata or snort in its name");
	while (*words != program)
		words++;
	for (; *words; words++)
		if (is_ours_to_give(*words, is_named(program, "suricata")))
			return ctl_say(
				"leave %.80s out of the engine's command line; the second look "
				"chooses its input and its logs",
				*words);
	return true;
}

static bool add_words(struct scap_paths *command, const char *const *words)
{
	struct scap_error error;

	for (; *words; words++)
		if (!scap_paths_add(command, *words, &error))
			return ctl_say("%s", error.text);
	return true;
}

/* Its settings lie beside its log directory, where the user that it becomes cannot change them. */
static bool make_directories(struct engine *engine)
{
	char path[sizeof(engine->directory)];

	snprintf(path, sizeof(path), "%s/scap-reinspect-XXXXXX", secure_getenv("TMPDIR") ?: "/tmp");
	if (!mkdtemp(path))
		return ctl_say("cannot create %s: %m", path);
	memcpy(engine->directory, path, sizeof(path));
	snprintf(engine->log_directory, sizeof(engine->log_directory), "%s/logs", path);
	snprintf(engine->alerts, sizeof(engine->alerts), "%s/logs/" ALERTS_NAME, path);
	snprintf(engine->log, sizeof(engine->log), "%s/output", path);
	return (chmod(path, 0711) == 0 && mkdir(engine->log_directory, 0700) == 0) ||
	       ctl_say("cannot create %s: %m", engine->log_directory);
}

/* Returns the value of the last such option, as in -u NAME, -uNAME or --user=NAME, or otherwise. */
static const char *value_of(const struct scap_paths *command, const char *flag,
			    const char *otherwise)
{
	for (size_t i = command->count; --i;) {
		const char *rest = command->list[i] + strlen(flag);

		if (strncmp(command->list[i], flag, strlen(flag)) == 0 &&
		    (*rest || i + 1 < command->count))
			return *rest ? rest + (*rest == '=') : command->list[i + 1];
	}
	return otherwise;
}

static bool hand_over_logs(const struct engine *engine, const char *name)
{
	const struct passwd *user =
		*name ? getpwnam(name) ?: getpwuid((uid_t)strtoul(name, NULL, 10)) : NULL;

	return !user || geteuid() != 0 ||
	       chown(engine->log_directory, user->pw_uid, user->pw_gid) == 0 ||
	       ctl_say("cannot give %s to %s: %m", engine->log_directory, name);
}

static bool run(struct engine *engine, const char *const *more)
{
	static struct scap_paths command; /* the child keeps its name */

	scap_paths_free(&command);
	unlink(engine->alerts);
	unlink(engine->log);
	for (size_t i = 0; i < engine->command.count; i++)
		if (!add_words(&command, (const char *[]){ engine->command.list[i], NULL }))
			return false;
	return add_words(&command, more) && child_start(&engine->child, &command, engine->log);
}

static bool sets_output(const char *word)
{
	static const char *const replaced[] = { "outputs.", "logging.", "datasets." };

	word += strncmp(word, "--set=", strlen("--set=")) == 0 ? strlen("--set=") : 0;
	for (size_t i = 0; i < SCAP_COUNT_OF(replaced); i++)
		if (strncmp(word, replaced[i], strlen(replaced[i])) == 0)
			return true;
	return false;
}

/* They would win over our file, which has taken what it needs of them. */
static void drop_output_settings(struct scap_paths *command)
{
	size_t kept = 0;

	for (size_t i = 0; i < command->count; i++) {
		char *word = command->list[i];

		if (!kept || !sets_output(word)) {
			command->list[kept++] = word;
			continue;
		}
		if (strcmp(command->list[kept - 1], "--set") == 0)
			free(command->list[--kept]);
		free(word);
	}
	command->count = kept;
}

static bool set_up_suricata(struct engine *engine)
{
	char path[PATH_MAX];
	struct suricata_findings found = { 0 };
	FILE *dump, *settings;
	bool ok;

	if (!run(engine, (const char *[]){ "--dump-config", NULL }) ||
	    !child_finish(&engine->child, true))
		return false;
	snprintf(path, sizeof(path), "%s/outputs.yaml", engine->directory);
	dump = child_open_output(engine->log);
	settings = dump ? fopen(path, "wxe") : NULL;
	ok = (settings && fchmod(fileno(settings), 0644) == 0) ||
	     ctl_say("cannot write %s: %m", path);
	if (ok)
		suricata_outputs_replace(dump, ALERTS_NAME, settings, &found);
	engine->late_name = found.is_eve ? LATE_EVE_NAME : LATE_FAST_NAME;
	memcpy(engine->live_alerts, found.live_alerts, sizeof(engine->live_alerts));
	ok = ok && hand_over_logs(engine, value_of(&engine->command, "--user", found.user));
	drop_output_settings(&engine->command);
	/* A second engine must not take the live one's socket. */
	ok = ok &&
	     add_words(&engine->command,
		       (const char *[]){ "--include", path, "--runmode=single", "-r", "/dev/stdin",
					 "--set=unix-command.enabled=no", "--set=stats.enabled=no",
					 "--set=pcap-file.delete-when-done=false", NULL });
	if (settings && fclose(settings) != 0)
		ok = ctl_say("cannot write %s: %m", path);
	if (dump)
		fclose(dump);
	return ok;
}

static bool set_up_snort2(struct engine *engine)
{
	/* These take the place of every output in snort.conf, and of its capture module. */
	snprintf(engine->live_alerts, sizeof(engine->live_alerts), ALERTS_NAME);
	return hand_over_logs(engine, value_of(&engine->command, "-u", "")) &&
	       add_words(&engine->command, (const char *[]){ "-A", "fast", "-K", "none", "--daq",
							     "pcap", "-r", "-", NULL });
}

static bool set_up_snort3(struct engine *engine, size_t first_option)
{
	struct snort3_findings found = { 0 };

	if (!snort3_replace_options(&engine->command, first_option, &found))
		return false;
	engine->late_name = found.is_json ? LATE_JSON_NAME : LATE_FAST_NAME;
	snprintf(engine->alerts, sizeof(engine->alerts), "%s/%s", engine->log_directory,
		 found.alerts_name);
	memcpy(engine->live_alerts, found.live_alerts, sizeof(engine->live_alerts));
	return hand_over_logs(engine, found.user) &&
	       add_words(&engine->command, (const char *[]){ "-l", engine->log_directory, NULL });
}

/* Both programs are called snort. The command is still without any option. */
static bool tell_snorts_apart(struct engine *engine)
{
	char line[1024];
	FILE *log;

	if (!run(engine, (const char *[]){ "-V", NULL }) || !child_finish(&engine->child, true))
		return false;
	log = child_open_output(engine->log);
	engine->kind = ENGINE_SNORT2;
	while (log && fgets(line, sizeof(line), log))
		if (strstr(line, "Snort++"))
			engine->kind = ENGINE_SNORT3;
	if (log)
		fclose(log);
	return true;
}

bool engine_open(struct engine *engine, char *const *words)
{
	const char *program = program_of(words);
	size_t first_option;
	bool ok;

	*engine = (struct engine){ .kind = ENGINE_SURICATA, .late_name = LATE_FAST_NAME };
	ok = make_directories(engine);
	do
		ok = ok && add_words(&engine->command, (const char *[]){ *words, NULL });
	while (*words++ != program);
	first_option = engine->command.count;
	if (!ok || (!is_named(program, "suricata") && !tell_snorts_apart(engine)) ||
	    !add_words(&engine->command, (const char *const *)words))
		return false;
	if (engine->kind == ENGINE_SNORT3)
		return set_up_snort3(engine, first_option);
	return add_words(&engine->command, (const char *[]){ "-l", engine->log_directory, NULL }) &&
	       (engine->kind == ENGINE_SURICATA ? set_up_suricata(engine) : set_up_snort2(engine));
}

bool engine_start(struct engine *engine, bool midstream)
{
	static const char *const settings[][5] = {
		[ENGINE_SURICATA] = { "--set", "stream.midstream=true", "--set",
				      "stream.midstream-policy=ignore" },
		[ENGINE_SNORT3] = { SNORT3_MIDSTREAM },
	};

	return run(engine, midstream ? settings[engine->kind] : (const char *[]){ NULL });
}

/* If the line has these words, sets the number that stands just before them. */
static void find_count(const char *line, const char *words, uint64_t *count)
{
	const char *at = strstr(line, words);

	while (at && at > line && isdigit((unsigned char)at[-1]))
		at--;
	if (at && isdigit((unsigned char)*at))
		*count = strtoull(at, NULL, 10);
}

/* Every engine ends with status 0 after a signal, and also without any rule. */
bool engine_confirm(const struct engine *engine, uint64_t packets)
{
	FILE *log = child_open_output(engine->log);
	struct snort3_totals totals = { 0 };
	uint64_t rules = 0, read = 0;
	bool has_files = true;
	char line[1024];

	while (log && fgets(line, sizeof(line), log)) {
		if (engine->kind == ENGINE_SURICATA) {
			find_count(line, " rules successfully loaded", &rules);
			find_count(line, " packets, ", &read);
		} else if (engine->kind == ENGINE_SNORT2) {
			find_count(line, " Snort rules read", &rules);
			if (strstr(line, "Received:"))
				read = strtoull(strchr(line, ':') + 1, NULL, 10);
		} else {
			snort3_note_line(&totals, line);
			rules = totals.has_rules;
			read = totals.packets;
		}
		if (strstr(line, "No rule files match") || strstr(line, "opening rule file"))
			has_files = ctl_say("  %.*s", (int)strcspn(line, "\n"), line);
	}
	if (log)
		fclose(log);
	if (!has_files || !rules)
		return ctl_say(
			"%s has not loaded %s, so its run does not count", engine->command.list[0],
			has_files ? "any rule, or is set to be quiet" : "all its rule files");
	return read == packets || ctl_say("%s has read %" PRIu64 " of %" PRIu64
					  " packets, so its run does not count; give it no filter",
					  engine->command.list[0], read, packets);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status, (void)kind, (void)place;
	remove(path);
	return 0;
}

void engine_close(struct engine *engine)
{
	if (*engine->directory)
		nftw(engine->directory, remove_entry, MOST_OPEN_DIRECTORIES,
		     FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
	scap_paths_free(&engine->command);
}
