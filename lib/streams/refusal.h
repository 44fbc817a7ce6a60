/* SPDX-License-Identifier: GPL-2.0-only */
/* How the public API says no: the calling thread's error, and the checks of a caller's values. */
#ifndef SCAP_STREAMS_REFUSAL_H
#define SCAP_STREAMS_REFUSAL_H

#include "lib/base/message.h"

#define SCAP_CANNOT_RESERVE \
	"cannot reserve memory: %m; lower the memory size or SCAP_PARAM_MAX_CONNECTIONS"

struct scap_error *scap_thread_error(void);

/* "return scap_refuse(...)" gives -1, with a message for scap_geterr(). */
#define scap_refuse(...) (scap_fail(scap_thread_error(), __VA_ARGS__), -1)

/* Each returns 0, or refuses. */
int scap_check_parameter(int parameter, int value);
int scap_check_cutoff(int cutoff);
int scap_check_priority(int priority);

#endif
