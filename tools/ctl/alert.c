/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/ctl/alert.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "lib/base/community_id.h"
#include "tools/ctl/moment.h"

#define FAST_STARS "[**] ["
#define SNORT3_MESSAGE "\"msg\" : \""
#define DAY_SECONDS 86400

static uint64_t time_of(const json_t *object, const char *key)
{
	double seconds;

	return moment_parse(record_text(object, key), 0, &seconds) ? moment_ns(seconds) : 0;
}

static bool alert_of_eve(const json_t *event, struct alert *alert)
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

/*
 * Suricata writes a year of four digits. Snort writes one of two with -y, and otherwise none.
 * Snort 3 puts it first, and is told by having no second space after the time.
 */
static uint64_t fast_time(const char *line)
{
	bool is_snort3 = strncmp(strchrnul(line, ' '), "  ", 2) != 0;
	const char *const formats[] = { is_snort3 ? "%y/%m/%d-%T." : "%m/%d/%y-%T.", "%m/%d/%Y-%T.",
					"%m/%d-%T." };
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

/* Snort 3 has one name for both versions of ICMP. */
static void settle_icmp(union scap_flow_key *tuple)
{
	if (tuple->ip_version == 6 && tuple->protocol == IPPROTO_ICMP)
		tuple->protocol = IPPROTO_ICMPV6;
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
	/* Snort 3 has its message in quotes. */
	alert->message_at = (size_t)(bracket + 2 - line) + (bracket[2] == '"');
	read_fast_tuple(bracket, &alert->tuple);
	settle_icmp(&alert->tuple);
	return true;
}

/* The side is src or dst. Its address and port are in one field, or in two. */
static bool set_snort3_endpoint(const json_t *event, union scap_flow_key *tuple, int side)
{
	bool has_port = scap_protocol_has_ports(tuple->protocol);
	char text[64], *colon;

	snprintf(text, sizeof(text), "%s", record_text(event, side ? "dst_ap" : "src_ap"));
	colon = strrchr(text, ':');
	if (!colon) {
		tuple->port[side] = (uint16_t)record_count(event, side ? "dst_port" : "src_port");
		return tuple_set_address(tuple, side,
					 record_text(event, side ? "dst_addr" : "src_addr"));
	}
	*colon = '\0';
	tuple->port[side] = has_port ? (uint16_t)strtoul(colon + 1, NULL, 10) : 0;
	return tuple_set_address(tuple, side, text);
}

static bool alert_of_snort3(const json_t *event, struct alert *alert)
{
	char *end;
	uint64_t gid = strtoull(record_text(event, "rule"), &end, 10);

	*alert = (struct alert){
		.rule = *end == ':' ? gid << 32 | (uint32_t)strtoull(end + 1, NULL, 10) :
				      record_count(event, "gid") << 32 | record_count(event, "sid"),
		.time_ns = fast_time(record_text(event, "timestamp")),
		.is_fast = true,
	};
	alert->tuple.protocol = tuple_protocol(record_text(event, "proto"));
	if (!set_snort3_endpoint(event, &alert->tuple, 0) ||
	    !set_snort3_endpoint(event, &alert->tuple, 1))
		memset(&alert->tuple, 0, sizeof(alert->tuple));
	settle_icmp(&alert->tuple);
	return alert->time_ns;
}

bool alert_of_event(const json_t *event, struct alert *alert)
{
	return alert_of_eve(event, alert) || alert_of_snort3(event, alert);
}

/* Returns the quote before the next field of Snort 3's, or before the closing brace; or NULL. */
static const char *find_message_end(const char *at)
{
	for (; (at = strchr(at, '"')); at++) {
		int len = 0;

		sscanf(at, "\", \"%*32[a-z0-9_]\" :%n", &len);
		if (len || strcmp(at, "\" }\n") == 0 || strcmp(at, "\" }") == 0)
			break;
	}
	return at;
}

json_t *alert_load_json(const char *line)
{
	const char *start = strstr(line, SNORT3_MESSAGE), *end;
	json_t *event = json_loads(line, JSON_ALLOW_NUL, NULL);
	char *rest;

	if (event || !start)
		return event;
	start += strlen(SNORT3_MESSAGE);
	end = find_message_end(start);
	if (!end || asprintf(&rest, "%.*s%s", (int)(start - line), line, end) < 0)
		return NULL;
	event = json_loads(rest, JSON_ALLOW_NUL, NULL);
	json_object_set_new(event, "msg", json_stringn(start, (size_t)(end - start)));
	free(rest);
	return event;
}

bool alert_of_line(const char *line, struct alert *alert)
{
	json_t *event;
	bool is_alert;

	if (*line != '{')
		return alert_of_fast_line(line, alert);
	/* Most of an EVE log is other events. */
	if (!strstr(line, "\"signature_id\"") && !strstr(line, "\"rule\"") &&
	    !strstr(line, "\"sid\""))
		return false;
	event = alert_load_json(line);
	is_alert = strcmp(record_text(event, "event_type"), "alert") == 0 ?
			   alert_of_eve(event, alert) :
			   alert_of_snort3(event, alert);
	json_decref(event);
	return is_alert;
}

int64_t alert_zone_ns(uint64_t time_ns)
{
	time_t seconds = (time_t)(time_ns / SCAP_NS_PER_S);
	struct tm parts;

	return localtime_r(&seconds, &parts) ? parts.tm_gmtoff * (int64_t)SCAP_NS_PER_S : 0;
}
