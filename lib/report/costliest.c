/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/report/costliest.h"

#include <stdlib.h>

#include "lib/watchdog/marks.h"

#define HALF_LIFE_MS 2000

static void add(struct scap_tally *tallies, const struct scap_tally *more)
{
	struct scap_tally *least = tallies;
	uint64_t inherited;

	for (struct scap_tally *tally = tallies; tally < tallies + SCAP_TALLIES; tally++) {
		if (scap_key_equal(&tally->key, &more->key)) {
			tally->work += more->work;
			return;
		}
		if (tally->work + tally->inherited < least->work + least->inherited)
			least = tally;
	}
	inherited = least->work + least->inherited;
	*least = *more;
	least->inherited = inherited;
}

void scap_costliest_sample(struct scap_costliest *costliest, const struct scap_flow *flow)
{
	struct scap_tally tally = { flow->key, costliest->unsampled, 0, flow->client };

	add(costliest->flows, &tally);
	tally.key = scap_client_key(&flow->key, flow->client);
	add(costliest->clients, &tally);
	costliest->total += costliest->unsampled;
	costliest->unsampled = 0;
}

static void halve(struct scap_tally *tallies)
{
	for (struct scap_tally *tally = tallies; tally < tallies + SCAP_TALLIES; tally++) {
		tally->work /= 2;
		tally->inherited /= 2;
	}
}

void scap_costliest_age(struct scap_costliest *costliest, uint32_t now_ms)
{
	if (now_ms - costliest->halved_ms < HALF_LIFE_MS)
		return;
	costliest->halved_ms = now_ms;
	costliest->total /= 2;
	halve(costliest->flows);
	halve(costliest->clients);
}

void scap_costliest_merge(struct scap_costliest *sum, const struct scap_costliest *more)
{
	sum->total += more->total;
	for (int i = 0; i < SCAP_TALLIES; i++) {
		if (more->flows[i].work)
			add(sum->flows, &more->flows[i]);
		if (more->clients[i].work)
			add(sum->clients, &more->clients[i]);
	}
}

static int by_work(const void *a, const void *b)
{
	const struct scap_tally *first = a, *second = b;

	return (first->work < second->work) - (first->work > second->work);
}

void scap_costliest_sort(struct scap_costliest *costliest)
{
	qsort(costliest->flows, SCAP_TALLIES, sizeof(struct scap_tally), by_work);
	qsort(costliest->clients, SCAP_TALLIES, sizeof(struct scap_tally), by_work);
}
