/* SPDX-License-Identifier: GPL-2.0-only */
/* Has the kernel drop streams that are past their cutoff, and keeps their statistics right. */
#include "core/track.h"
#include "lib/streams/capture.h"

void scap_kernel_cutoff_add(scap_t *sc, struct scap_connection *connection)
{
	const struct scap_flow *flow = &connection->flow;
	struct scap_cut_entry entry = { .key = flow->key };
	int slot;

	if (!sc->source->cut_filter || flow->state == SCAP_FLOW_CLOSED ||
	    (flow->half[0].flags | flow->half[1].flags) & SCAP_HALF_REOPENING)
		return;
	for (int side = 0; side < 2; side++) {
		const struct scap_half *half = &flow->half[side], *other = &flow->half[!side];

		entry.cut[side] = scap_streams_is_cut(&sc->engine, connection, side);
		/* Far from its numbers, a direction that has not been seen yet passes. */
		entry.side[side].next_seq = scap_half_seq(
			half, half->next + (connection->stream[side].exists ? 0 : INT32_MAX));
		entry.passed_ack[side] = scap_half_seq(other, other->next);
	}
	/* The kernel also drops the bare ACKs of a side that is not cut. */
	if (sc->config.wants_packets && !(entry.cut[0] && entry.cut[1]))
		return;
	slot = scap_cut_filter_add(sc->source->cut_filter, flow->hash, &entry, 0);
	if (slot == SCAP_CUT_NO_SLOT)
		return;
	connection->kernel_slot = (uint16_t)(slot + 1);
	sc->kernel_owner[slot] = flow->number;
	sc->kernel_entries++;
}

static void book(scap_t *sc, struct scap_connection *connection,
		 const struct scap_cut_counts *counts)
{
	for (int side = 0; side < 2; side++) {
		if (scap_streams_is_cut(&sc->engine, connection, side))
			sc->packets_kernel += counts->packets[side];
		scap_streams_count_offloaded(&sc->engine, connection, side, counts->packets[side],
					     counts->bytes[side], counts->next_seq[side]);
	}
}

void scap_kernel_cutoff_remove(scap_t *sc, struct scap_connection *connection)
{
	int slot = (int)connection->kernel_slot - 1;
	struct scap_cut_counts counts;

	if (slot < 0)
		return;
	scap_cut_filter_remove(sc->source->cut_filter, slot, &counts);
	book(sc, connection, &counts);
	connection->kernel_slot = 0;
	sc->kernel_owner[slot] = 0;
	sc->kernel_entries--;
}

void scap_kernel_cutoff_collect(scap_t *sc)
{
	for (int slot = 0; slot < SCAP_CUT_SLOTS; slot++) {
		struct scap_connection *connection;
		struct scap_cut_counts counts;
		const uint8_t *cut;

		if (!sc->kernel_owner[slot])
			continue;
		connection = (struct scap_connection *)scap_flow_table_at(&sc->engine.connections,
									  sc->kernel_owner[slot]);
		scap_cut_filter_collect(sc->source->cut_filter, slot, &counts);
		book(sc, connection, &counts);
		/* Once the other side has reached its cutoff too, the next discard makes a new
		 * entry. */
		cut = scap_cut_filter_entry(sc->source->cut_filter, slot)->cut;
		if (cut[0] != scap_streams_is_cut(&sc->engine, connection, 0) ||
		    cut[1] != scap_streams_is_cut(&sc->engine, connection, 1))
			scap_kernel_cutoff_remove(sc, connection);
	}
}

void scap_kernel_cutoff_finish(scap_t *sc)
{
	if (sc->source->cut_filter)
		scap_cut_filter_sweep(sc->source->cut_filter, &sc->packets_straggling);
}
