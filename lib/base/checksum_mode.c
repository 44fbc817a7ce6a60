/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/base/checksum_mode.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "core/frame.h"

#define DIVIDERS " \t\r\n\v\f:"

static uint32_t flag_of(const char *protocol)
{
	if (strcasecmp(protocol, "ip") == 0)
		return SCAP_FRAME_ANY_IP_CHECKSUM;
	if (strcasecmp(protocol, "tcp") == 0)
		return SCAP_FRAME_ANY_TCP_CHECKSUM;
	if (strcasecmp(protocol, "udp") == 0)
		return SCAP_FRAME_ANY_UDP_CHECKSUM;
	/* The feed tests no checksum of ICMP. */
	return strcasecmp(protocol, "icmp") == 0 ? 0 : SCAP_FRAME_ANY_CHECKSUM;
}

/* Once any word turns a test on, Snort makes only the tests that are named. */
uint32_t scap_checksum_mode_ignores(const char *words)
{
	uint32_t named = 0, excluded = 0;
	bool names_any = false;
	char text[4096], *rest;

	snprintf(text, sizeof(text), "%s", words);
	for (const char *word = strtok_r(text, DIVIDERS, &rest); word;
	     word = strtok_r(NULL, DIVIDERS, &rest)) {
		/* "none" is "no" and a word for every protocol, as "all" is. */
		bool negative = strncasecmp(word, "no", 2) == 0;
		uint32_t flag = flag_of(negative ? word + 2 : word);

		named = negative ? named & ~flag : named | flag;
		excluded = negative ? excluded | flag : excluded & ~flag;
		names_any |= !negative;
	}
	return names_any ? SCAP_FRAME_ANY_CHECKSUM & ~named : excluded;
}
