/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/ctl/alert.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "lib/base/community_id.h"
#include "tools/ctl/moment.h"

#define FAST_STARS "[**] ["
#define DAY_SECONDS 86400

static uint64_t time_of(const json_t *object, const char *key)
{
	double seconds;

	return moment_parse(record_text(object, key), 0, &seconds) ? moment_ns(seconds) : 0;
}

bool alert_of_event(const json_t *event, struct alert *alert)
{
	const json_t *rule = json_object_get(event, "alert"),
		     *flow = json_object_get(event, "flow");
	union scap_flow_key *tuple = &alert->tuple;

	*alert = (struct alert){
		.rule = record_count(rule, "gid") << 32 | record_count(rule, "signature_id"),
		.time_ns = time_of(event, "timestamp"),
		.flow_start_ns = time_of(flow, "start"),
		.is_at_timeout = strstr(record_text(event, "pkt_src"), "flow timeout"),
	};
	tuple->port[0] = (uint16_t)record_count(event, "src_port");
	tuple->port[1] = (uint16_t)record_count(event, "dest_port");
	tuple->protocol = tuple_protocol(record_text(event, "proto"));
	if (!tuple_set_address(tuple, 0, record_text(event, "src_ip")) ||
	    !tuple_set_address(tuple, 1, record_text(event, "dest_ip")))
		memset(tuple, 0, sizeof(*tuple));
	return alert->time_ns;
}

/* Suricata writes a year of four digits. Snort writes one of two with -y, and otherwise none. */
static uint64_t fast_time(const char *line)
{
	static const char *const formats[] = { "%m/%d/%y-%T.", "%m/%d/%Y-%T.", "%m/%d-%T." };
	time_t now = time(NULL), seconds;
	const char *rest = NULL;
	struct tm parts;
	size_t format;

	for (format = 0; !rest && format < SCAP_COUNT_OF(formats); format++)
		rest = strptime(line, formats[format], gmtime_r(&now, &parts));
	if (!rest)
		return 0;
	seconds = timegm(&parts);
	if (format == SCAP_COUNT_OF(formats) && seconds > now + DAY_SECONDS) {
		parts.tm_year--;
		seconds = timegm(&parts);
	}
	return (uint64_t)seconds * SCAP_NS_PER_S + strtoull(rest, NULL, 10) % 1000000 * 1000;
}

/* Neither engine puts brackets around an IPv6 address, and Snort leaves out some ports. */
static bool set_endpoint(union scap_flow_key *tuple, int side, char *text, bool has_port)
{
	char *colon = strrchr(text, ':');

	if (has_port && colon) {
		*colon = '\0';
		if (tuple_set_address(tuple, side, text)) {
			tuple->port[side] = (uint16_t)strtoul(colon + 1, NULL, 10);
			return true;
		}
		*colon = ':';
	}
	return tuple_set_address(tuple, side, text) ||
	       (!has_port && colon && (*colon = '\0', tuple_set_address(tuple, side, text)));
}

/* It is read from the line's end, so that a rule's message cannot pose as the tuple. */
static void read_fast_tuple(const char *line, union scap_flow_key *tuple)
{
	const char *brace = strrchr(line, '{');
	char protocol[16], ends[2][64];

	if (!brace || sscanf(brace, "{%15[^}]} %63s -> %63s", protocol, ends[0], ends[1]) != 3)
		return;
	tuple->protocol = tuple_protocol(protocol);
	for (int side = 0; side < 2; side++)
		if (!set_endpoint(tuple, side, ends[side],
				  scap_protocol_has_ports(tuple->protocol))) {
			memset(tuple, 0, sizeof(*tuple));
			return;
		}
}

static bool alert_of_fast_line(const char *line, struct alert *alert)
{
	const char *stars = strstr(line, FAST_STARS), *bracket;
	char *end;

	*alert = (struct alert){ .time_ns = fast_time(line), .is_fast = true };
	if (!stars || !alert->time_ns)
		return false;
	alert->rule = strtoull(stars + strlen(FAST_STARS), &end, 10) << 32;
	bracket = strstr(end, "] ");
	if (*end != ':' || !bracket)
		return false;
	alert->rule |= (uint32_t)strtoull(end + 1, NULL, 10);
	alert->message_at = (size_t)(bracket + 2 - line);
	read_fast_tuple(bracket, &alert->tuple);
	return true;
}

bool alert_of_line(const char *line, struct alert *alert)
{
	json_t *event;
	bool is_alert;

	if (*line != '{')
		return alert_of_fast_line(line, alert);
	/* Most of an EVE log is other events. */
	if (!strstr(line, "\"signature_id\""))
		return false;
	event = json_loads(line, JSON_ALLOW_NUL, NULL);
	is_alert = strcmp(record_text(event, "event_type"), "alert") == 0 &&
		   alert_of_event(event, alert);
	json_decref(event);
	return is_alert;
}

int64_t alert_zone_ns(uint64_t time_ns)
{
	time_t seconds = (time_t)(time_ns / SCAP_NS_PER_S);
	struct tm parts;

	return localtime_r(&seconds, &parts) ? parts.tm_gmtoff * (int64_t)SCAP_NS_PER_S : 0;
}
