/* SPDX-License-Identifier: GPL-2.0-only */
/* scapctl: the operator's tool. */
#include <getopt.h>
#include <stdlib.h>
#include <streamcap/scap.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/expression.h"
#include "lib/feed/options.h"
#include "tools/rules/report.h"
#include "tools/spool/commands.h"

#define EXIT_USAGE 2
#define DATALINK_ETHERNET 1

static const char usage[] =
	"usage: scapctl COMMAND\n"
	"\n"
	"  options [--markdown]          list the capture options\n"
	"  check OPTIONS                 check a list such as memory=64M,cutoff=1M\n"
	"  rules [--each|--json] PATH... show which rules triage covers: in sum, or one by one\n"
	"  spool list PATH...            show what spool files, or directories of them, hold\n"
	"  spool export PATH... -o OUT   write their packets as pcapng; - is standard output\n"
	"  version                       print the version\n";

static int misuse(void)
{
	fputs(usage, stderr);
	return EXIT_USAGE;
}

static bool compiles(const char *what, const char *text, struct scap_error *error)
{
	struct scap_filter filter = { 0 };
	bool compiled = scap_expression_compile(&filter, what, text, DATALINK_ETHERNET, error);

	scap_expression_free(&filter);
	return compiled;
}

static int check(const char *text)
{
	struct scap_options options;
	struct scap_error error;
	bool ok;

	scap_options_init(&options);
	ok = scap_options_parse(&options, text, &error) && scap_options_settle(&options, &error) &&
	     (!options.bpf_filter || compiles("BPF filter", options.bpf_filter, &error));
	for (size_t i = 0; ok && i < options.priorities.count; i++)
		ok = compiles("priority expression", options.priorities.list[i].expression, &error);
	scap_options_free(&options);
	if (ok)
		puts("ok");
	else
		fprintf(stderr, "scapctl: %s\n", error.text);
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* argv[0] is the word after "spool". */
static int spool(int argc, char **argv)
{
	const char *output = NULL;
	int option;

	opterr = 0;
	while ((option = getopt(argc, argv, "o:")) != -1) {
		if (option != 'o' || output)
			return misuse();
		output = optarg;
	}
	if (optind < argc && !output && strcmp(argv[0], "list") == 0)
		return spool_list(argv + optind, argc - optind) ? EXIT_SUCCESS : EXIT_FAILURE;
	if (optind < argc && output && strcmp(argv[0], "export") == 0)
		return spool_export(argv + optind, argc - optind, output) ? EXIT_SUCCESS :
									    EXIT_FAILURE;
	return misuse();
}

/* argv[0] is "rules". */
static int rules(int argc, char **argv)
{
	static const struct option formats[] = {
		{ "each", no_argument, NULL, RULES_EACH },
		{ "json", no_argument, NULL, RULES_JSON },
		{ 0 },
	};
	enum rules_format format = RULES_SUMMARY;
	int option;

	opterr = 0;
	while ((option = getopt_long(argc, argv, "", formats, NULL)) != -1) {
		if (option == '?')
			return misuse();
		/* JSON has each rule anyway. */
		if (format != RULES_JSON)
			format = option;
	}
	if (optind == argc)
		return misuse();
	return rules_report(argv + optind, (size_t)(argc - optind), format) ? EXIT_SUCCESS :
									      EXIT_FAILURE;
}

int main(int argc, char **argv)
{
	const char *command = argc > 1 ? argv[1] : "";
	bool markdown = argc == 3 && strcmp(argv[2], "--markdown") == 0;

	if (strcmp(command, "check") == 0 && argc == 3)
		return check(argv[2]);
	if (strcmp(command, "rules") == 0)
		return rules(argc - 1, argv + 1);
	if (strcmp(command, "spool") == 0 && argc > 2)
		return spool(argc - 2, argv + 2);
	if (strcmp(command, "options") == 0 && (argc == 2 || markdown)) {
		scap_options_describe(stdout, markdown);
	} else if (strcmp(command, "version") == 0 || strcmp(command, "--version") == 0) {
		puts(scap_version());
	} else if (strcmp(command, "--help") == 0 || strcmp(command, "-h") == 0) {
		fputs(usage, stdout);
	} else {
		return misuse();
	}
	return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
