/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/reinspect/replay.h"

#include <string.h>

#include "core/checksum.h"
#include "tools/ctl/capture_file.h"
#include "tools/reinspect/pause.h"

static bool start(struct replay *replay, int datalink)
{
	if (!engine_start(replay->engine, replay->midstream))
		return false;
	replay->datalink = datalink;
	capture_file_put_section(replay->engine->child.input, NULL);
	capture_file_put_interface(replay->engine->child.input, "archive", datalink);
	return true;
}

bool replay_packet(struct replay *replay, int datalink, const struct scap_frame *frame,
		   const struct scap_packet *packet)
{
	static uint8_t copy[SCAP_ARCHIVE_MOST_FRAME];
	struct scap_frame given = *frame;

	if (!replay->packets && !start(replay, datalink))
		return false;
	replay->packets++;
	if (datalink != replay->datalink)
		return ctl_say(
			"the packets are of two link types, and an engine reads only one; choose "
			"with --source or a time");
	/* As the live capture does, or the engine would take the host's own packets for corrupt. */
	if (frame->flags & SCAP_FRAME_CHECKSUM_UNFINISHED && frame->captured_len <= sizeof(copy)) {
		given.data = memcpy(copy, frame->data, frame->captured_len);
		given.flags = 0;
		scap_checksum_finish(copy, frame->captured_len, packet);
	}
	capture_file_put_packet(replay->engine->child.input, 0, &given, NULL);
	return !ferror(replay->engine->child.input);
}

bool replay_visit(void *context, const struct scap_archive_origin *origin,
		  const struct scap_archive_record *record, const struct scap_packet *packet)
{
	struct replay *replay = context;

	if (replay->plan && !plan_takes(replay->plan, record, packet))
		return !pause_is_told_to_end();
	return replay_packet(replay, origin->datalink, &record->frame, packet);
}

bool replay_finish(struct replay *replay, bool is_whole)
{
	if (!replay->packets)
		return is_whole;
	return child_finish(&replay->engine->child, is_whole) &&
	       engine_confirm(replay->engine, replay->packets);
}
