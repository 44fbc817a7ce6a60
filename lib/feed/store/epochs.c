/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/store/epochs.h"

/* Makes one epoch of each run of so many. */
static void join(struct scap_epochs *epochs, uint32_t run)
{
	for (uint32_t i = 0; i < epochs->count; i++) {
		const struct scap_epoch from = epochs->all[i];
		struct scap_epoch *to = &epochs->all[i / run];

		if (i % run == 0) {
			*to = from;
			continue;
		}
		to->start_ns = SCAP_MIN(to->start_ns, from.start_ns);
		for (int wait = 0; wait < SCAP_WAITS; wait++)
			to->packets[wait] += from.packets[wait];
	}
	epochs->count = (epochs->count + run - 1) / run;
}

void scap_epochs_add(struct scap_epochs *epochs, uint64_t number, uint64_t time_ns,
		     enum scap_wait wait)
{
	struct scap_epoch *last;

	if (!epochs->is_open) {
		if (epochs->count == SCAP_MOST_EPOCHS)
			join(epochs, 2);
		epochs->all[epochs->count++] = (struct scap_epoch){ number, time_ns, { 0 } };
		epochs->is_open = true;
	}
	last = &epochs->all[epochs->count - 1];
	last->start_ns = SCAP_MIN(last->start_ns, time_ns);
	last->packets[wait]++;
}

uint64_t *scap_epochs_counts_of(struct scap_epochs *epochs, uint64_t number)
{
	uint32_t low = 0, high = epochs->count - 1;

	while (low < high) {
		uint32_t middle = high - (high - low) / 2;

		if (epochs->all[middle].first_number <= number)
			low = middle;
		else
			high = middle - 1;
	}
	return epochs->all[low].packets;
}

void scap_epochs_write_off(struct scap_epochs *epochs, enum scap_wait wait, uint64_t packets)
{
	join(epochs, SCAP_MOST_EPOCHS);
	epochs->all[0].packets[wait] -= packets;
}

void scap_epochs_tick(struct scap_epochs *epochs)
{
	uint32_t kept = 0;

	for (uint32_t i = 0; i < epochs->count; i++) {
		uint64_t packets = 0;

		for (int wait = 0; wait < SCAP_WAITS; wait++)
			packets += epochs->all[i].packets[wait];
		if (packets)
			epochs->all[kept++] = epochs->all[i];
	}
	epochs->count = kept;
	epochs->is_open = false;
}

const struct scap_epoch *scap_epochs_oldest(const struct scap_epochs *epochs, enum scap_wait wait)
{
	for (uint32_t i = 0; i < epochs->count; i++)
		if (epochs->all[i].packets[wait])
			return &epochs->all[i];
	return NULL;
}
