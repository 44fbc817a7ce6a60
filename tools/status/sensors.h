/* SPDX-License-Identifier: GPL-2.0-only */
/* The statistics files that a command line names, as they are at one moment. */
#ifndef SCAP_TOOLS_STATUS_SENSORS_H
#define SCAP_TOOLS_STATUS_SENSORS_H

#include <glob.h>

#include "tools/ctl/record.h"

#define SENSORS_MOST 256

struct sensor {
	const char *path;
	json_t *stats; /* NULL if it cannot be read */
	struct scap_error why_not;
	double age;   /* in seconds */
	bool foreign; /* it was found in another user's directory, where anyone may write anything
		       */
	bool guest;   /* it is foreign, or was found and is a program such as tcpdump */
};

struct sensors {
	struct sensor list[SENSORS_MOST];
	size_t count;
	glob_t found;
};

/* Reads those that sensors keep by default, if any. Says why if it fails; free it in either case.
 */
bool sensors_find(struct sensors *sensors);

/* The same for these files. Without any it finds them, and fails if there is none. */
bool sensors_read(struct sensors *sensors, char *const *paths, int count);

/* Adds the second look's debt to the statistics, but not another user's, who may name any file. */
void sensors_add_debts(struct sensors *sensors);

/* Keeps only the host's own sensors. */
void sensors_drop_guests(struct sensors *sensors);
void sensors_free(struct sensors *sensors);

/* It says that it runs, and has said so lately. */
bool sensor_is_alive(const struct sensor *sensor);

/* Its engine was started on stock capture, since the plugin does not fit. It has no counters. */
bool sensor_has_fallen_back(const struct sensor *sensor);

/* Keeps its statistics in history, by its path. Returns earlier ones to take rates from, or NULL.
 */
const json_t *sensor_remember(json_t *history, const struct sensor *sensor);

const char *sensor_step_name(unsigned long long step);

/* What sensor_print() takes without the costliest flows and sources. */
#define SENSOR_LEAST_LINES 13

/* With rates since earlier, unless that is NULL. It adds the costliest that the lines allow. */
void sensor_print(const struct sensor *sensor, const json_t *earlier, size_t lines);

#endif
