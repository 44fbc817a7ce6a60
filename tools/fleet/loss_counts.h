/* SPDX-License-Identifier: GPL-2.0-only */
/* What two sensors have counted, and how their clocks relate. Sensor 0 is A, and 1 is B. */
#ifndef SCAP_TOOLS_FLEET_LOSS_COUNTS_H
#define SCAP_TOOLS_FLEET_LOSS_COUNTS_H

#include "tools/broker/flow_count.h"

/* A round trip between the sensors takes less than this, and their clocks drift less apart. */
#define LOSS_SLACK_NS ((int64_t)SCAP_NS_PER_S)

#define LOSS_MOST_GAPS 128

struct loss_count {
	struct flow_count flow;
	int sensor;
	int64_t start_ns, end_ns; /* by A's clock, once they are aligned */
	bool has_twin;	    /* the other sensor has the one count of this flow that begins alike */
	bool is_translated; /* it has one that begins alike at that time, but in another flow */
};

struct loss_watch {
	int64_t start_ns, end_ns;
	bool is_filtered;
	size_t count;
	struct loss_gap {
		int64_t start_ns, end_ns;
		const char *cause;
	} gaps[LOSS_MOST_GAPS];
	size_t gap_count;
};

/* All zeros at first. */
struct loss_counts {
	struct loss_count *list;
	size_t count, capacity;
	struct loss_watch watches[2];
	int64_t skew_ns;  /* how far B's clock is ahead */
	bool is_unsteady; /* flows disagree on that, as after a clock has been set */
};

/* Both return false if they do not understand the agent. The second is for its result. */
bool loss_counts_add(struct loss_counts *counts, int sensor, const json_t *record);
bool loss_counts_end(struct loss_counts *counts, int sensor, const json_t *result);

/* Puts all times on A's clock, and the counts in order of flow and time. False without memory. */
bool loss_counts_align(struct loss_counts *counts);
void loss_counts_free(struct loss_counts *counts);

#endif
