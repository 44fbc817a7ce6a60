/* SPDX-License-Identifier: GPL-2.0-only */
/* Writes a feed's events to each EVE log that has alerts. */
#include "suricata-capture-scap/capture.h"

#include "conf.h"
#include "output-json.h"
#include "output.h"
#include "util-buffer.h"
#include "util-logopenfile.h"
#include "util-print.h"
#include "util-proto-name.h"
#include "util-time.h"

#include "lib/report/flow_json.h"

/* This holds any event, and a sensor's name of several thousand bytes. */
#define EVENT_SIZE 32768

/* Suricata adds a newline and a zero. */
#define LINE_END_SIZE 2

struct eve_log {
	const OutputJsonCtx *eve;
	LIST_ENTRY(eve_log) link;
};

/* It is complete before any capture starts, and is emptied after all have finished. */
static LIST_HEAD(, eve_log) logs = LIST_HEAD_INITIALIZER(logs);

static intmax_t sensor_id = -1;

static void put_address(struct scap_json *json, const char *name, const union scap_flow_key *key,
			int side)
{
	char text[JSON_ADDR_LEN] = "";

	/* Suricata has its own way to write IPv6 addresses, and a SIEM may compare them as text. */
	PrintInet(key->ip_version == 4 ? AF_INET : AF_INET6, key->address[side], text,
		  sizeof(text));
	scap_json_string(json, name, text);
}

static void put_flow(struct scap_json *json, const struct scap_flow_record *flow, uint16_t seed)
{
	const union scap_flow_key *key = &flow->key;
	bool has_ports = scap_protocol_has_ports(key->protocol);
	struct scap_community_ids ids;
	char number[JSON_PROTO_LEN];

	scap_json_vlans(json, key);
	put_address(json, "src_ip", key, flow->client);
	if (has_ports)
		scap_json_number(json, "src_port", key->port[flow->client]);
	put_address(json, "dest_ip", key, !flow->client);
	if (has_ports)
		scap_json_number(json, "dest_port", key->port[!flow->client]);
	snprintf(number, sizeof(number), "%u", key->protocol);
	scap_json_string(json, "proto",
			 SCProtoNameValid(key->protocol) ? known_proto[key->protocol] : number);
	scap_json_number(json, "ip_v", key->ip_version);
	scap_community_ids_of_flow(key, &flow->pseudo_ports, seed, &ids);
	if (ids.count)
		scap_json_string(json, "community_id", ids.list[0]);
}

static void put_event(struct scap_json *json, const struct scap_feed_event *event,
		      const struct scap_options *options, const OutputJsonCtx *eve)
{
	char timestamp[64];

	CreateIsoTimeString(scap_engine_time(event->time_ns), timestamp, sizeof(timestamp));
	scap_json_open(json, NULL, '{');
	scap_json_string(json, "timestamp", timestamp);
	if (sensor_id >= 0)
		scap_json_number(json, "sensor_id", (uint64_t)sensor_id);
	scap_json_string(json, "in_iface", options->interface);
	scap_json_string(json, "event_type", "scap");
	/* Each log has a seed of its own, and the event must match the alerts beside it. */
	if (event->type == SCAP_FEED_FLOW)
		put_flow(json, &event->flow,
			 eve->cfg.include_community_id ? eve->cfg.community_id_seed :
							 (uint16_t)options->community_seed);
	if (eve->cfg.include_suricata_version)
		scap_json_string(json, "suricata_version", PROG_VER);
	scap_feed_event_describe(json, "scap", event, options);
	if (eve->file_ctx->sensor_name)
		scap_json_string(json, "host", eve->file_ctx->sensor_name);
	scap_json_close(json, '}');
}

/*
 * OutputJsonBuilderBuffer() would call other plugins, which expect one of Suricata's own threads.
 * With "threaded: yes" this thread gets its file at its first event, so a calm sensor has none.
 */
static bool write_line(LogFileCtx *log, int thread_id, const struct scap_json *json)
{
	LogFileCtx *file = LogFileEnsureExists((ThreadId)thread_id, log);
	MemBuffer *line =
		file ? MemBufferCreateNew(log->prefix_len + (uint32_t)json->len + LINE_END_SIZE) :
		       NULL;

	if (!line)
		return false;
	if (log->prefix)
		MemBufferWriteRaw(line, (const uint8_t *)log->prefix, log->prefix_len);
	MemBufferWriteRaw(line, (const uint8_t *)json->text, (uint32_t)json->len);
	LogFileWrite(file, line);
	MemBufferFree(line);
	/* In a file of their own, no other events would push these out of the buffer. */
	if (file != log && file->type == LOGFILE_TYPE_FILE && file->buffer_size && file->fp)
		LogFileFlush(file);
	return true;
}

static void write_event(void *context, const struct scap_feed_event *event)
{
	static atomic_bool has_warned;
	const struct scap_capture *capture = context;
	const struct eve_log *log;
	char text[EVENT_SIZE];

	LIST_FOREACH (log, &logs, link) {
		struct scap_json json = SCAP_JSON_ON(text);

		put_event(&json, event, scap_feed_options(capture->feed), log->eve);
		/* A file type wants an id for each thread, and no other logs under a stand-in's. */
		if ((json.overflowed ||
		     !write_line(log->eve->file_ctx, capture->clocks[0].stand_in_id, &json)) &&
		    !atomic_exchange(&has_warned, true))
			SCLogWarning("scap: cannot write an event to an EVE log");
	}
}

/* Suricata keeps its own copy private. The last log that names one sets it for all. */
static void read_sensor_id(void)
{
	const SCConfNode *outputs = SCConfGetNode("outputs"), *output;

	TAILQ_FOREACH (output, &outputs->head, next) {
		const SCConfNode *eve = SCConfNodeLookupChild(output, "eve-log");
		const char *id = eve && SCConfNodeChildValueIsTrue(eve, "enabled") ?
					 SCConfNodeLookupChildValue(eve, "sensor-id") :
					 NULL;

		if (id)
			sensor_id = strtoimax(id, NULL, 10);
	}
}

void scap_eve_follow(struct scap_capture *capture)
{
	struct scap_error error;

	if (LIST_EMPTY(&logs))
		return;
	read_sensor_id();
	if (!scap_feed_follow_events(capture->feed, write_event, capture, &error))
		FatalError("scap: %s", error.text);
}

static void forget_log(OutputCtx *output)
{
	struct eve_log *log = output->data;

	if (log)
		LIST_REMOVE(log, link);
	SCFree(log);
	SCFree(output);
}

static OutputInitResult note_log(SCConfNode *settings, OutputCtx *parent)
{
	OutputCtx *output = SCCalloc(1, sizeof(*output));
	struct eve_log *log;

	(void)settings;
	if (!output)
		FatalError("scap: out of memory");
	output->DeInit = forget_log;
	/* A log may list alerts twice. */
	LIST_FOREACH (log, &logs, link)
		if (log->eve == parent->data)
			return (OutputInitResult){ output, true };
	log = SCCalloc(1, sizeof(*log));
	if (!log)
		FatalError("scap: out of memory");
	log->eve = parent->data;
	output->data = log;
	LIST_INSERT_HEAD(&logs, log, link);
	return (OutputInitResult){ output, true };
}

static int log_no_flow(ThreadVars *thread, void *data, Flow *flow)
{
	(void)thread;
	(void)data;
	(void)flow;
	return 0;
}

/*
 * Suricata sets up every module that has a type's name, so a second one for alerts hears of just
 * the logs that have them. A module must be some kind of logger, and one of flows costs no packet.
 */
void scap_eve_register(void)
{
	if (!scap_has_same_log_files()) {
		SCLogWarning("scap: no events in the EVE log: the plugin was built for a Suricata "
			     "that differs in the layout of its log files, as by Redis support");
		return;
	}
	OutputRegisterFlowSubModule(LOGGER_USER, "eve-log", "scap", "eve-log.alert", note_log,
				    log_no_flow, scap_logger_begin_thread, NULL);
}
