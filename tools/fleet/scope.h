/* SPDX-License-Identifier: GPL-2.0-only */
/* The captures that a scope such as "dmz-*, core:eth1" stands for. No sensor of it is left out. */
#ifndef SCAP_TOOLS_FLEET_SCOPE_H
#define SCAP_TOOLS_FLEET_SCOPE_H

#include "tools/fleet/session.h"

#define SCOPE_MOST_TARGETS 4096

struct target {
	char sensor[FLEET_NAME_SIZE];
	const char *capture;   /* its name; NULL if the sensor has none to show */
	struct ctl_word label; /* SENSOR:CAPTURE */
	const json_t *about;   /* as its agent describes it */
	struct scap_error why; /* empty unless it cannot be asked */
	bool is_silent;	       /* its agent has not answered */
	bool is_whole_sensor;  /* the scope names no interface of it */
	double expires;	       /* its agent's credentials */
	json_int_t instance;   /* of the agent that has described it */
	struct call *call;     /* for the command to set */
};

/* All zeros is the empty one. It lasts until the session's calls are forgotten. */
struct scope {
	struct target *targets;
	size_t count;
};

/* text is NULL for the whole fleet. */
bool scope_survey(struct scope *scope, struct session *session, const char *text,
		  struct scap_error *error);
void scope_free(struct scope *scope);

/* Both open a session and survey the scope of the options, or say why not and leave nothing open.
 */
bool scope_open(struct scope *scope, struct session *session, const struct fleet_options *options,
		enum right right);
void scope_close(struct scope *scope, struct session *session);

/* Drops each target for which an earlier one of its sensor stands, and labels that as the sensor.
 */
void scope_drop_repeats(struct scope *scope, bool (*stands_for)(const struct target *earlier,
								const struct target *target));

/* Is for scope_drop_repeats(). */
bool target_shares_archive(const struct target *earlier, const struct target *target);

/* Takes the request over, and sends it unless the target cannot be asked. */
void scope_call(const struct scope *scope, struct session *session, struct target *target,
		json_t *request);

/* Returns why it has no whole answer, or NULL. */
const char *target_failure(const struct target *target);

/* Is for a watch that has a result. Returns why it has ended too soon, or an empty text. */
struct scap_error target_early_end(const struct target *target, const struct session *session,
				   const struct fleet_options *options);

/* Takes the record over, adds whose it is, and prints it. */
void target_put_record(const struct target *target, json_t *record);

/* Says that it has failed, on standard error and also in a record if that is wanted. */
void target_tell_failure(const struct target *target, bool json);

#endif
