/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/app/options.h"

#include <limits.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "lib/base/quantity.h"
#include "tools/ctl/flags.h"

#define FILE_PREFIX "file:"
#define KIB 1024ULL
#define MIB (KIB * KIB)
#define MAX_WORKERS 64
#define DAY_MS (24ULL * 3600 * 1000)

enum { STRICT = 256, NO_CHECKSUMS, TIMEOUT, FLUSH, STATE_MEMORY, WINDOW, ALL, VERSION };

static const struct declaration {
	int key; /* the short option, if it is a letter */
	unsigned feature;
	const char *name, *value, *help;
} declarations[] = {
	{ 'p', APP_PATTERNS, "patterns", "FILE", "a pattern file; may be repeated" },
	{ ALL, APP_MATCHES, "all", NULL, "report every match, not a pattern's first in a stream" },
	{ WINDOW, APP_PATTERNS, "window", "SIZE", "earlier bytes that PCRE2 gets to see (4K)" },
	{ 'o', 0, "output", "FILE", "replace FILE instead of writing to standard output" },
	{ 'f', 0, "filter", "BPF", "take only the packets that match" },
	{ 'c', APP_PAYLOAD, "cutoff", "SIZE", "bytes to read of each stream, or none" },
	{ 'w', 0, "workers", "N", "worker threads (1)" },
	{ 'm', 0, "memory", "SIZE", "for packets and stream data (256M)" },
	{ STATE_MEMORY, APP_PAYLOAD, "state-memory", "SIZE", "for the state of streams (256M)" },
	{ TIMEOUT, 0, "timeout", "TIME", "silence that ends a connection (60s)" },
	{ FLUSH, APP_PAYLOAD, "flush", "TIME", "how long data may wait (live 1s; 0 is no limit)" },
	{ STRICT, 0, "strict", NULL, "wait for missing TCP data as long as possible" },
	{ NO_CHECKSUMS, 0, "no-checksums", NULL, "accept packets with a wrong checksum" },
	{ 'h', 0, "help", NULL, "print this" },
	{ VERSION, 0, "version", NULL, "print the version" },
};

static bool offered(const struct app *app, const struct declaration *option)
{
	return (app->features & option->feature) == option->feature;
}

static void print_help(const struct app *app)
{
	printf("usage: %s [OPTION]... SOURCE\n\n%s\n", app->name, app->purpose);
	puts("SOURCE is an interface, a capture file (PATH or file:PATH), or - for standard input.\n"
	     "Before an interface, kmod:, afpacket: or xdp-mirror: chooses the back end.\n");
	for (size_t i = 0; i < SCAP_COUNT_OF(declarations); i++) {
		const struct declaration *option = &declarations[i];
		char spelling[32];

		if (!offered(app, option))
			continue;
		snprintf(spelling, sizeof(spelling), "--%s %s", option->name,
			 option->value ? option->value : "");
		if (option->key < STRICT)
			printf("  -%c, %-21s%s\n", option->key, spelling, option->help);
		else
			printf("      %-21s%s\n", spelling, option->help);
	}
}

static const struct quantity {
	int key;
	bool (*parse)(const char *text, uint64_t *value);
	uint64_t least, most;
	const char *expected;
} quantities[] = {
	{ 'c', scap_parse_size, 0, INT_MAX, "none, or a size below 2G such as 64K" },
	{ 'w', scap_parse_count, 1, MAX_WORKERS, "a number from 1 to 64" },
	{ 'm', scap_parse_size, 4 * MIB, INT_MAX, "a size from 4M to below 2G" },
	{ STATE_MEMORY, scap_parse_size, 64 * KIB, SSIZE_MAX, "a size from 64K" },
	{ WINDOW, scap_parse_size, 256, MIB, "a size from 256 to 1M" },
	{ TIMEOUT, scap_parse_duration, 1000, DAY_MS / 2, "a time from 1s to 12h" },
	{ FLUSH, scap_parse_duration, 0, 60000, "a time up to 60s, such as 200ms" },
};

static bool read_quantity(const struct declaration *option, const char *text, uint64_t *value)
{
	for (size_t i = 0; i < SCAP_COUNT_OF(quantities); i++) {
		const struct quantity *kind = &quantities[i];

		if (kind->key == option->key &&
		    (!kind->parse(text, value) || *value < kind->least || *value > kind->most))
			return app_say("bad --%s '%s': expected %s", option->name, text,
				       kind->expected);
	}
	return true;
}

static bool set(struct app_options *options, const struct declaration *option, const char *text)
{
	bool no_cutoff = option->key == 'c' && strcasecmp(text, "none") == 0;
	uint64_t value = 0;

	if (!no_cutoff && !read_quantity(option, text, &value))
		return false;
	switch (option->key) {
	case 'p':
		if (options->pattern_file_count == APP_MAX_PATTERN_FILES)
			return app_say("at most %d pattern files", APP_MAX_PATTERN_FILES);
		options->pattern_files[options->pattern_file_count++] = text;
		break;
	case 'o':
		options->output = strcmp(text, "-") == 0 ? NULL : text;
		break;
	case 'f':
		if (options->filter)
			return app_say("--filter is given twice; join the two with 'and' or 'or'");
		options->filter = text;
		break;
	case 'c':
		options->cutoff = no_cutoff ? SCAP_CUTOFF_NONE : (int)value;
		break;
	case 'w':
		options->workers = (int)value;
		break;
	case 'm':
		options->memory = (int)value;
		break;
	case STATE_MEMORY:
		options->state_memory = value;
		break;
	case WINDOW:
		options->window = (int)value;
		break;
	case TIMEOUT:
		options->timeout_s = (int)((value + 999) / 1000);
		break;
	case FLUSH:
		options->flush_ms = (int)value;
		break;
	default:
		options->strict |= option->key == STRICT;
		options->checksums &= option->key != NO_CHECKSUMS;
		options->all_matches |= option->key == ALL;
	}
	return true;
}

const char *options_source_path(const struct app_options *options)
{
	bool is_file = strncmp(options->source, FILE_PREFIX, strlen(FILE_PREFIX)) == 0;

	return is_file ? options->source + strlen(FILE_PREFIX) : NULL;
}

/* A missing x.pcap should be reported as a missing file, not as an unknown interface. */
static bool names_a_file(const char *word)
{
	if (if_nametoindex(word) ||
	    strncmp(word, "kmod:" FILE_PREFIX, strlen("kmod:" FILE_PREFIX)) == 0)
		return false;
	return strcmp(word, "-") == 0 || strchr(word, '/') || strcasestr(word, ".pcap") ||
	       access(word, F_OK) == 0;
}

static bool set_source(struct app_options *options, int count, char **words)
{
	static char device[sizeof(FILE_PREFIX) + PATH_MAX];

	if (count == 0)
		return app_say("name an interface or a capture file; see --help");
	if (count > 1)
		return app_say("one source only, but '%s' follows '%s'", words[1], words[0]);
	if (strlen(words[0]) >= PATH_MAX)
		return app_say("the source's name is too long");
	options->source = words[0];
	if (!options_source_path(options) && names_a_file(words[0])) {
		snprintf(device, sizeof(device), FILE_PREFIX "%s", words[0]);
		options->source = device;
	}
	return true;
}

static void describe_to_getopt(const struct app *app, struct option *longs, char *shorts)
{
	for (size_t i = 0; i < SCAP_COUNT_OF(declarations); i++) {
		const struct declaration *option = &declarations[i];

		if (!offered(app, option))
			continue;
		*longs++ =
			(struct option){ option->name, option->value != NULL, NULL, option->key };
		if (option->key >= STRICT)
			continue;
		*shorts++ = (char)option->key;
		if (option->value)
			*shorts++ = ':';
	}
}

enum options_result options_parse(const struct app *app, int argc, char **argv,
				  struct app_options *options)
{
	struct option longs[SCAP_COUNT_OF(declarations) + 1] = { 0 };
	char shorts[2 * SCAP_COUNT_OF(declarations) + 1] = "";
	int key;

	*options = (struct app_options){
		.workers = 1,
		.memory = SCAP_DEFAULT,
		.cutoff = app->cutoff,
		.timeout_s = 60,
		.flush_ms = -1,
		.window = 4 * KIB,
		.state_memory = 256 * MIB,
		.checksums = true,
	};
	describe_to_getopt(app, longs, shorts);
	while ((key = flags_next(argc, argv, shorts, longs, app_say)) != -1) {
		const struct declaration *option = declarations;

		if (key == '?') {
			app_say("see --help");
			return OPTIONS_BAD;
		}
		if (key == 'h' || key == VERSION) {
			if (key == 'h')
				print_help(app);
			else
				puts(scap_version());
			return OPTIONS_ANSWERED;
		}
		while (option->key != key)
			option++;
		if (!set(options, option, optarg))
			return OPTIONS_BAD;
	}
	return set_source(options, argc - optind, argv + optind) ? OPTIONS_RUN : OPTIONS_BAD;
}
