/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/ledger.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/json.h"
#include "lib/base/system.h"

#define FORMAT_VERSION 1
#define BUFFER_SIZE ((size_t)4 << 20)

/* Every range of a flow, and a source whose every byte needs escaping. */
#define MAX_RECORD (4096 + 6 * PATH_MAX)

struct buffer {
	char *text;
	size_t len;
	struct scap_span records;
};

struct scap_ledger {
	const struct scap_options *options;
	scap_log_fn *log;
	sem_t *flush_wanted;
	char *memory;

	pthread_mutex_t lock; /* guards the next three */
	struct buffer filling;
	struct scap_span dropped;
	bool keep_all;

	pthread_mutex_t write_lock; /* guards the rest; taken first */
	char *spare;
	int fd;
	bool failing;
};

struct scap_ledger *scap_ledger_open(const struct scap_options *options, sem_t *flush_wanted,
				     scap_log_fn *log, struct scap_error *error)
{
	struct scap_ledger *ledger = calloc(1, sizeof(*ledger));

	if (!ledger || !(ledger->memory = scap_memory_reserve(2 * BUFFER_SIZE))) {
		free(ledger);
		scap_fail(error, "out of memory");
		return NULL;
	}
	ledger->options = options;
	ledger->log = log;
	ledger->flush_wanted = flush_wanted;
	ledger->filling.text = ledger->memory;
	ledger->spare = ledger->memory + BUFFER_SIZE;
	pthread_mutex_init(&ledger->lock, NULL);
	pthread_mutex_init(&ledger->write_lock, NULL);
	/* Non-blocking, or a pipe that nobody reads would hang the engine. */
	ledger->fd =
		open(options->ledger, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0640);
	if (ledger->fd >= 0)
		return ledger;
	scap_fail(error, "cannot open ledger %s: %m", options->ledger);
	scap_ledger_close(ledger);
	return NULL;
}

void scap_ledger_close(struct scap_ledger *ledger)
{
	if (!ledger)
		return;
	if (ledger->fd >= 0)
		close(ledger->fd);
	pthread_mutex_destroy(&ledger->write_lock);
	pthread_mutex_destroy(&ledger->lock);
	scap_memory_release(ledger->memory, 2 * BUFFER_SIZE);
	free(ledger);
}

void scap_ledger_keep_all(struct scap_ledger *ledger)
{
	if (!ledger)
		return;
	pthread_mutex_lock(&ledger->lock);
	ledger->keep_all = true;
	pthread_mutex_unlock(&ledger->lock);
}

static void begin_record(const struct scap_ledger *ledger, struct scap_json *json, const char *type,
			 const struct scap_span *span)
{
	scap_json_open(json, NULL, '{');
	scap_json_number(json, "version", FORMAT_VERSION);
	scap_json_string(json, "type", type);
	scap_json_string(json, "source", ledger->options->interface);
	scap_json_time(json, "start", span->start_ns);
	/* Rounded up, so that the range still holds its last packet. */
	scap_json_time(json, "end", span->end_ns + 999);
}

static void append(struct scap_ledger *ledger, struct scap_json *json, const struct scap_span *span)
{
	struct buffer *buffer = &ledger->filling;

	scap_json_finish(json);
	pthread_mutex_lock(&ledger->lock);
	while (ledger->keep_all && json->len > BUFFER_SIZE - buffer->len) {
		pthread_mutex_unlock(&ledger->lock);
		scap_ledger_flush(ledger);
		pthread_mutex_lock(&ledger->lock);
	}
	if (json->overflowed || json->len > BUFFER_SIZE - buffer->len) {
		scap_span_add(&ledger->dropped, 1, span->start_ns, span->end_ns);
	} else {
		if (buffer->len < BUFFER_SIZE / 2 && buffer->len + json->len >= BUFFER_SIZE / 2)
			sem_post(ledger->flush_wanted);
		memcpy(buffer->text + buffer->len, json->text, json->len);
		buffer->len += json->len;
		scap_span_add(&buffer->records, 1, span->start_ns, span->end_ns);
	}
	pthread_mutex_unlock(&ledger->lock);
}

static void put_address(struct scap_json *json, const char *name, const union scap_flow_key *key,
			int side)
{
	char address[INET6_ADDRSTRLEN];

	inet_ntop(key->ip_version == 4 ? AF_INET : AF_INET6, key->address[side], address,
		  sizeof(address));
	scap_json_string(json, name, address);
}

static void put_network(struct scap_json *json, const union scap_flow_key *key)
{
	int tags = SCAP_KEY_VLANS;

	while (tags && !key->vlan[tags - 1])
		tags--;
	if (tags) {
		scap_json_open(json, "vlan", '[');
		while (tags--)
			scap_json_number(json, NULL, key->vlan[tags]);
		scap_json_close(json, ']');
	}
	if (key->tunnel_depth)
		scap_json_number(json, "tunnel_id", key->tunnel_id);
}

static void put_key(struct scap_json *json, const union scap_flow_key *key, int client)
{
	scap_json_number(json, "proto", key->protocol);
	put_address(json, "src_ip", key, client);
	scap_json_number(json, "src_port", key->port[client]);
	put_address(json, "dst_ip", key, !client);
	scap_json_number(json, "dst_port", key->port[!client]);
	put_network(json, key);
}

static void put_deferral(struct scap_json *json, const struct scap_watch *watch)
{
	static const char *const reasons[] = { [SCAP_SUSPICION_COST] = "cost",
					       [SCAP_SUSPICION_SOURCE] = "source",
					       [SCAP_SUSPICION_SLOW_PACKET] = "slow-packet" };

	scap_json_open(json, "deferred", '{');
	scap_json_string(json, "reason", reasons[watch->suspicion]);
	scap_json_number(json, "packets", watch->deferred_packets);
	scap_json_number(json, "bytes", watch->deferred_bytes);
	scap_json_number(json, "offences", watch->offences);
	scap_json_number(json, "cost_us", watch->total.cost_ns / 1000);
	scap_json_close(json, '}');
}

static void put_ranges(struct scap_json *json, const struct scap_skip *by_reason,
		       const char *direction)
{
	for (int i = 0; i < SCAP_FLOW_REASONS; i++) {
		const struct scap_skip *skip = &by_reason[i];

		if (!skip->packets && !skip->bytes)
			continue;
		scap_json_open(json, NULL, '{');
		scap_json_string(json, "direction", direction);
		scap_json_string(json, "reason", scap_reason_name(SCAP_FIRST_FLOW_REASON + i));
		scap_json_number(json, "from", (uint64_t)skip->from);
		scap_json_number(json, "to", (uint64_t)skip->to);
		scap_json_number(json, "packets", skip->packets);
		scap_json_number(json, "bytes", skip->bytes);
		scap_json_close(json, '}');
	}
}

void scap_ledger_add_flow(struct scap_ledger *ledger, const struct scap_feed_flow *flow)
{
	const struct scap_span span = { 1, flow->core.first_ns, flow->core.last_ns };
	int client = flow->core.client;
	char text[MAX_RECORD];
	struct scap_json json = SCAP_JSON_ON(text);

	if (!ledger)
		return;
	begin_record(ledger, &json, "flow", &span);
	put_key(&json, &flow->core.key, client);
	if (ledger->options->dry_run)
		scap_json_bool(&json, "dry_run", true);
	scap_json_open(&json, "ranges", '[');
	if (flow->skips) {
		put_ranges(&json, flow->skips->by[client], "to_server");
		put_ranges(&json, flow->skips->by[!client], "to_client");
	}
	scap_json_close(&json, ']');
	if (flow->watch.suspicion)
		put_deferral(&json, &flow->watch);
	if (flow->presence.introductions)
		scap_json_number(&json, "reintroduced", flow->presence.introductions);
	append(ledger, &json, &span);
}

void scap_ledger_add_source(struct scap_ledger *ledger, const struct scap_client *client,
			    enum scap_mark mark, uint64_t time_ns)
{
	const struct scap_span span = { 1, time_ns, time_ns };
	bool offender = mark == SCAP_MARK_OFFENDER;
	char text[MAX_RECORD];
	struct scap_json json = SCAP_JSON_ON(text);

	if (!ledger)
		return;
	begin_record(ledger, &json, "client", &span);
	put_address(&json, "src_ip", &client->key, 0);
	put_network(&json, &client->key);
	scap_json_string(&json, "reason", offender ? "slow-packet" : "cost");
	scap_json_number(&json, "offences", client->offences);
	scap_json_number(&json, "cost_us",
			 (offender ? client->offence_ns : client->effort.cost_ns) / 1000);
	scap_json_time(&json, "marked", scap_clock_ns(CLOCK_REALTIME));
	append(ledger, &json, &span);
}

void scap_ledger_add_span(struct scap_ledger *ledger, const char *type,
			  const struct scap_span *span)
{
	char text[MAX_RECORD];
	struct scap_json json = SCAP_JSON_ON(text);

	if (!ledger || !span->packets)
		return;
	begin_record(ledger, &json, type, span);
	scap_json_number(&json, "packets", span->packets);
	append(ledger, &json, span);
}

/* Returns how many lines did not reach the file. It never leaves half a line in a regular one. */
static uint64_t write_lines(struct scap_ledger *ledger, const char *text, size_t len)
{
	size_t done = 0, whole;
	uint64_t missing = 0;

	while (done < len) {
		ssize_t written = write(ledger->fd, text + done, len - done);

		if (written < 0 && errno == EINTR)
			continue;
		if (written <= 0)
			break;
		done += (size_t)written;
	}
	if (done < len && !ledger->failing)
		scap_log(ledger->log, SCAP_LOG_WARNING,
			 "cannot write ledger %s: %m; dropping records", ledger->options->ledger);
	ledger->failing = done < len;
	for (whole = done; whole && text[whole - 1] != '\n'; whole--)
		continue;
	if (whole < done &&
	    ftruncate(ledger->fd, lseek(ledger->fd, 0, SEEK_CUR) - (off_t)(done - whole)) != 0)
		scap_log(ledger->log, SCAP_LOG_WARNING, "ledger %s has an incomplete line",
			 ledger->options->ledger);
	for (; whole < len; whole++)
		missing += text[whole] == '\n';
	return missing;
}

static bool write_overflow(struct scap_ledger *ledger, const struct scap_span *dropped)
{
	char text[MAX_RECORD];
	struct scap_json json = SCAP_JSON_ON(text);

	begin_record(ledger, &json, "overflow", dropped);
	scap_json_number(&json, "records", dropped->packets);
	scap_json_finish(&json);
	return write_lines(ledger, json.text, json.len) == 0;
}

void scap_ledger_flush(struct scap_ledger *ledger)
{
	struct scap_span dropped;
	struct buffer full;

	if (!ledger)
		return;
	pthread_mutex_lock(&ledger->write_lock);
	pthread_mutex_lock(&ledger->lock);
	full = ledger->filling;
	dropped = ledger->dropped;
	ledger->filling = (struct buffer){ .text = ledger->spare };
	ledger->dropped.packets = 0;
	pthread_mutex_unlock(&ledger->lock);

	ledger->spare = full.text;
	if (full.len)
		scap_span_add(&dropped, write_lines(ledger, full.text, full.len),
			      full.records.start_ns, full.records.end_ns);
	if (dropped.packets && !write_overflow(ledger, &dropped)) {
		pthread_mutex_lock(&ledger->lock);
		scap_span_add(&ledger->dropped, dropped.packets, dropped.start_ns, dropped.end_ns);
		pthread_mutex_unlock(&ledger->lock);
	}
	pthread_mutex_unlock(&ledger->write_lock);
}
