/* SPDX-License-Identifier: GPL-2.0-only */
#include "kmod/backlog.h"

#include "kmod/wire.h"

static size_t footprint(const struct scap_datagram *datagram)
{
	return ALIGN(sizeof(struct scap_waiting) + datagram->frame.captured_len, sizeof(u64));
}

bool scap_backlog_push(struct scap_backlog *backlog, const struct scap_datagram *datagram, u32 hash)
{
	size_t size = footprint(datagram);
	struct scap_waiting *copy;

	if (!backlog->wraps_at && size > backlog->size - backlog->next_at) {
		if (size > backlog->first_at)
			return false;
		backlog->wraps_at = backlog->next_at;
		backlog->next_at = 0;
	}
	if (backlog->wraps_at && size > backlog->first_at - backlog->next_at)
		return false;
	copy = (struct scap_waiting *)(backlog->memory + backlog->next_at);
	copy->datagram = *datagram;
	copy->datagram.frame.data = copy->bytes;
	copy->datagram.frame.flags &= ~SCAP_FRAME_SCATTERED;
	copy->hash = hash;
	scap_wire_gather(&datagram->frame, 0, copy->bytes, datagram->frame.captured_len);
	backlog->next_at += size;
	WRITE_ONCE(backlog->used, backlog->used + size);
	return true;
}

const struct scap_waiting *scap_backlog_first(const struct scap_backlog *backlog)
{
	return backlog->used ? (const void *)(backlog->memory + backlog->first_at) : NULL;
}

void scap_backlog_pop(struct scap_backlog *backlog)
{
	size_t size = footprint(
		&((struct scap_waiting *)(backlog->memory + backlog->first_at))->datagram);

	backlog->first_at += size;
	WRITE_ONCE(backlog->used, backlog->used - size);
	if (backlog->first_at == backlog->wraps_at)
		backlog->first_at = backlog->wraps_at = 0;
	if (!backlog->used)
		backlog->first_at = backlog->next_at = 0;
}
