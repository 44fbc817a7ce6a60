/* SPDX-License-Identifier: GPL-2.0-only */
/* scapctl: the operator's tool. */
#include <libgen.h>
#include <stdlib.h>
#include <streamcap/scap.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/expression.h"
#include "lib/config/options.h"
#include "tools/archive/commands.h"
#include "tools/ctl/commands.h"
#include "tools/ctl/text.h"
#include "tools/spool/commands.h"

#define DATALINK_ETHERNET 1
#define FLEET_PROGRAM "scapctl-fleet"
#define SPOOL_PATHS "a spool file or directory"

static bool compiles(const char *what, const char *text, struct scap_error *error)
{
	struct scap_filter filter = { 0 };
	bool compiled = scap_expression_compile(&filter, what, text, DATALINK_ETHERNET, error);

	scap_expression_free(&filter);
	return compiled;
}

static int check(int argc, char **argv)
{
	struct scap_options options;
	struct scap_error error;
	bool ok;

	if (!flags_check_only_operands(argc, argv, 1, 1, "a list of options", ctl_say))
		return ctl_misuse();
	scap_options_init(&options);
	ok = scap_options_parse(&options, argv[optind], &error) &&
	     scap_options_settle(&options, &error) &&
	     (!options.bpf_filter || compiles("BPF filter", options.bpf_filter, &error));
	for (size_t i = 0; ok && i < options.priorities.count; i++)
		ok = compiles("priority expression", options.priorities.list[i].expression, &error);
	scap_options_free(&options);
	if (ok)
		puts("ok");
	else
		ctl_say("%s", error.text);
	return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int list_spools(int argc, char **argv)
{
	if (!flags_check_only_operands(argc, argv, 1, INT_MAX, SPOOL_PATHS, ctl_say))
		return ctl_misuse();
	return spool_list(argv + optind, argc - optind) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int export_spools(int argc, char **argv)
{
	const char *output = NULL;
	int option;

	while ((option = flags_next(argc, argv, "o:", NULL, ctl_say)) != -1) {
		if (option != 'o' || (output && !ctl_say("-o is given twice")))
			return ctl_misuse();
		output = optarg;
	}
	if (!flags_check_operands(argc, argv, 1, INT_MAX, SPOOL_PATHS, ctl_say))
		return ctl_misuse();
	if (!output) {
		ctl_say("export needs -o OUT");
		return ctl_misuse();
	}
	return spool_export(argv + optind, argc - optind, output) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int spool(int argc, char **argv)
{
	static const struct ctl_command commands[] = { { "list", list_spools },
						       { "export", export_spools },
						       { 0 } };

	if (argc >= 2)
		return ctl_run_one_of(commands, "spool ", argc, argv);
	ctl_say("spool needs list or export");
	return ctl_misuse();
}

static int archive(int argc, char **argv)
{
	static const struct ctl_command commands[] = {
		{ "export", archive_export_command },
		{ "import", archive_import_command },
		{ "list", archive_list_command },
		{ "reindex", archive_reindex_command },
		{ 0 },
	};

	if (argc >= 2)
		return ctl_run_one_of(commands, "archive ", argc, argv);
	ctl_say("archive needs list, export, import or reindex");
	return ctl_misuse();
}

static int list_options(int argc, char **argv)
{
	static const struct option styles[] = {
		{ "markdown", no_argument, NULL, SCAP_OPTIONS_MARKDOWN },
		{ "man", no_argument, NULL, SCAP_OPTIONS_MAN },
		{ 0 },
	};
	enum scap_options_style style = SCAP_OPTIONS_TEXT;
	int option;

	while ((option = flags_next(argc, argv, "", styles, ctl_say)) != -1) {
		if (option == '?')
			return ctl_misuse();
		style = option;
	}
	if (!flags_check_operands(argc, argv, 0, 0, NULL, ctl_say))
		return ctl_misuse();
	scap_options_describe(stdout, style);
	return ctl_finish(EXIT_SUCCESS);
}

static int version(int argc, char **argv)
{
	if (!flags_check_only_operands(argc, argv, 0, 0, NULL, ctl_say))
		return ctl_misuse();
	puts(scap_version());
	return ctl_finish(EXIT_SUCCESS);
}

/* It is a program of its own, so that a single sensor needs none of its libraries. */
static int fleet(int argc, char **argv)
{
	char self[PATH_MAX], path[PATH_MAX + sizeof(FLEET_PROGRAM)];

	(void)argc;
	if (realpath("/proc/self/exe", self)) {
		snprintf(path, sizeof(path), "%s/" FLEET_PROGRAM, dirname(self));
		execv(path, argv);
	}
	ctl_say("cannot run " FLEET_PROGRAM " beside this program: %m; install streamcap-fleet, or "
		"build with libnats");
	return CTL_EXIT_USAGE;
}

int main(int argc, char **argv)
{
	static const struct ctl_command commands[] = {
		{ "archive", archive },
		{ "reinspect", reinspect_command },
		{ "check", check },
		{ "doctor", doctor_command },
		{ "ledger", ledger_command },
		{ "metrics", metrics_command },
		{ "options", list_options },
		{ "rules", rules_command },
		{ "spool", spool },
		{ "status", status_command },
		{ "top", top_command },
		{ "version", version },
		{ "--version", version },
		{ "fleet", fleet },
		{ 0 },
	};

	if (argc < 2)
		return ctl_misuse();
	if (strcmp(argv[argc - 1], "--help") == 0 || strcmp(argv[argc - 1], "-h") == 0)
		return ctl_help();
	return ctl_run_one_of(commands, "", argc, argv);
}
