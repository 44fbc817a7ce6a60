/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/source/cut_filter.h"

#include <pthread.h>
#include <string.h>

#include "lib/base/system.h"

struct scap_cut_filter {
	struct scap_cut_table *table;
	pthread_mutex_t lock; /* guards the choice of slots; a slot's owner guards the rest */
	struct {
		uint64_t packets[2], bytes[2];
	} collected[SCAP_CUT_SLOTS];
	uint8_t note[SCAP_CUT_SLOTS];
};

struct scap_cut_filter *scap_cut_filter_adopt(struct scap_cut_table *table,
					      const struct scap_hash_secret *secret,
					      const struct scap_decoder *decoder,
					      struct scap_error *error)
{
	struct scap_cut_filter *filter = scap_memory_reserve(sizeof(*filter));

	if (!filter) {
		scap_fail(error, "out of memory");
		return NULL;
	}
	table->secret = *secret;
	table->link = decoder->link;
	table->dialect = decoder->dialect;
	filter->table = table;
	pthread_mutex_init(&filter->lock, NULL);
	return filter;
}

void scap_cut_filter_close(struct scap_cut_filter *filter)
{
	if (!filter)
		return;
	pthread_mutex_destroy(&filter->lock);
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

int scap_cut_filter_add(struct scap_cut_filter *filter, uint32_t hash,
			const struct scap_cut_entry *entry, uint8_t note)
{
	struct scap_cut_table *table = filter->table;
	int first = (int)scap_cut_first_slot(hash), slot = first;

	pthread_mutex_lock(&filter->lock);
	while (slot < first + SCAP_CUT_WAYS && table->tag[slot])
		slot++;
	if (slot < first + SCAP_CUT_WAYS) {
		fill_entry(&table->entry[slot], entry);
		filter->note[slot] = note;
		table->entries++;
		__atomic_store_n(&table->tag[slot], scap_cut_tag(hash), __ATOMIC_RELEASE);
	} else {
		slot = SCAP_CUT_NO_SLOT;
	}
	pthread_mutex_unlock(&filter->lock);
	return slot;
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
	pthread_mutex_lock(&filter->lock);
	__atomic_store_n(&filter->table->tag[slot], 0, __ATOMIC_SEQ_CST);
	filter->table->entries--;
	scap_cut_filter_collect(filter, slot, counts);
	pthread_mutex_unlock(&filter->lock);
}

void scap_cut_filter_sweep(struct scap_cut_filter *filter, uint64_t *by_note)
{
	for (int slot = 0; slot < SCAP_CUT_SLOTS; slot++) {
		struct scap_cut_counts counts;

		scap_cut_filter_collect(filter, slot, &counts);
		by_note[filter->note[slot]] += counts.packets[0] + counts.packets[1];
	}
}
