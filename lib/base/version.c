/* SPDX-License-Identifier: GPL-2.0-only */
#include <streamcap/scap.h>

const char *scap_version(void)
{
	return SCAP_VERSION;
}
