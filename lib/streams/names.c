/* SPDX-License-Identifier: GPL-2.0-only */
/* The names of statuses and flags. */
#include <streamcap/scap.h>

#include "core/pieces.h"
#include "core/stream_event.h"

#define SAME(a, b) ((int)(a) == (int)(b))

_Static_assert(SAME(SCAP_STREAM_CUTOFF, SCAP_PHASE_CUTOFF) &&
		       SAME(SCAP_STREAM_FIN, SCAP_PHASE_FIN) &&
		       SAME(SCAP_STREAM_TIMEOUT, SCAP_PHASE_TIMEOUT) &&
		       SAME(SCAP_STREAM_STOPPED, SCAP_PHASE_STOPPED),
	       "statuses differ");
_Static_assert(SAME(SCAP_ERROR_GAP, SCAP_FAULT_GAP) &&
		       SAME(SCAP_ERROR_OVERLAP, SCAP_FAULT_OVERLAP) &&
		       SAME(SCAP_ERROR_TRUNCATED, SCAP_FAULT_TRUNCATED),
	       "error flags differ");
_Static_assert(SAME(SCAP_POLICY_BSD, SCAP_OVERLAP_BSD) &&
		       SAME(SCAP_POLICY_LINUX, SCAP_OVERLAP_LINUX) &&
		       SAME(SCAP_POLICY_SOLARIS, SCAP_OVERLAP_SOLARIS),
	       "policies differ");

const char *scap_status_name(int status)
{
	static const char *const names[] = { "active",	"cutoff",  "fin",    "rst",
					     "timeout", "evicted", "reused", "stopped" };

	return (size_t)status < SCAP_COUNT_OF(names) ? names[status] : "unknown";
}

const char *scap_error_name(int flag)
{
	static const char *const names[] = { "gap",	 "no-handshake", "checksum", "overlap",
					     "sequence", "dropped",	 "truncated" };

	for (size_t bit = 0; bit < SCAP_COUNT_OF(names); bit++)
		if (flag == 1 << bit)
			return names[bit];
	return "unknown";
}
