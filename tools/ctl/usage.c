/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/ctl/usage.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/ctl/flags.h"
#include "tools/ctl/text.h"

static const char usage[] =
	"usage: scapctl COMMAND\n"
	"\n"
	"  doctor IFACE [OPTIONS]        check this host for capturing with those options\n"
	"  status [STATS_FILE...]        show what the sensors do now; by default /run/streamcap/*.json\n"
	"  top [-n N] [STATS_FILE...]    the same each second, with rates\n"
	"  metrics [-o OUT] [STATS_FILE...]\n"
	"                                the same in Prometheus's text format\n"
	"  ledger [LEDGER] [SELECTION] [--summary] [--json]\n"
	"                                was this traffic inspected, and if not, why?\n"
	"  archive list DIR [--json]     show what an archive holds for which time\n"
	"  archive export DIR [SELECTION] -o OUT [BPF_EXPRESSION]\n"
	"                                write its packets as pcapng; - is standard output\n"
	"  archive import DIR [--size SIZE] [--ageing HOW] [--community-id-seed N] FILE...\n"
	"                                add capture files to it\n"
	"  archive reindex DIR           check its segments, and rebuild its index from them\n"
	"  reinspect [LEDGER] [--follow] [--urgent] [--alerts LOG] [--archive DIR] [--spool PATH]\n"
	"            [--source IFACE] [--stats-file FILE] [--delay TIME] [-o OUT] -- ENGINE...\n"
	"                                give an engine what the live one was not given\n"
	"  reinspect [LEDGER] [--archive DIR] [--urgent] --from TIME [SELECTION] [-o OUT] -- ENGINE...\n"
	"                                hunt: give it all that the archive has of that time\n"
	"  fleet setup DIR [--broker HOST[:PORT]] [--listen ADDRESS] [--sensor NAME]\n"
	"              [--user NAME[=RIGHTS]] [--renew NAME] [--remove NAME] [--expires TIME]\n"
	"                                make credentials, and the broker's configuration\n"
	"  fleet status [FLEET]          show a row for each sensor, the worst first\n"
	"  fleet top [FLEET] [-n N]      the same each second, with rates\n"
	"  fleet ledger [FLEET] [SELECTION] [--summary]\n"
	"                                was this traffic inspected anywhere?\n"
	"  fleet export [FLEET] [SELECTION] [--no-payload] [--anonymise [--key FILE]] -o OUT\n"
	"               [BPF_EXPRESSION] write the packets of every archive as one pcapng\n"
	"  fleet measure [FLEET] [WATCH] [--interval TIME] [--search TEXT] [--sample N]\n"
	"                [BPF_EXPRESSION] count packets and bytes at each sensor\n"
	"  fleet loss [FLEET] [WATCH] [--idle TIME] [--all] A B [BPF_EXPRESSION]\n"
	"                                count the packets that are lost between two sensors\n"
	"  options [--markdown|--man]    list the capture options\n"
	"  check OPTIONS                 check a list such as memory=64M,cutoff=1M\n"
	"  rules [--each|--json] [--engine NAME] [--settings FILE] [--set KEY=VALUE] PATH...\n"
	"                                show how rules are protected under load\n"
	"  spool list PATH...            show what spool files, or directories of them, hold\n"
	"  spool export PATH... -o OUT   write their packets as pcapng; - is standard output\n"
	"  version                       print the version\n"
	"\n"
	"SELECTION: [--host NET] [--port PORT] [--community-id ID] [--alert] [--source IFACE]\n"
	"           [--from TIME] [--until TIME]; --alert reads an EVE event from standard input\n"
	"FLEET:     [--scope SENSOR[:IFACE],...] [--credentials FILE] [--timeout TIME]\n"
	"           [--lease TIME] [--json]; the scope takes the place of --source\n"
	"WATCH:     [--for TIME] [--from TIME] [--until TIME] [--budget TIME]\n";

int ctl_misuse(void)
{
	fputs(usage, stderr);
	return CTL_EXIT_USAGE;
}

int ctl_help(void)
{
	fputs(usage, stdout);
	return ctl_finish(EXIT_SUCCESS);
}

int ctl_run_one_of(const struct ctl_command *commands, const char *context, int argc, char **argv)
{
	for (; commands->name; commands++)
		if (strcmp(argv[1], commands->name) == 0)
			return commands->run(argc - 1, argv + 1);
	if (flags_next(2, argv, "", NULL, ctl_say) == -1)
		ctl_say("unknown command \"%s%.80s\"", context, argv[1]);
	return ctl_misuse();
}
