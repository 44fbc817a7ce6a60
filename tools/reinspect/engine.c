/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/reinspect/engine.h"

#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/port.h"
#include "tools/ctl/text.h"
#include "tools/reinspect/suricata_outputs.h"

/* Snort has no other name for its log, so Suricata is given the same. */
#define ALERTS_NAME "alert"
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
	return word[0] == '-' && word[1] && strchr(is_suricata ? "Dilrq" : "ADiKlrQt", word[1]);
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

static bool make_directory(struct engine *engine, const char *owned_path)
{
	char path[sizeof(engine->directory)];
	struct stat owned;

	snprintf(path, sizeof(path), "%s/scap-reinspect-XXXXXX", secure_getenv("TMPDIR") ?: "/tmp");
	if (!mkdtemp(path))
		return ctl_say("cannot create %s: %m", path);
	memcpy(engine->directory, path, sizeof(path));
	snprintf(engine->alerts, sizeof(engine->alerts), "%s/" ALERTS_NAME, path);
	snprintf(engine->log, sizeof(engine->log), "%s/output", path);
	return geteuid() != 0 || stat(owned_path, &owned) != 0 ||
	       chown(path, owned.st_uid, owned.st_gid) == 0 ||
	       ctl_say("cannot set the owner of %s: %m", path);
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
	word += strncmp(word, "--set=", strlen("--set=")) == 0 ? strlen("--set=") : 0;
	return strncmp(word, "outputs.", strlen("outputs.")) == 0 ||
	       strncmp(word, "logging.outputs.", strlen("logging.outputs.")) == 0;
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
		engine->writes_eve =
			suricata_outputs_replace(dump, ALERTS_NAME, settings, engine->live_alerts);
	drop_output_settings(&engine->command);
	/* A second engine must not rewrite the live one's datasets, or take its socket. */
	ok = ok &&
	     add_words(&engine->command,
		       (const char *[]){ "--include", path, "--runmode=single", "-r", "/dev/stdin",
					 "--set=unix-command.enabled=no", "--set=stats.enabled=no",
					 "--set=datasets.rules.allow-write=false",
					 "--set=pcap-file.delete-when-done=false", NULL });
	if (settings && fclose(settings) != 0)
		ok = ctl_say("cannot write %s: %m", path);
	if (dump)
		fclose(dump);
	return ok;
}

bool engine_open(struct engine *engine, char *const *words, const char *owned_path)
{
	*engine = (struct engine){ .is_suricata = is_named(program_of(words), "suricata") };
	if (!make_directory(engine, owned_path) ||
	    !add_words(&engine->command, (const char *const *)words) ||
	    !add_words(&engine->command, (const char *[]){ "-l", engine->directory, NULL }))
		return false;
	if (engine->is_suricata)
		return set_up_suricata(engine);
	/* These take the place of every output in snort.conf, and of its capture module. */
	snprintf(engine->live_alerts, sizeof(engine->live_alerts), ALERTS_NAME);
	return add_words(&engine->command, (const char *[]){ "-A", "fast", "-K", "none", "--daq",
							     "pcap", "-r", "-", NULL });
}

bool engine_start(struct engine *engine, bool midstream)
{
	const char *const settings[] = { "--set", "stream.midstream=true", "--set",
					 "stream.midstream-policy=ignore", NULL };

	return run(engine, midstream && engine->is_suricata ? settings : (const char *[]){ NULL });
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
