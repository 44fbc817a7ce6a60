/* SPDX-License-Identifier: GPL-2.0-only */
#include <getopt.h>
#include <stdlib.h>

#include "lib/source/group.h"
#include "tools/ctl/commands.h"
#include "tools/doctor/doctor.h"

static void check_interfaces(struct doctor *doctor, const char *name)
{
	static struct scap_group group;
	struct scap_error error;

	if (!scap_group_find(&group, name, false, NULL, &error)) {
		doctor_find(doctor, FINDING_FAILURE, "interface", "%s", error.text);
		return;
	}
	if (group.count > 1 && doctor->options.backend >= SCAP_BACKEND_KMOD) {
		doctor_find(doctor, FINDING_FAILURE, "backend", "only afpacket joins interfaces");
		doctor_hint("set backend=afpacket");
	}
	for (unsigned int i = 0; i < group.count; i++)
		doctor_check_card(doctor, group.members[i].name);
}

int doctor_command(int argc, char **argv)
{
	struct doctor doctor = { 0 };
	struct scap_error error;
	bool ok;

	if (!flags_check_only_operands(argc, argv, 1, 2, "an interface", ctl_say))
		return ctl_misuse();
	scap_options_init(&doctor.options);
	ok = scap_options_parse(&doctor.options, argv[optind + 1] ?: "", &error) &&
	     scap_options_settle(&doctor.options, &error);
	if (ok) {
		doctor_check_host(&doctor);
		check_interfaces(&doctor, argv[optind]);
		doctor_check_spool(&doctor);
		doctor_check_archive(&doctor);
	} else {
		ctl_say("%s", error.text);
	}
	scap_options_free(&doctor.options);
	if (!ok)
		return CTL_EXIT_USAGE;
	return ctl_finish(doctor.worst >= FINDING_WARNING ? EXIT_FAILURE : EXIT_SUCCESS);
}
