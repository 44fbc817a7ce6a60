/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/streams/callback.h"

#include <limits.h>
#include <string.h>

#include "lib/base/system.h"
#include "lib/streams/refusal.h"

struct callback {
	struct scap_client *client;
	const struct scap_event *event;
	struct scap_request *requests;
	struct scap_client_state *state;
	stream_t views[2]; /* by side */
	uint32_t next_packet_at;
	bool keeps;
};

static _Thread_local struct callback *current __attribute__((tls_model("initial-exec")));

static struct timeval timeval_of(uint64_t ns)
{
	return (struct timeval){ (time_t)(ns / SCAP_NS_PER_S),
				 (suseconds_t)(ns % SCAP_NS_PER_S / 1000) };
}

static void fill_header(stream_hdr *hdr, const struct scap_event *event, int side)
{
	const union scap_flow_key *key = &event->key;

	memcpy(hdr->src_addr, key->address[side], sizeof(hdr->src_addr));
	memcpy(hdr->dst_addr, key->address[!side], sizeof(hdr->dst_addr));
	hdr->src_ip = hdr->dst_ip = 0;
	if (key->ip_version == 4) {
		memcpy(&hdr->src_ip, key->address[side], sizeof(hdr->src_ip));
		memcpy(&hdr->dst_ip, key->address[!side], sizeof(hdr->dst_ip));
	}
	hdr->src_port = key->port[side];
	hdr->dst_port = key->port[!side];
	hdr->protocol = key->protocol;
	hdr->direction = side == event->client ? SCAP_TO_SERVER : SCAP_TO_CLIENT;
	hdr->ip_version = key->ip_version;
	memcpy(hdr->vlan, key->vlan, sizeof(hdr->vlan));
	hdr->tunnel_id = key->tunnel_id;
}

static void fill_view(struct callback *callback, int side)
{
	const struct scap_event *event = callback->event;
	const struct scap_stream_snapshot *from = &event->stream[side];
	const struct scap_client_state *state = callback->state;
	stream_t *view = &callback->views[side];

	fill_header(&view->hdr, event, side);
	view->stats = (stream_stats){
		.start = timeval_of(from->first_ns),
		.end = timeval_of(from->last_ns),
		.bytes = from->bytes,
		.bytes_dropped = from->bytes_dropped,
		.bytes_discarded = from->bytes_discarded,
		.bytes_captured = from->bytes - from->bytes_dropped - from->bytes_discarded,
		.pkts = from->packets,
		.pkts_dropped = from->packets_dropped,
		.pkts_discarded = from->packets_discarded,
		.pkts_captured = from->packets - from->packets_dropped - from->packets_discarded,
	};
	view->status = from->phase;
	view->error = from->faults;
	view->data = NULL;
	view->data_len = view->data_repeated = 0;
	view->data_offset = 0;
	view->opposite = event->stream[!side].exists ? &callback->views[!side] : NULL;
	view->cutoff = state->side[side].limit ? (int)state->side[side].limit - 1 : from->cutoff;
	view->priority = from->priority;
	view->chunk_size = (int)from->chunk_size;
	view->chunks = (int)SCAP_MIN(state->chunks[side], INT_MAX);
	view->processing_time = (int)state->processing_us[side];
	view->user_state = state->user_state[side];
	view->worker = event->worker;
}

static void call(struct callback *callback, void (*handler)(stream_t *sd), int side)
{
	uint64_t started = scap_clock_ns(CLOCK_MONOTONIC), spent_us;

	handler(&callback->views[side]);
	/* Counting the microsecond marks passed, so that short callbacks add up to the right sum.
	 */
	spent_us = scap_clock_ns(CLOCK_MONOTONIC) / 1000 - started / 1000;
	callback->state->processing_us[side] =
		(uint32_t)SCAP_MIN(callback->state->processing_us[side] + spent_us, INT_MAX);
}

static void deliver(struct callback *callback, void (*handler)(stream_t *sd))
{
	const struct scap_event *event = callback->event;
	struct scap_client_state *state = callback->state;
	stream_t *view = &callback->views[event->side];
	uint64_t fresh_from = event->data_offset + event->repeated;
	uint32_t fresh_len = event->chunk.len - event->repeated, repeated = event->repeated;
	char *chunk = callback->client->space.chunk_memory + event->chunk.at, *joined;

	/* The chunk may have been built before an earlier callback lowered the cutoff. */
	if (state->side[event->side].limit) {
		if (fresh_from >= (uint64_t)view->cutoff)
			return;
		fresh_len = (uint32_t)SCAP_MIN(fresh_len, (uint64_t)view->cutoff - fresh_from);
	}
	if (state->side[event->side].has_kept &&
	    (joined = scap_kept_join(&callback->client->kept, event, chunk + repeated, fresh_len,
				     &repeated)))
		chunk = joined;
	view->data = chunk;
	view->data_len = (int)(repeated + fresh_len);
	view->data_repeated = (int)repeated;
	view->data_offset = fresh_from - repeated;
	state->chunks[event->side]++;
	view->chunks += view->chunks < INT_MAX;
	call(callback, handler, event->side);
	if (state->side[event->side].has_kept && !callback->keeps)
		scap_kept_forget(&callback->client->kept, event->connection, event->side);
	state->side[event->side].has_kept = callback->keeps;
}

void scap_client_init(struct scap_client *client, const struct scap_settings *settings,
		      const struct scap_event_space *space, struct scap_kept_budget *budget)
{
	client->settings = settings;
	client->space = *space;
	client->kept.budget = budget;
}

void scap_callback_run(struct scap_client *client, const struct scap_event *event,
		       struct scap_request *requests)
{
	void (*handler)(stream_t *) = client->settings->handler[event->type];
	struct callback callback, *outer = current;
	struct scap_client_state *state = &client->space.states[event->connection];

	callback.client = client;
	callback.event = event;
	callback.requests = requests;
	callback.state = state;
	callback.next_packet_at = 0;
	callback.keeps = false;
	if (handler) {
		current = &callback;
		fill_view(&callback, 0);
		fill_view(&callback, 1);
		if (event->type == SCAP_EVENT_DATA)
			deliver(&callback, handler);
		else if (event->stream[event->side].exists)
			call(&callback, handler, event->side);
		if (event->type == SCAP_EVENT_TERMINATION && event->stream[!event->side].exists)
			call(&callback, handler, !event->side);
		current = outer;
		state->user_state[0] = callback.views[0].user_state;
		state->user_state[1] = callback.views[1].user_state;
	}
	if (event->type != SCAP_EVENT_TERMINATION)
		return;
	for (int side = 0; side < 2; side++)
		if (state->side[side].has_kept)
			scap_kept_forget(&client->kept, event->connection, side);
	*state = (struct scap_client_state){ 0 };
}

/* The side that sd is a view of, or -1. */
static int side_of(const stream_t *sd)
{
	if (!current || (sd != &current->views[0] && sd != &current->views[1]))
		return scap_refuse(
			"a stream can only be used inside the callback that was given it");
	return sd == &current->views[1];
}

static int request(int side, enum scap_setting setting, int value)
{
	struct scap_request *asked = &current->requests[side];

	asked->changed |= 1U << setting;
	asked->value[setting] = value;
	return 0;
}

int scap_set_stream_cutoff(scap_t *sc, stream_t *sd, int cutoff)
{
	int side = side_of(sd);

	(void)sc;
	if (side < 0 || scap_check_cutoff(cutoff))
		return -1;
	sd->cutoff = cutoff;
	current->state->side[side].limit = (uint32_t)SCAP_MIN(cutoff, INT_MAX - 1) + 1;
	return request(side, SCAP_SETTING_CUTOFF, cutoff);
}

void scap_discard_stream(scap_t *sc, stream_t *sd)
{
	if (scap_set_stream_cutoff(sc, sd, 0) == 0 && sd->status == SCAP_STREAM_ACTIVE)
		sd->status = SCAP_STREAM_CUTOFF;
}

int scap_set_stream_priority(scap_t *sc, stream_t *sd, int priority)
{
	int side = side_of(sd);

	(void)sc;
	if (side < 0 || scap_check_priority(priority))
		return -1;
	sd->priority = priority;
	return request(side, SCAP_SETTING_PRIORITY, priority);
}

/* What is refused must not depend on the number of workers, so a shard gives what it can. */
static int set_chunk_size(stream_t *sd, int side, size_t size)
{
	const struct scap_client *client = current->client;
	size_t largest = client->space.largest_chunk;

	if (size > SCAP_MAX(largest, client->settings->engine.chunk_memory / 4))
		return scap_refuse("the chunk size is too large for the memory size");
	sd->chunk_size = (int)SCAP_MIN(size, largest);
	return request(side, SCAP_SETTING_CHUNK_SIZE, sd->chunk_size);
}

int scap_set_stream_parameter(scap_t *sc, stream_t *sd, int parameter, int value)
{
	int side = side_of(sd);

	(void)sc;
	if (side < 0 || scap_check_parameter(parameter, value))
		return -1;
	switch (parameter) {
	case SCAP_PARAM_INACTIVITY_TIMEOUT:
		return request(side, SCAP_SETTING_IDLE_SECONDS, value);
	case SCAP_PARAM_CHUNK_SIZE:
		return set_chunk_size(sd, side, (size_t)value);
	case SCAP_PARAM_OVERLAP_SIZE:
		if (value >= sd->chunk_size)
			return scap_refuse("the overlap size must be less than the chunk size");
		return request(side, SCAP_SETTING_OVERLAP, value);
	case SCAP_PARAM_FLUSH_TIMEOUT:
		return request(side, SCAP_SETTING_FLUSH_MS, value);
	case SCAP_PARAM_REASSEMBLY_MODE:
		return request(side, SCAP_SETTING_STRICT, value == SCAP_TCP_STRICT);
	case SCAP_PARAM_POLICY:
		return request(side, SCAP_SETTING_POLICY, value);
	default:
		return scap_refuse("parameter %d is for the whole capture, not for one stream",
				   parameter);
	}
}

static int check_chunk(const stream_t *sd)
{
	if (side_of(sd) < 0)
		return -1;
	return sd->data ? 0 : scap_refuse("only the stream of a data callback has a chunk");
}

int scap_keep_stream_chunk(scap_t *sc, stream_t *sd)
{
	(void)sc;
	if (check_chunk(sd))
		return -1;
	if (!current->keeps && !scap_kept_store(&current->client->kept, current->event, sd))
		return scap_refuse("too much has been kept already");
	current->keeps = true;
	return 0;
}

char *scap_next_stream_packet(stream_t *sd, struct scap_pkthdr *h)
{
	struct scap_logged_packet logged;
	char *at;

	if (check_chunk(sd) || current->next_packet_at >= current->event->packets.len)
		return NULL;
	at = current->client->space.chunk_memory + current->event->packets.at +
	     current->next_packet_at;
	memcpy(&logged, at, sizeof(logged));
	current->next_packet_at += scap_logged_size(logged.captured_len);
	if (h)
		*h = (struct scap_pkthdr){
			timeval_of(logged.time_ns), logged.captured_len, logged.wire_len,
			logged.payload_at,	    logged.payload_len,	 logged.offset
		};
	return at + sizeof(logged);
}
