/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/source/cut_filter.h"

#include <string.h>

#include "lib/base/system.h"

struct scap_cut_filter {
	struct scap_cut_table *table;
	/* Whoever has claimed a slot's tag owns its part of these. */
	struct {
		uint64_t packets[2], bytes[2];
	} collected[SCAP_CUT_SLOTS];
	uint8_t note[SCAP_CUT_SLOTS];
};

static uint64_t derive(const struct scap_hash_secret *secret, uint64_t label)
{
	struct scap_sip state = scap_sip_begin(secret);

	/* Two words, which the hash of no flow or pair of hosts has. */
	scap_sip_add(&state, label);
	scap_sip_add(&state, 0);
	return scap_sip_end(&state, 2);
}

struct scap_cut_filter *scap_cut_filter_adopt(struct scap_cut_table *table,
					      const struct scap_hash_secret *secret,
					      const struct scap_decoder *decoder,
					      struct scap_error *error)
{
	struct scap_cut_filter *filter = scap_memory_reserve_small(sizeof(*filter));

	if (!filter) {
		scap_fail(error, "out of memory");
		return NULL;
	}
	for (size_t i = 0; i < SCAP_COUNT_OF(table->secret.addend); i++)
		table->secret.addend[i] = (uint32_t)derive(secret, i);
	table->secret.multiplier = derive(secret, UINT64_MAX) | 1;
	table->link = decoder->link;
	table->dialect = decoder->dialect;
	filter->table = table;
	return filter;
}

void scap_cut_filter_close(struct scap_cut_filter *filter)
{
	scap_memory_release(filter, sizeof(*filter));
}

/* Copies everything but the counters, which the kernel may still be adding to. */
static void fill_entry(struct scap_cut_entry *to, const struct scap_cut_entry *from)
{
	const size_t counters = offsetof(struct scap_cut_side, cut_seq);

	memcpy(to, from, offsetof(struct scap_cut_entry, side));
	for (int side = 0; side < 2; side++)
		memcpy((char *)&to->side[side] + counters,
		       (const char *)&from->side[side] + counters,
		       sizeof(struct scap_cut_side) - counters);
}

int scap_cut_filter_add(struct scap_cut_filter *filter, const struct scap_cut_entry *entry,
			uint8_t note)
{
	struct scap_cut_table *table = filter->table;
	uint32_t hash = scap_cut_hash(&table->secret, &entry->key);
	int first = (int)scap_cut_first_slot(hash);

	for (int slot = first; slot < first + SCAP_CUT_WAYS; slot++) {
		uint32_t tag = SCAP_CUT_FREE;

		if (!__atomic_compare_exchange_n(&table->tag[slot], &tag, SCAP_CUT_CLAIMED, false,
						 __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
			continue;
		fill_entry(&table->entry[slot], entry);
		filter->note[slot] = note;
		__atomic_fetch_add(&table->entries, 1, __ATOMIC_RELAXED);
		__atomic_store_n(&table->tag[slot], scap_cut_tag(hash), __ATOMIC_RELEASE);
		return slot;
	}
	return SCAP_CUT_NO_SLOT;
}

struct scap_cut_entry *scap_cut_filter_entry(struct scap_cut_filter *filter, int slot)
{
	return &filter->table->entry[slot];
}

void scap_cut_filter_collect(struct scap_cut_filter *filter, int slot,
			     struct scap_cut_counts *counts)
{
	for (int i = 0; i < 2; i++) {
		struct scap_cut_side *side = &filter->table->entry[slot].side[i];
		uint64_t packets = __atomic_load_n(&side->packets, __ATOMIC_ACQUIRE);
		uint64_t bytes = __atomic_load_n(&side->bytes, __ATOMIC_ACQUIRE);

		counts->packets[i] = packets - filter->collected[slot].packets[i];
		counts->bytes[i] = bytes - filter->collected[slot].bytes[i];
		counts->next_seq[i] = __atomic_load_n(&side->next_seq, __ATOMIC_RELAXED);
		filter->collected[slot].packets[i] = packets;
		filter->collected[slot].bytes[i] = bytes;
	}
}

void scap_cut_filter_remove(struct scap_cut_filter *filter, int slot,
			    struct scap_cut_counts *counts)
{
	struct scap_cut_table *table = filter->table;

	__atomic_store_n(&table->tag[slot], SCAP_CUT_CLAIMED, __ATOMIC_SEQ_CST);
	__atomic_fetch_sub(&table->entries, 1, __ATOMIC_RELAXED);
	scap_cut_filter_collect(filter, slot, counts);
	__atomic_store_n(&table->tag[slot], SCAP_CUT_FREE, __ATOMIC_RELEASE);
}

void scap_cut_filter_sweep(struct scap_cut_filter *filter, uint64_t *by_note)
{
	for (int slot = 0; slot < SCAP_CUT_SLOTS; slot++) {
		struct scap_cut_counts counts;

		scap_cut_filter_collect(filter, slot, &counts);
		by_note[filter->note[slot]] += counts.packets[0] + counts.packets[1];
	}
}
