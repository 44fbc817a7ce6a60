/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/streams/refusal.h"

#include <limits.h>
#include <streamcap/scap.h>

#include "core/stream_event.h"
#include "lib/streams/settings.h"

struct scap_error *scap_thread_error(void)
{
	static _Thread_local struct scap_error error = { "no error" };

	return &error;
}

const char *scap_geterr(scap_t *sc)
{
	(void)sc;
	return scap_thread_error()->text;
}

int scap_check_parameter(int parameter, int value)
{
	static const struct {
		const char *name;
		int least, most;
	} limits[] = {
		[SCAP_PARAM_INACTIVITY_TIMEOUT] = { "the inactivity timeout", 1, INT_MAX },
		[SCAP_PARAM_CHUNK_SIZE] = { "the chunk size", 1, SCAP_STREAM_MAX_CHUNK },
		[SCAP_PARAM_OVERLAP_SIZE] = { "the overlap size", 0, SCAP_STREAM_MAX_CHUNK - 1 },
		[SCAP_PARAM_FLUSH_TIMEOUT] = { "the flush timeout", 0, INT_MAX },
		[SCAP_PARAM_REASSEMBLY_MODE] = { "the reassembly mode", SCAP_TCP_STRICT,
						 SCAP_TCP_FAST },
		[SCAP_PARAM_POLICY] = { "the policy", SCAP_POLICY_BSD, SCAP_POLICY_SOLARIS },
		[SCAP_PARAM_BASE_THRESHOLD] = { "the base threshold", 0, 100 },
		[SCAP_PARAM_OVERLOAD_CUTOFF] = { "the overload cutoff", SCAP_CUTOFF_NONE, INT_MAX },
		[SCAP_PARAM_MAX_CONNECTIONS] = { "the most connections", 1, 1000000000 },
		[SCAP_PARAM_CHECKSUMS] = { "the checksum switch", 0, 1 },
		[SCAP_PARAM_MAX_SHARDS] = { "the most shards", 1, SCAP_MAX_STREAM_SHARDS },
	};

	if ((size_t)parameter >= SCAP_COUNT_OF(limits) || !limits[parameter].name)
		return scap_refuse("there is no parameter %d", parameter);
	if (value < limits[parameter].least || value > limits[parameter].most)
		return scap_refuse("%s must be from %d to %d, not %d", limits[parameter].name,
				   limits[parameter].least, limits[parameter].most, value);
	return 0;
}

int scap_check_cutoff(int cutoff)
{
	return cutoff >= SCAP_CUTOFF_NONE ?
		       0 :
		       scap_refuse("a cutoff must be 0 or more, or SCAP_CUTOFF_NONE, not %d",
				   cutoff);
}

int scap_check_priority(int priority)
{
	return priority >= 0 && priority <= SCAP_MAX_PRIORITY ?
		       0 :
		       scap_refuse("a priority must be from 0 to %d, not %d", SCAP_MAX_PRIORITY,
				   priority);
}
