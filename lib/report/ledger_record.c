/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/report/ledger_record.h"

#include <string.h>

#include "lib/base/system.h"
#include "lib/report/flow_json.h"

#define FORMAT_VERSION 1

struct scap_debt scap_flow_record_debt(const struct scap_flow_record *flow, bool dry_run)
{
	struct scap_debt debt = { 0 };

	for (int i = 0; i < flow->range_count; i++)
		if (scap_reason_is_owed(flow->ranges[i].reason, dry_run)) {
			debt.reasons |= 1U << flow->ranges[i].reason;
			debt.packets += flow->ranges[i].packets;
			debt.bytes += flow->ranges[i].bytes;
		}
	return debt;
}

struct scap_debt scap_ledger_record_debt(const struct scap_ledger_record *record, bool dry_run)
{
	return record->kind == SCAP_RECORD_FLOW ? scap_flow_record_debt(&record->flow, dry_run) :
						  (struct scap_debt){ 0 };
}

void scap_ledger_record_copy_flow(const struct scap_ledger_record *record,
				  struct scap_flow_record *flow)
{
	memcpy(flow, &record->flow,
	       offsetof(struct scap_flow_record, ranges) +
		       record->flow.range_count * sizeof(*flow->ranges));
}

static void put_deferral(struct scap_json *json, const struct scap_flow_record *flow)
{
	static const char *const reasons[] = { [SCAP_SUSPICION_COST] = "cost",
					       [SCAP_SUSPICION_SOURCE] = "source",
					       [SCAP_SUSPICION_SLOW_PACKET] = "slow-packet" };

	scap_json_open(json, "deferred", '{');
	scap_json_string(json, "reason", reasons[flow->suspicion]);
	scap_json_number(json, "packets", flow->deferred.packets);
	scap_json_number(json, "bytes", flow->deferred.bytes);
	scap_json_number(json, "offences", flow->deferred.offences);
	scap_json_number(json, "cost_us", flow->deferred.cost_ns / 1000);
	scap_json_close(json, '}');
}

static void put_range(struct scap_json *json, const struct scap_range *range, const char *direction)
{
	scap_json_open(json, NULL, '{');
	scap_json_string(json, "direction", direction);
	scap_json_string(json, "reason", scap_reason_name(range->reason));
	scap_json_number(json, "from", (uint64_t)range->from);
	scap_json_number(json, "to", (uint64_t)range->to);
	scap_json_number(json, "packets", range->packets);
	scap_json_number(json, "bytes", range->bytes);
	scap_json_close(json, '}');
}

/* They come in the order of their reasons, whichever was skipped first. */
static void put_ranges(struct scap_json *json, const struct scap_flow_record *flow, int side,
		       const char *direction, uint32_t reasons)
{
	for (int reason = 0; reason < SCAP_REASONS; reason++)
		for (int i = 0; reasons & 1U << reason && i < flow->range_count; i++)
			if (flow->ranges[i].side == side && flow->ranges[i].reason == reason)
				put_range(json, &flow->ranges[i], direction);
}

void scap_flow_record_write_ranges(struct scap_json *json, const struct scap_flow_record *flow,
				   uint32_t reasons)
{
	scap_json_open(json, "ranges", '[');
	put_ranges(json, flow, flow->client, "to_server", reasons);
	put_ranges(json, flow, !flow->client, "to_client", reasons);
	scap_json_close(json, ']');
}

static void put_flow(struct scap_json *json, const struct scap_flow_record *flow,
		     const struct scap_options *options)
{
	uint16_t seed = (uint16_t)options->community_seed;

	scap_json_flow(json, &flow->key, flow->client, seed);
	scap_json_community_ids(json, &flow->key, &flow->pseudo_ports, seed);
	if (flow->ongoing)
		scap_json_bool(json, "ongoing", true);
	if (options->dry_run)
		scap_json_bool(json, "dry_run", true);
	scap_flow_record_write_ranges(json, flow, UINT32_MAX);
	if (flow->suspicion)
		put_deferral(json, flow);
}

static void put_client(struct scap_json *json, const struct scap_client_record *client)
{
	scap_json_client(json, &client->key);
	scap_json_string(json, "reason", client->is_offender ? "slow-packet" : "cost");
	scap_json_number(json, "offences", client->offences);
	scap_json_number(json, "cost_us", client->cost_ns / 1000);
	scap_json_time(json, "marked", client->marked_ns);
}

void scap_ledger_record_write(struct scap_json *json, const struct scap_ledger_record *record,
			      const struct scap_options *options, uint64_t run_id)
{
	scap_json_open(json, NULL, '{');
	scap_json_number(json, "version", FORMAT_VERSION);
	scap_json_string(json, "type", record->type);
	scap_json_string(json, "source", options->interface);
	scap_json_time(json, "start", record->span.start_ns);
	/* Rounded up, so that the range still holds its last packet. */
	scap_json_time(json, "end", record->span.end_ns + 999);
	scap_json_number(json, "run", run_id);
	scap_json_time(json, "written", scap_clock_ns(CLOCK_REALTIME));
	if (record->kind == SCAP_RECORD_PACKETS)
		scap_json_number(json, "packets", record->span.packets);
	else if (record->kind == SCAP_RECORD_OVERFLOW)
		scap_json_number(json, "records", record->span.packets);
	else if (record->kind == SCAP_RECORD_FLOW)
		put_flow(json, &record->flow, options);
	else if (record->kind == SCAP_RECORD_CLIENT)
		put_client(json, &record->client);
	if (record->number)
		scap_json_number(json, "number", record->number);
	scap_json_finish(json);
}
