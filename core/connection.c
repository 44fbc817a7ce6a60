/* SPDX-License-Identifier: GPL-2.0-only */
/* A connection's life: its creation and end, its events, and what callbacks ask for it. */
#include "core/stream_detail.h"

#define MAX_SECOND_FIRST_US ((1ULL << 40) - 1)

struct scap_connection *scap_connection_open(struct scap_streams *engine,
					     const union scap_flow_key *key, uint32_t hash)
{
	struct scap_flow_table *table = &engine->connections;

	if (table->count >= engine->config.max_connections) {
		struct scap_flow *victim = scap_flow_table_victim(table);

		engine->totals.evicted += victim->state != SCAP_FLOW_CLOSED;
		scap_connection_end(engine, (struct scap_connection *)victim, SCAP_PHASE_EVICTED);
	}
	/* The table has a spare record for each termination that the host can hold. */
	return (struct scap_connection *)scap_flow_table_insert(table, key, hash, engine->now_ns);
}

void scap_connection_note_sender(struct scap_streams *engine, struct scap_connection *connection,
				 int side)
{
	if (!connection->stream[side].sent_last) {
		connection->quieter_last_ns = connection->flow.last_ns;
		connection->stream[side].sent_last = 1;
		connection->stream[!side].sent_last = 0;
	}
	scap_flow_table_touch(&engine->connections, &connection->flow, engine->now_ns);
}

void scap_connection_announce(struct scap_streams *engine, struct scap_connection *connection,
			      const struct scap_datagram *first)
{
	const struct scap_flow *flow = &connection->flow;
	int side = first->packet.side;
	struct scap_stream *stream = &connection->stream[side];

	if (connection->stream[!side].exists) {
		uint64_t since_us =
			(SCAP_MAX(flow->last_ns, flow->first_ns) - flow->first_ns) / 1000;

		stream->came_second = 1;
		connection->second_first_us = SCAP_MIN(since_us, MAX_SECOND_FIRST_US);
	}
	engine->host->recall(engine, connection);
	engine->host->configure(engine, connection, first);
	stream->exists = 1;
	engine->totals.streams++;
	if (flow->key.protocol == SCAP_PROTO_TCP && !(flow->half[side].flags & SCAP_HALF_SYN) &&
	    !(first->packet.tcp_flags & SCAP_TCP_RST && flow->half[!side].flags & SCAP_HALF_SYN))
		stream->faults_ever |= SCAP_FAULT_NO_HANDSHAKE;
	if (!engine->config.wants_creation)
		return;
	stream->unsettled = 1;
	engine->host->emit(engine,
			   scap_connection_describe(engine, connection, SCAP_EVENT_CREATION, side));
}

static void flush(struct scap_streams *engine, struct scap_detail *detail)
{
	struct scap_stream *stream = scap_detail_stream(detail);
	int64_t sent = detail->connection->flow.half[detail->side].next;

	scap_reassembly_give_up(engine, detail);
	scap_chunk_deliver(engine, detail);
	if (detail->assembled < SCAP_MIN(sent, scap_stream_limit(stream)))
		stream->faults_ever |= SCAP_FAULT_GAP;
}

void scap_connection_end(struct scap_streams *engine, struct scap_connection *connection,
			 enum scap_stream_phase why)
{
	struct scap_flow *flow = &connection->flow;
	struct scap_event *event;

	engine->host->recall(engine, connection);
	for (int i = 0; i < 2; i++) {
		struct scap_detail *detail =
			scap_detail_find(engine, &connection->stream[flow->client ^ i]);

		if (detail)
			flush(engine, detail);
	}
	if (flow->state == SCAP_FLOW_CLOSED)
		why = (flow->half[0].flags | flow->half[1].flags) & SCAP_HALF_RST ? SCAP_PHASE_RST :
										    SCAP_PHASE_FIN;
	event = scap_connection_describe(engine, connection, SCAP_EVENT_TERMINATION, flow->client);
	for (int side = 0; side < 2; side++) {
		struct scap_detail *detail = scap_detail_find(engine, &connection->stream[side]);

		event->stream[side].phase = why;
		if (detail)
			scap_detail_free(engine, detail);
	}
	scap_flow_table_detach(&engine->connections, flow);
	engine->host->emit(engine, event);
}

static uint32_t bounded(int32_t value, uint32_t least, uint32_t most)
{
	return value < (int32_t)least ? least : SCAP_MIN((uint32_t)value, most);
}

static void set_parameter(struct scap_streams *engine, struct scap_connection *connection, int side,
			  enum scap_setting setting, int32_t value)
{
	struct scap_detail *detail =
		scap_detail_get(engine, connection, side, connection->flow.half[side].next);
	struct scap_detail *other = scap_detail_find(engine, &connection->stream[!side]);
	struct scap_stream_parameters *parameters = &detail->parameters;

	detail->stays = true;
	if (setting == SCAP_SETTING_CHUNK_SIZE) {
		parameters->chunk_size = bounded(value, 1, SCAP_STREAM_MAX_CHUNK);
		if (parameters->overlap >= parameters->chunk_size)
			parameters->overlap = parameters->chunk_size / 2;
	} else if (setting == SCAP_SETTING_OVERLAP) {
		parameters->overlap = bounded(value, 0, SCAP_STREAM_MAX_CHUNK);
	} else if (setting == SCAP_SETTING_FLUSH_MS) {
		parameters->flush_ms = bounded(value, 0, ~0U);
	} else {
		parameters->idle_seconds = bounded(value, 1, ~0U);
		if (other)
			other->parameters.idle_seconds = 0;
		connection->flow.self_timed = true;
		scap_flow_table_relist(&engine->connections, &connection->flow);
	}
	scap_timer_arm(engine, detail);
}

static void apply(struct scap_streams *engine, struct scap_connection *connection, int side,
		  enum scap_setting setting, int32_t value)
{
	struct scap_stream *stream = &connection->stream[side];

	if (setting == SCAP_SETTING_CUTOFF) {
		engine->host->recall(engine, connection);
		stream->cutoff = value;
	} else if (setting == SCAP_SETTING_PRIORITY) {
		stream->priority = bounded(value, 0, SCAP_STREAM_PRIORITIES - 1);
		scap_streams_use_priorities(engine, 1U << stream->priority);
	} else if (setting == SCAP_SETTING_STRICT) {
		stream->strict = value != 0;
	} else if (setting == SCAP_SETTING_POLICY) {
		stream->policy = bounded(value, 0, SCAP_OVERLAP_POLICIES - 1);
	} else {
		set_parameter(engine, connection, side, setting, value);
	}
}

void scap_streams_release(struct scap_streams *engine, const struct scap_event *event,
			  const struct scap_request *requests)
{
	struct scap_flow *flow = scap_flow_table_at(&engine->connections, event->connection);
	struct scap_connection *connection = (struct scap_connection *)flow;

	scap_chunk_free(engine, event);
	if (event->type == SCAP_EVENT_CREATION)
		connection->stream[event->side].unsettled = 0;
	if (event->type == SCAP_EVENT_TERMINATION) {
		scap_flow_table_free(&engine->connections, flow);
		return;
	}
	for (int side = 0; side < 2; side++)
		for (int setting = 0; requests[side].changed >> setting && setting < SCAP_SETTINGS;
		     setting++)
			if (requests[side].changed >> setting & 1 && flow->key.ip_version)
				apply(engine, connection, side, setting,
				      requests[side].value[setting]);
}
