/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/app/record.h"

#include <arpa/inet.h>
#include <assert.h>
#include <errno.h>
#include <limits.h>

#include "tools/app/chunk.h"
#include "tools/app/output.h"

#define FORMAT_VERSION 1
#define LONGEST_ESCAPE 6
#define ROOM_FOR_THE_REST 4096

static const char *source_name;
static _Thread_local char
	line[LONGEST_ESCAPE * (RECORD_MAX_STRING_BYTES + PATH_MAX) + ROOM_FOR_THE_REST];

void record_set_source(const char *source)
{
	source_name = source;
}

const char *record_direction_name(int direction)
{
	return direction == SCAP_TO_SERVER ? "to_server" : "to_client";
}

static void add_address(struct scap_json *json, const char *key, int version, const uint8_t *bytes)
{
	char text[INET6_ADDRSTRLEN] = "";

	inet_ntop(version == 6 ? AF_INET6 : AF_INET, bytes, text, sizeof(text));
	scap_json_string(json, key, text);
}

static void add_vlans(struct scap_json *json, const stream_hdr *stream)
{
	size_t count = SCAP_COUNT_OF(stream->vlan);

	while (count && !stream->vlan[count - 1])
		count--;
	if (!count)
		return;
	scap_json_open(json, "vlan", '[');
	/* Outermost first, as in the ledger. */
	while (count--)
		scap_json_number(json, NULL, stream->vlan[count]);
	scap_json_close(json, ']');
}

struct scap_json record_begin(const char *type, const stream_hdr *stream)
{
	struct scap_json json = SCAP_JSON_ON(line);
	bool from_client = stream->direction == SCAP_TO_SERVER;

	scap_json_open(&json, NULL, '{');
	scap_json_number(&json, "version", FORMAT_VERSION);
	scap_json_string(&json, "type", type);
	scap_json_string(&json, "source", source_name);
	scap_json_number(&json, "proto", stream->protocol);
	add_address(&json, "src_ip", stream->ip_version,
		    from_client ? stream->src_addr : stream->dst_addr);
	scap_json_number(&json, "src_port", from_client ? stream->src_port : stream->dst_port);
	add_address(&json, "dst_ip", stream->ip_version,
		    from_client ? stream->dst_addr : stream->src_addr);
	scap_json_number(&json, "dst_port", from_client ? stream->dst_port : stream->src_port);
	add_vlans(&json, stream);
	if (stream->tunnel_id)
		scap_json_number(&json, "tunnel_id", stream->tunnel_id);
	return json;
}

static void add_direction(struct scap_json *json, int direction, const stream_t *sd)
{
	scap_json_open(json, record_direction_name(direction), '{');
	scap_json_number(json, "packets", sd ? sd->stats.pkts : 0);
	scap_json_number(json, "bytes", sd ? sd->stats.bytes : 0);
	if (sd && sd->stats.pkts_dropped)
		scap_json_number(json, "dropped", sd->stats.pkts_dropped);
	if (sd && sd->error) {
		scap_json_open(json, "errors", '[');
		for (int flag = 1; flag <= sd->error; flag <<= 1)
			if (sd->error & flag)
				scap_json_string(json, NULL, scap_error_name(flag));
		scap_json_close(json, ']');
	}
	scap_json_close(json, '}');
}

void record_add_totals(struct scap_json *json, const stream_t *to_server, const stream_t *to_client)
{
	const stream_t *one = to_server ? to_server : to_client;
	const stream_t *other = to_client ? to_client : to_server;

	assert(one && other);
	scap_json_time(json, "start",
		       SCAP_MIN(timeval_ns(one->stats.start), timeval_ns(other->stats.start)));
	scap_json_time(json, "end",
		       SCAP_MAX(timeval_ns(one->stats.end), timeval_ns(other->stats.end)));
	scap_json_string(json, "ended", scap_status_name(other->status));
	add_direction(json, SCAP_TO_SERVER, to_server);
	add_direction(json, SCAP_TO_CLIENT, to_client);
}

void record_write(struct scap_json *json)
{
	scap_json_finish(json);
	if (json->overflowed)
		output_fail(EMSGSIZE);
	else
		output_line(json->text, json->len);
}
