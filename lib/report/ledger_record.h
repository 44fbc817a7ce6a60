/* SPDX-License-Identifier: GPL-2.0-only */
/* A ledger record as it waits to be written, and as JSON. */
#ifndef SCAP_REPORT_LEDGER_RECORD_H
#define SCAP_REPORT_LEDGER_RECORD_H

#include "lib/base/community_id.h"
#include "lib/base/json.h"
#include "lib/config/options.h"
#include "lib/report/counters.h"
#include "lib/watchdog/marks.h"

/* A flow that needs more gets another record. */
#define SCAP_MOST_RANGES 6

/* What one side has had skipped for one reason. The payload lies in [from, to). */
struct scap_range {
	int64_t from, to;
	uint64_t bytes;
	uint64_t packets : 56;
	uint64_t reason : 7;
	uint64_t side : 1;
};

/* Why a flow has been deferred, from the least telling. */
enum scap_suspicion {
	SCAP_SUSPICION_NONE,
	SCAP_SUSPICION_COST,
	SCAP_SUSPICION_SOURCE,
	SCAP_SUSPICION_SLOW_PACKET,
};

struct scap_flow_record {
	union scap_flow_key key;
	struct scap_pseudo_ports pseudo_ports;
	struct {
		uint64_t bytes, cost_ns;
		uint32_t packets, offences;
	} deferred;
	uint8_t suspicion; /* without one, deferred is left out */
	uint8_t client;
	bool ongoing;
	uint8_t range_count;
	struct scap_range ranges[SCAP_MOST_RANGES];
};

struct scap_client_record {
	union scap_flow_key key;
	uint64_t cost_ns, marked_ns;
	uint32_t offences;
	bool is_offender;
};

enum scap_record_kind {
	SCAP_RECORD_TIME,
	SCAP_RECORD_PACKETS,
	SCAP_RECORD_OVERFLOW,
	SCAP_RECORD_FLOW,
	SCAP_RECORD_CLIENT
};

/* Only its first size bytes are kept. */
struct scap_ledger_record {
	uint32_t size;
	enum scap_record_kind kind;
	const char *type;
	uint64_t number; /* 0 for none */
	struct scap_span span;
	union {
		struct scap_flow_record flow;
		struct scap_client_record client;
	};
};

/* What a record lists that is owed a second look. */
struct scap_debt {
	uint32_t reasons; /* a bit for each; 0 if nothing is owed */
	uint64_t packets, bytes;
};

struct scap_debt scap_flow_record_debt(const struct scap_flow_record *flow, bool dry_run);
struct scap_debt scap_ledger_record_debt(const struct scap_ledger_record *record, bool dry_run);

/* An assignment would read past the end of a record that has been kept. */
void scap_ledger_record_copy_flow(const struct scap_ledger_record *record,
				  struct scap_flow_record *flow);

/* Writes the array of the ranges whose reasons have their bit set. */
void scap_flow_record_write_ranges(struct scap_json *json, const struct scap_flow_record *flow,
				   uint32_t reasons);

/* Writes one whole line. */
void scap_ledger_record_write(struct scap_json *json, const struct scap_ledger_record *record,
			      const struct scap_options *options, uint64_t run_id);

#endif
