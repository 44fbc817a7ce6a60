/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The paper's conditions say when the limit may move. How far it moves comes from several
 * intervals and not from the last alone: flow sizes are heavy-tailed, so one interval is noise.
 */
#include "lib/spd/controller.h"

/* Work is in payload bytes, since that is what Snort pays for. These add a packet's own cost. */
#define PACKET_WORK 100.0
#define SKIP_WORK 10.0

/* What is left of the past after each interval. The cost fades sooner, to follow the machine. */
#define KEEP 0.95
#define KEEP_COST 0.85

/* An interval this much heavier than the past may be a new situation. */
#define SURGE 1.5

/* A backlog is worked off over this many intervals, with no more than this share of the time. */
#define DRAIN_INTERVALS 16
#define MOST_DRAIN 0.25

#define HOLD_NS SCAP_NS_PER_S	    /* between lowering the limit and raising it */
#define CALM_NS (2 * SCAP_NS_PER_S) /* for which everything must fit, whatever the past says */

void scap_spd_controller_init(struct scap_spd_controller *controller)
{
	*controller = (struct scap_spd_controller){
		.high = SCAP_SPD_HIGH,
		.low = SCAP_SPD_LOW,
		.room = SCAP_SPD_INTERVAL,
		.limit = SCAP_SPD_NO_LIMIT,
	};
}

void scap_spd_controller_count(struct scap_spd_controller *controller, uint32_t size,
			       uint32_t payload_len, bool inspected)
{
	double work = PACKET_WORK + payload_len;

	scap_spd_histogram_add(&controller->interval.offered, size, work);
	controller->interval.packets++;
	if (inspected)
		controller->interval.inspected_work += work;
	else
		controller->interval.skipped++;
}

static void learn_cost(struct scap_spd_controller *controller, double spent_ns, double keep)
{
	double skip_work = SKIP_WORK * (double)controller->interval.skipped;

	/* Time that went mostly into skipping says nothing of what inspecting would cost. */
	if (controller->interval.inspected_work <= 4 * skip_work && controller->spent_work > 0)
		return;
	controller->spent_ns = keep * controller->spent_ns + spent_ns;
	controller->spent_work =
		keep * controller->spent_work + controller->interval.inspected_work + skip_work;
}

static double time_for(const struct scap_spd_controller *controller,
		       const struct scap_spd_histogram *offered, uint32_t limit)
{
	if (controller->spent_work <= 0)
		return 0;
	return scap_spd_histogram_within(offered, limit) * controller->spent_ns /
	       controller->spent_work;
}

static double expected_load(const struct scap_spd_controller *controller)
{
	if (controller->arrival_ns <= 0)
		return 0;
	return time_for(controller, &controller->offered, controller->limit) /
	       controller->arrival_ns;
}

static uint32_t limit_for(const struct scap_spd_controller *controller, double load)
{
	if (controller->spent_ns <= 0 || controller->spent_work <= 0)
		return SCAP_SPD_NO_LIMIT;
	return scap_spd_histogram_limit_for(&controller->offered, load * controller->arrival_ns *
									  controller->spent_work /
									  controller->spent_ns);
}

static void lower(struct scap_spd_controller *controller, double arrival_ns, double kept_share)
{
	double drain = controller->backlog_ns / (DRAIN_INTERVALS * arrival_ns);
	double target = controller->high * (1 - SCAP_MIN(drain, MOST_DRAIN));
	uint32_t limit;

	/* As in the paper, at least as much is given up as was dropped. */
	if (kept_share < 1)
		target = SCAP_MIN(target, expected_load(controller) * kept_share);
	limit = limit_for(controller, target);
	if (limit < controller->limit) {
		controller->limit = limit;
		controller->since_lowered_ns = 0;
	}
}

/* It aims between the thresholds, so that the next interval calls for no step back. */
static void raise_limit(struct scap_spd_controller *controller, double target)
{
	if (controller->calm_ns >= CALM_NS)
		controller->limit = SCAP_SPD_NO_LIMIT;
	else if (controller->since_lowered_ns >= HOLD_NS &&
		 expected_load(controller) < controller->low)
		controller->limit = SCAP_MAX(controller->limit, limit_for(controller, target));
}

/* Under a limit, a burst that the ring can hold is no reason to forget what has been learnt. */
static bool is_surge(const struct scap_spd_controller *controller, double arrival_ns)
{
	double waiting = controller->backlog_ns / arrival_ns * (double)controller->interval.packets;

	return controller->load > SURGE * expected_load(controller) &&
	       (controller->limit == SCAP_SPD_NO_LIMIT || waiting > controller->room);
}

void scap_spd_controller_adjust(struct scap_spd_controller *controller,
				const struct scap_spd_sample *sample)
{
	double wall_ns = (double)SCAP_MAX(sample->wall_ns, 1);
	double arrival_ns = (double)SCAP_MAX(sample->arrival_ns, 1);
	/* An engine that shares its CPU is saturated at far less than all of it. */
	double spent_ns = sample->saturated ? wall_ns : (double)sample->cpu_ns;
	double use = spent_ns / wall_ns, load = spent_ns / arrival_ns;
	double packets = (double)SCAP_MAX(controller->interval.packets, 1);
	double kept_share = packets / (packets + (double)sample->dropped);
	double middle = (controller->high + controller->low) / 2;
	bool overloaded = sample->dropped || (use > controller->high && load > controller->high);
	bool idle = !overloaded && use < controller->low && load < controller->low;
	bool forgets, fits;
	double keep;

	controller->load = load;
	controller->backlog_ns =
		sample->saturated ? SCAP_MAX(controller->backlog_ns + wall_ns - arrival_ns, 0) : 0;
	forgets = sample->dropped || (overloaded && is_surge(controller, arrival_ns));
	keep = forgets ? 0 : KEEP;
	learn_cost(controller, spent_ns, forgets ? 0 : KEEP_COST);
	/* The dropped packets are taken to have been like the others. */
	scap_spd_histogram_blend(&controller->offered, keep, &controller->interval.offered,
				 1 / kept_share);
	controller->arrival_ns = keep * controller->arrival_ns + arrival_ns;
	fits = time_for(controller, &controller->interval.offered, SCAP_SPD_NO_LIMIT) <
	       middle * arrival_ns;
	controller->calm_ns = fits && !overloaded ? controller->calm_ns + sample->wall_ns : 0;
	controller->since_lowered_ns += sample->wall_ns;

	if (overloaded)
		lower(controller, arrival_ns, kept_share);
	else if (idle || controller->calm_ns >= CALM_NS)
		raise_limit(controller, middle);
	__builtin_memset(&controller->interval, 0, sizeof(controller->interval));
}
