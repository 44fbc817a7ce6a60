/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/watchdog/timer.h"

/* Below the least, page faults and interrupts pass for slow packets. The most bounds poisoning. */
#define LEAST_LOW_NS (1 * SCAP_NS_PER_MS)
#define MOST_LOW_NS (5 * SCAP_NS_PER_MS)
#define HIGH_OVER_LOW 4

/* Below the least, ordinary requests would be dear beside traffic that an engine hardly reads. */
#define LEAST_NS_PER_BYTE 10
#define FIRST_NS_PER_BYTE 100
#define MOST_NS_PER_BYTE 400
#define FIRST_WEIGHT (64 * 1024ULL)
#define REMEMBERED_WEIGHT (256 * 1024 * 1024ULL)
#define DEAR_TIMES 8

#define SAMPLES_PER_UPDATE 4096
#define REMEMBERED_SAMPLES (1 << 20)

static uint64_t draw(struct scap_timer *timer)
{
	struct scap_sip sip = scap_sip_begin(&timer->secret);

	scap_sip_add(&sip, timer->draws++);
	return timer->low_ns + scap_sip_end(&sip, 1) % (timer->high_ns - timer->low_ns + 1);
}

static void set_low(struct scap_timer *timer, uint64_t low_ns)
{
	timer->low_ns = timer->follows_low ? low_ns : SCAP_MIN(low_ns, timer->high_ns);
	if (timer->follows_low)
		timer->high_ns = low_ns * HIGH_OVER_LOW;
}

void scap_timer_init(struct scap_timer *timer, uint64_t low_ns, uint64_t high_ns,
		     const struct scap_hash_secret *secret)
{
	*timer = (struct scap_timer){
		.high_ns = high_ns,
		.learns_low = !low_ns,
		.follows_low = !high_ns,
		.secret = *secret,
		.normal = { FIRST_NS_PER_BYTE * FIRST_WEIGHT, FIRST_WEIGHT },
	};
	set_low(timer, low_ns ? low_ns : MOST_LOW_NS);
	timer->left_ns = draw(timer);
}

bool scap_timer_catches(struct scap_timer *timer, uint64_t cost_ns)
{
	int expiries = 0;

	for (; cost_ns >= timer->left_ns; expiries++) {
		cost_ns -= timer->left_ns;
		timer->left_ns = draw(timer);
	}
	timer->left_ns -= cost_ns;
	return expiries >= 2;
}

/* Twice the power of two that all but one packet in a thousand stay under. */
static uint64_t usual_limit(const struct scap_timer *timer)
{
	uint64_t total = 0, above = 0;
	int bits = 40;

	for (size_t i = 0; i < SCAP_COUNT_OF(timer->costs); i++)
		total += timer->costs[i];
	for (; bits > 0 && (above + timer->costs[bits]) * 1000 <= total; bits--)
		above += timer->costs[bits];
	return 2ULL << bits;
}

void scap_timer_learn_low(struct scap_timer *timer, uint64_t cost_ns)
{
	uint64_t limit_ns;

	timer->costs[64 - __builtin_clzll((uint32_t)cost_ns | 1ULL)]++;
	if (++timer->samples % SAMPLES_PER_UPDATE)
		return;
	limit_ns = usual_limit(timer);
	if (timer->learns_low)
		set_low(timer, SCAP_MIN(SCAP_MAX(limit_ns, LEAST_LOW_NS), MOST_LOW_NS));
	for (size_t i = 0;
	     timer->samples % REMEMBERED_SAMPLES == 0 && i < SCAP_COUNT_OF(timer->costs); i++)
		timer->costs[i] /= 2;
}

void scap_timer_learn_rate(struct scap_timer *timer, const struct scap_effort *packet)
{
	timer->normal.cost_ns += packet->cost_ns;
	timer->normal.weight += packet->weight;
	if (timer->normal.weight >= REMEMBERED_WEIGHT)
		timer->normal =
			(struct scap_effort){ timer->normal.cost_ns / 2, timer->normal.weight / 2 };
}

bool scap_timer_has_learnt(const struct scap_timer *timer)
{
	return timer->samples >= SAMPLES_PER_UPDATE;
}

bool scap_timer_finds_dear(const struct scap_timer *timer, const struct scap_effort *effort)
{
	double normal = (double)timer->normal.cost_ns / (double)timer->normal.weight;

	normal = SCAP_MIN(SCAP_MAX(normal, LEAST_NS_PER_BYTE), MOST_NS_PER_BYTE);
	return (double)effort->cost_ns >= DEAR_TIMES * normal * (double)effort->weight;
}
