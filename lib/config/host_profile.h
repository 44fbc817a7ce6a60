/* SPDX-License-Identifier: GPL-2.0-only */
/* What an adapter knows of its engine. No user sets any of it. */
#ifndef SCAP_CONFIG_HOST_PROFILE_H
#define SCAP_CONFIG_HOST_PROFILE_H

#include "core/dialect.h"
#include "lib/base/paths.h"

struct scap_host_profile {
	/* The engine's name, which is not owned. Without one there are no default files. */
	const char *program;
	char *spool_dir;		 /* where the spool is by default, or NULL */
	char *log_dir;			 /* where the ledger is by default, or NULL */
	struct scap_paths rules;	 /* the files that the engine has loaded */
	struct scap_paths rule_settings; /* its variables and lists; see lib/triage/settings.h */
	struct scap_dialect dialect;	 /* how it opens tunnels and tells flows apart */
	uint32_t ignored_checksums;	 /* SCAP_FRAME_ANY_ flags */
	uint32_t section_size;	  /* it parses a body by these, and not one that a gap cuts short */
	bool verbatim;		  /* it wants no checksum finished */
	bool logs_packets;	  /* as evidence, so that deliver=auto must merge none */
	bool flushes_by_twos;	  /* it inspects a stream once it has two segments */
	bool gap_ends_parsing;	  /* after one, it reads that direction only as a raw stream */
	bool alerts_after_bypass; /* if it has rules for its decoders */
	bool reports_reloads;	  /* the adapter calls scap_feed_reload_rules() */
	bool checks_only;	  /* it only tests its configuration, and must change nothing */
	bool transient;		  /* it is a program such as tcpdump, whose end is no fault */
};

#endif
