/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Keeps a mapped file that shrinks, or whose disk fails, from killing the process. Reading such a
 * page raises SIGBUS. While a file is guarded, a handler puts zeros in the page's place and notes
 * the failure. Any other SIGBUS goes where it would have gone.
 */
#ifndef SCAP_SOURCE_FILE_GUARD_H
#define SCAP_SOURCE_FILE_GUARD_H

#include <stdatomic.h>

#include "core/port.h"

struct scap_guarded {
	uint8_t *bytes;
	size_t len;
	size_t page_size;
	atomic_bool failed;
};

/* What one thread has to put back. */
struct scap_file_guard {
	struct scap_guarded *mapping;
	struct scap_file_guard *outer;
	bool was_blocked;
	atomic_bool owes_thread, owes_process; /* a signal came that should have stayed pending */
};

/* False while a handler that the program set over the guard's is in place. */
bool scap_file_guard_is_available(void);

/* These two enclose all that the calling thread reads of the mapping. */
void scap_file_guard_enter(struct scap_file_guard *guard, struct scap_guarded *mapping);
void scap_file_guard_leave(const struct scap_file_guard *guard);

#endif
