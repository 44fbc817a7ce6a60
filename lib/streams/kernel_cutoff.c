/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/streams/kernel_cutoff.h"

#include "lib/base/system.h"

#define COLLECT_INTERVAL_MS 100

void scap_kernel_cutoff_add(struct scap_kernel_cutoff *cutoff, struct scap_connection *connection)
{
	const struct scap_flow *flow = &connection->flow;
	struct scap_cut_entry entry = { .key = flow->key };
	int slot;

	if (!cutoff->filter || flow->state == SCAP_FLOW_CLOSED ||
	    (flow->half[0].flags | flow->half[1].flags) & SCAP_HALF_REOPENING)
		return;
	for (int side = 0; side < 2; side++) {
		const struct scap_half *half = &flow->half[side], *other = &flow->half[!side];

		entry.cut[side] = scap_streams_is_cut(cutoff->engine, connection, side);
		/* Far from its numbers, a direction that has not been seen yet passes. */
		entry.side[side].next_seq = scap_half_seq(
			half, half->next + (connection->stream[side].exists ? 0 : INT32_MAX));
		entry.passed_ack[side] = scap_half_seq(other, other->next);
	}
	/* The kernel also drops the bare ACKs of a side that is not cut. */
	if (cutoff->engine->config.wants_packets && !(entry.cut[0] && entry.cut[1]))
		return;
	slot = scap_cut_filter_add(cutoff->filter, &entry, 0);
	if (slot == SCAP_CUT_NO_SLOT)
		return;
	connection->kernel_slot = (uint16_t)(slot + 1);
	cutoff->owner[slot] = flow->number;
	cutoff->entries++;
}

static void book(struct scap_kernel_cutoff *cutoff, struct scap_connection *connection,
		 const struct scap_cut_counts *counts)
{
	for (int side = 0; side < 2; side++) {
		if (scap_streams_is_cut(cutoff->engine, connection, side))
			cutoff->packets += counts->packets[side];
		scap_streams_count_offloaded(cutoff->engine, connection, side,
					     counts->packets[side], counts->bytes[side],
					     counts->next_seq[side]);
	}
}

void scap_kernel_cutoff_remove(struct scap_kernel_cutoff *cutoff,
			       struct scap_connection *connection)
{
	int slot = (int)connection->kernel_slot - 1;
	struct scap_cut_counts counts;

	if (slot < 0)
		return;
	scap_cut_filter_remove(cutoff->filter, slot, &counts);
	book(cutoff, connection, &counts);
	connection->kernel_slot = 0;
	cutoff->owner[slot] = 0;
	cutoff->entries--;
}

void scap_kernel_cutoff_collect(struct scap_kernel_cutoff *cutoff)
{
	if (!cutoff->entries || scap_clock_ms() - cutoff->collected_ms < COLLECT_INTERVAL_MS)
		return;
	cutoff->collected_ms = scap_clock_ms();
	for (int slot = 0; slot < SCAP_CUT_SLOTS; slot++) {
		struct scap_connection *connection;
		struct scap_cut_counts counts;
		const uint8_t *cut;

		if (!cutoff->owner[slot])
			continue;
		connection = (struct scap_connection *)scap_flow_table_at(
			&cutoff->engine->connections, cutoff->owner[slot]);
		scap_cut_filter_collect(cutoff->filter, slot, &counts);
		book(cutoff, connection, &counts);
		/* Once the other side has reached its cutoff too, the next discard makes a new
		 * entry. */
		cut = scap_cut_filter_entry(cutoff->filter, slot)->cut;
		if (cut[0] != scap_streams_is_cut(cutoff->engine, connection, 0) ||
		    cut[1] != scap_streams_is_cut(cutoff->engine, connection, 1))
			scap_kernel_cutoff_remove(cutoff, connection);
	}
}
