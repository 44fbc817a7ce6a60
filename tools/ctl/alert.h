/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads an alert: an event of Suricata's EVE log or of Snort 3's alert_json, or a line of a fast
 * log. */
#ifndef SCAP_TOOLS_CTL_ALERT_H
#define SCAP_TOOLS_CTL_ALERT_H

#include "tools/ctl/tuple.h"

struct alert {
	uint64_t rule;		   /* the generator's id above the signature's */
	union scap_flow_key tuple; /* all zeros if it names no addresses */
	/* A fast log names no time zone, so its times are read as UTC. So it is with alert_json. */
	uint64_t time_ns;
	uint64_t flow_start_ns; /* 0 if it is not told */
	bool is_fast, is_at_timeout;
	size_t message_at; /* in a fast line */
};

/* Takes any EVE event, or an alert of Snort 3. Returns false if it has no time. */
bool alert_of_event(const json_t *event, struct alert *alert);

/* Parses a line of JSON, even one in which Snort 3 has left a message's quotes bare. Or NULL. */
json_t *alert_load_json(const char *line);

/* Takes a line of any of these logs. Returns false if it is no alert. */
bool alert_of_line(const char *line, struct alert *alert);

/* Returns how far the local clock is ahead of UTC at this time. */
int64_t alert_zone_ns(uint64_t time_ns);

#endif
