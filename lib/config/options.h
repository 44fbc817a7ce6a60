/* SPDX-License-Identifier: GPL-2.0-only */
/* The feed's options. One table serves every adapter, the help text and the reference page. */
#ifndef SCAP_CONFIG_OPTIONS_H
#define SCAP_CONFIG_OPTIONS_H

#include <stdio.h>

#include "lib/base/endpoints.h"
#include "lib/config/host_profile.h"
#include "lib/source/source.h"

#define SCAP_LOWEST_PRIORITY (-3)
#define SCAP_HIGHEST_PRIORITY 3

/* Priorities as indexes: 0 is the lowest. */
#define SCAP_LEVELS (SCAP_HIGHEST_PRIORITY - SCAP_LOWEST_PRIORITY + 1)
#define SCAP_DEFAULT_LEVEL (-SCAP_LOWEST_PRIORITY)

#define SCAP_MAX_PRIORITIES 32
#define SCAP_MAX_THREADS 256
#define SCAP_UNLIMITED UINT64_MAX

enum scap_deliver {
	SCAP_DELIVER_AUTO,
	SCAP_DELIVER_PACKETS,
	SCAP_DELIVER_STREAMS,
	SCAP_DELIVER_GROUPED
};
enum scap_bypass_mode { SCAP_BYPASS_YES, SCAP_BYPASS_NO, SCAP_BYPASS_ALL };
enum scap_balance { SCAP_BALANCE_HOSTS, SCAP_BALANCE_FLOWS };

struct scap_priorities {
	struct {
		int level;
		char *expression;
	} list[SCAP_MAX_PRIORITIES];
	size_t count;
	struct scap_endpoints ports[SCAP_HIGHEST_PRIORITY - SCAP_LOWEST_PRIORITY + 1];
};

/* Strings belong to the struct, and are NULL when unset. Numbers are 0 for "auto". */
struct scap_options {
	char *interface;
	char *bpf_filter;
	char *spool_dir;
	char *archive_dir;
	char *stats_file;
	char *ledger;
	uint64_t backend;
	uint64_t deliver;
	uint64_t balance;
	uint64_t bypass;
	uint64_t threads;
	uint64_t memory;
	uint64_t spool_size;
	uint64_t archive_size, archive_ageing;
	uint64_t spool_delay_ms;
	uint64_t engine_timeout_ms;
	uint64_t watchdog_low_us, watchdog_high_us;
	uint64_t watchdog_share;
	uint64_t watchdog_memory_ms;
	uint64_t cutoff;
	uint64_t head;
	uint64_t renewed_heads;
	uint64_t cutoff_jitter;
	uint64_t promote;
	uint64_t triage_budget, triage_rate;
	uint64_t batch_size;
	uint64_t batch_timeout_ms;
	uint64_t stream_depth;
	uint64_t max_flows;
	uint64_t max_delay_ms;
	uint64_t flow_timeout_ms;
	uint64_t drain_time_ms;
	uint64_t ledger_size, ledger_interval_ms;
	uint64_t eve_rate;
	uint64_t community_seed;
	bool default_stats_file, default_ledger; /* "auto", once settled */
	bool disable_offloading;
	bool watchdog;
	bool dry_run;
	bool mirror;
	bool promiscuous;
	bool kernel_filter;
	bool vlan_tracking, tunnel_tracking;
	bool triage;
	struct scap_priorities priorities;
	struct scap_endpoints never_cut;
	struct scap_paths triage_rules;
	struct scap_host_profile host;
};

void scap_options_init(struct scap_options *options);
void scap_options_free(struct scap_options *options);

/* value is taken as it stands. NULL turns a switch on. */
bool scap_options_set(struct scap_options *options, const char *name, const char *value,
		      struct scap_error *error);

/* Sets each of name=value,name="value, quoted",... */
bool scap_options_parse(struct scap_options *options, const char *text, struct scap_error *error);

/* Checks what no single option shows, and replaces "auto" with numbers. */
bool scap_options_settle(struct scap_options *options, struct scap_error *error);

/* The engine's, less what the tracking options leave out of keys. */
struct scap_dialect scap_options_dialect(const struct scap_options *options);

/* The ring's share of memory. The rest is divided among the workers. */
size_t scap_options_ring_size(const struct scap_options *options);

static inline bool scap_options_always_group(const struct scap_options *options)
{
	return options->deliver == SCAP_DELIVER_STREAMS || options->deliver == SCAP_DELIVER_GROUPED;
}

enum scap_options_style { SCAP_OPTIONS_TEXT, SCAP_OPTIONS_MARKDOWN, SCAP_OPTIONS_MAN };

void scap_options_describe(FILE *out, enum scap_options_style style);

#endif
