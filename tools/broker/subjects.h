/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What agents and operators say to each other through NATS (docs/formats.md).
 *
 * An operator publishes a request to scap.ask.SENSOR.RIGHT.USER, with the reply subject
 * scap.answer.USER.SESSION.CALL.SENSOR. Credentials fix RIGHT and USER in the first and SENSOR in
 * the second, so it is the broker that vouches for who speaks and for what they may ask.
 */
#ifndef SCAP_TOOLS_BROKER_SUBJECTS_H
#define SCAP_TOOLS_BROKER_SUBJECTS_H

#include <stdbool.h>
#include <stddef.h>

#include "lib/base/message.h"

#define FLEET_VERSION 1

#define SUBJECT_ASK "scap.ask"
#define SUBJECT_ANSWER "scap.answer"
/* The broker itself answers here, with its record of the fleet's account. */
#define SUBJECT_ROSTER "scap.roster"
#define SUBJECT_SIZE 256

/* Each message of an answer says how many parts have come before it. The last holds the ending. */
#define HEADER_PARTS "Scap-Parts"
#define HEADER_LAST "Scap-Last"

#define FLEET_NAME_SIZE 64
#define FLEET_MOST_MEMBERS 2000
#define FLEET_MOST_CAPTURES 64

#define FLEET_MOST_REQUEST (16 << 10)
#define FLEET_MOST_ANSWER (256 << 10)
#define FLEET_PART_SIZE (128 << 10)

/* No more parts than this are ever on their way, or wait to be read, for one call. */
#define FLEET_MOST_WINDOW 16

#define FLEET_DEFAULT_LEASE_MS 30000
#define FLEET_DEFAULT_WATCH_MS 60000
#define FLEET_DEFAULT_BUDGET_MS 60000
#define FLEET_DEFAULT_INTERVAL_MS 1000
#define FLEET_DEFAULT_IDLE_MS 10000
#define FLEET_LEAST_LEASE_MS 1000
#define FLEET_MOST_LEASE_MS 600000
#define FLEET_LEAST_INTERVAL_MS 100
#define FLEET_MOST_WATCH_MS 86400000
#define FLEET_MOST_BUDGET_MS 3600000
#define FLEET_MOST_SEARCH 256

enum right { RIGHT_STATUS, RIGHT_MEASURE, RIGHT_PACKETS, RIGHTS };

#define ALL_RIGHTS ((1U << RIGHTS) - 1)

const char *right_name(enum right right);

/* Returns RIGHTS for any other text. */
enum right right_of_name(const char *name);

/* Reads "all", or names between commas, into one bit for each right. */
bool rights_parse(const char *text, unsigned int *rights, struct scap_error *error);

/* Whether a sensor or a user may be called so. Such a name is safe in a subject and in a path. */
bool subject_is_name(const char *text);

/* Cuts text up at its dots. Returns false unless it has exactly this many tokens. */
bool subject_split(char *text, char **tokens, size_t count);

#endif
