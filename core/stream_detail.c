/* SPDX-License-Identifier: GPL-2.0-only */
/* Gives details out and takes them back, and lists those that hold waiting memory. */
#include "core/stream_detail.h"

struct scap_detail *scap_detail_get(struct scap_streams *engine, struct scap_connection *connection,
				    int side, int64_t assembled)
{
	struct scap_detail *detail;

	if (connection->stream[side].detail)
		return scap_detail_find(engine, &connection->stream[side]);
	detail = engine->free_details;
	if (detail)
		engine->free_details = detail->newer;
	else
		detail = &engine->details[engine->details_used++];
	*detail = (struct scap_detail){
		.connection = connection,
		.side = (uint8_t)side,
		.assembled = assembled,
		.parameters = engine->config.parameters,
	};
	detail->parameters.idle_seconds = 0;
	connection->stream[side].detail = (uint32_t)(detail - engine->details) + 1;
	return detail;
}

void scap_detail_forget_holder(struct scap_streams *engine, struct scap_detail *detail)
{
	struct scap_detail *older = detail->older_holder, *newer = detail->newer_holder;

	if (!scap_detail_is_holder(engine, detail))
		return;
	*(older ? &older->newer_holder : &engine->oldest_holder) = newer;
	*(newer ? &newer->older_holder : &engine->newest_holder) = older;
	detail->older_holder = detail->newer_holder = NULL;
}

void scap_detail_note_holder(struct scap_streams *engine, struct scap_detail *detail)
{
	scap_detail_forget_holder(engine, detail);
	detail->older_holder = engine->newest_holder;
	*(detail->older_holder ? &detail->older_holder->newer_holder : &engine->oldest_holder) =
		detail;
	engine->newest_holder = detail;
}

void scap_detail_free(struct scap_streams *engine, struct scap_detail *detail)
{
	scap_timer_cancel(engine, detail);
	scap_detail_forget_holder(engine, detail);
	scap_pieces_clear(&detail->early, &engine->waiting);
	if (detail->carry)
		scap_pool_free(&engine->waiting, detail->carry);
	scap_detail_stream(detail)->detail = 0;
	detail->newer = engine->free_details;
	engine->free_details = detail;
}
