/* SPDX-License-Identifier: GPL-2.0-only */
/* Describes a connection as it stands, for an event. */
#include "core/stream_detail.h"

bool scap_streams_is_cut(const struct scap_streams *engine,
			 const struct scap_connection *connection, int side)
{
	const struct scap_stream *stream = &connection->stream[side];
	const struct scap_detail *detail = scap_detail_find(engine, stream);

	return stream->exists && stream->cutoff >= 0 &&
	       (detail ? detail->assembled : connection->flow.half[side].next) >= stream->cutoff;
}

static void take_snapshot(const struct scap_streams *engine,
			  const struct scap_connection *connection, int side,
			  struct scap_stream_snapshot *snapshot)
{
	const struct scap_stream *stream = &connection->stream[side];
	const struct scap_detail *detail = scap_detail_find(engine, stream);
	const struct scap_flow *flow = &connection->flow;

	*snapshot = (struct scap_stream_snapshot){
		.first_ns =
			flow->first_ns +
			(stream->came_second ? (uint64_t)connection->second_first_us * 1000 : 0),
		.last_ns = stream->sent_last ? flow->last_ns : connection->quieter_last_ns,
		.bytes = flow->half[side].bytes,
		.bytes_dropped = detail ? detail->bytes_dropped : 0,
		.bytes_discarded = stream->bytes_discarded,
		.packets = flow->half[side].packets,
		.packets_dropped = detail ? detail->packets_dropped : 0,
		.packets_discarded = stream->packets_discarded,
		.cutoff = stream->cutoff,
		.chunk_size =
			(detail ? &detail->parameters : &engine->config.parameters)->chunk_size,
		.priority = stream->priority,
		.phase = scap_streams_is_cut(engine, connection, side) ? SCAP_PHASE_CUTOFF :
									 SCAP_PHASE_ACTIVE,
		.faults = stream->faults_ever,
		.exists = stream->exists,
	};
	/* A stream keeps its start when the clock steps back, and does not end before it. */
	snapshot->last_ns = SCAP_MAX(snapshot->last_ns, snapshot->first_ns);
}

struct scap_event *scap_connection_describe(struct scap_streams *engine,
					    const struct scap_connection *connection,
					    enum scap_event_type type, int side)
{
	struct scap_event *event = &engine->event;

	event->key = connection->flow.key;
	take_snapshot(engine, connection, 0, &event->stream[0]);
	take_snapshot(engine, connection, 1, &event->stream[1]);
	event->chunk = event->packets = (struct scap_block){ 0 };
	event->data_offset = event->repeated = 0;
	event->connection = connection->flow.number;
	event->type = type;
	event->side = (uint8_t)side;
	event->client = connection->flow.client;
	event->worker = connection->worker;
	return event;
}
