/* SPDX-License-Identifier: GPL-2.0-only */
/* Chunks that a callback has asked to see again. Each worker keeps those of its own streams. */
#include <stdlib.h>
#include <string.h>

#include "lib/streams/capture.h"

struct scap_kept {
	struct scap_kept *next;
	uint32_t connection;
	int side;
	uint64_t end; /* in the stream */
	uint32_t len;
	char *bytes;
};

static struct scap_kept **find(struct scap_worker *worker, uint32_t connection, int side)
{
	struct scap_kept **link =
		&worker->kept[(connection * 2 + (uint32_t)side) % SCAP_KEPT_BUCKETS];

	while (*link && ((*link)->connection != connection || (*link)->side != side))
		link = &(*link)->next;
	return link;
}

void scap_kept_forget(struct scap_worker *worker, uint32_t connection, int side)
{
	struct scap_kept **link = find(worker, connection, side), *kept = *link;

	if (!kept)
		return;
	*link = kept->next;
	worker->capture->kept_bytes -= sizeof(*kept) + kept->len;
	free(kept->bytes);
	free(kept);
}

static bool extend(struct scap_worker *worker, struct scap_kept *kept, const char *bytes,
		   uint32_t len)
{
	char *larger = realloc(kept->bytes, (size_t)kept->len + len + 1);

	if (!larger)
		return false;
	memcpy(larger + kept->len, bytes, len);
	kept->bytes = larger;
	kept->len += len;
	kept->end += len;
	worker->capture->kept_bytes += len;
	return true;
}

char *scap_kept_join(struct scap_worker *worker, const struct scap_event *event, const char *fresh,
		     uint32_t fresh_len, uint32_t *kept_len)
{
	struct scap_kept *kept = *find(worker, event->connection, event->side);

	if (kept && kept->end == event->data_offset + event->repeated &&
	    extend(worker, kept, fresh, fresh_len)) {
		*kept_len = kept->len - fresh_len;
		return kept->bytes;
	}
	scap_kept_forget(worker, event->connection, event->side);
	return NULL;
}

bool scap_kept_store(struct scap_worker *worker, const struct scap_event *event, const stream_t *sd)
{
	struct scap_kept **link = find(worker, event->connection, event->side), *kept;
	size_t more = *link ? 0 : (size_t)sd->data_len;

	if (sd->data_len > (int)SCAP_STREAM_MAX_CHUNK ||
	    worker->capture->kept_bytes + more > worker->capture->memory_size)
		return false;
	if (*link)
		return true;
	kept = malloc(sizeof(*kept));
	if (!kept)
		return false;
	*kept = (struct scap_kept){ .connection = event->connection,
				    .side = event->side,
				    .end = sd->data_offset };
	if (!extend(worker, kept, sd->data, (uint32_t)sd->data_len)) {
		free(kept);
		return false;
	}
	worker->capture->kept_bytes += sizeof(*kept);
	*link = kept;
	return true;
}
