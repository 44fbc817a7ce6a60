/* SPDX-License-Identifier: GPL-2.0-only */
/* Loads an eBPF program that consults the kernel cutoff table, and attaches it. */
#ifndef SCAP_SOURCE_CUT_PROGRAM_H
#define SCAP_SOURCE_CUT_PROGRAM_H

#include "core/cut_entry.h"
#include "lib/base/message.h"
#include "lib/source/fanout_map.h"

struct scap_cut_program {
	struct scap_cut_table *table;	/* NULL unless loaded, and then the rest is meaningless */
	struct scap_members *members;	/* the socket filter's; NULL for the others */
	struct scap_fanout_map *fanout; /* the fanout program's; NULL for the others */
	int fd;
	int link_fd;  /* XDP's, or -1. The kernel detaches when it closes, also after kill -9. */
	int stub_fd;  /* stands in for a socket filter that is too large to attach */
	int next_fd;  /* of the table through which the stub calls it */
	bool generic; /* XDP runs after the driver, which has no support for it */
};

bool scap_cut_program_attach_socket(struct scap_cut_program *program, int socket_fd,
				    struct scap_error *error);

/* The caller gives it to a fanout group. */
bool scap_cut_program_load_fanout(struct scap_cut_program *program, struct scap_error *error);

/* Again after the interface has been re-created. */
bool scap_cut_program_attach_xdp(struct scap_cut_program *program, const char *interface,
				 struct scap_error *error);

/* Also after a failure to attach. */
void scap_cut_program_close(struct scap_cut_program *program);

#endif
