/* SPDX-License-Identifier: GPL-2.0-only */
#include "daq-scap/log.h"

#include <stdio.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

void scap_daq_log(enum scap_log_level level, const char *text)
{
	struct stat target, null;
	bool daemon = fstat(STDERR_FILENO, &target) != 0 ||
		      (stat("/dev/null", &null) == 0 && S_ISCHR(target.st_mode) &&
		       target.st_rdev == null.st_rdev);

	if (daemon)
		syslog(level == SCAP_LOG_WARNING ? LOG_WARNING : LOG_NOTICE, "scap: %s", text);
	else
		fprintf(stderr, "%sscap: %s\n", level == SCAP_LOG_WARNING ? "WARNING: " : "", text);
}
