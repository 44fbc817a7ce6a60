/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/streams/kept.h"

#include <stdlib.h>
#include <string.h>

struct scap_kept {
	struct scap_kept *next;
	uint32_t connection;
	int side;
	uint64_t end; /* in the stream */
	uint32_t len;
	char *bytes;
};

static struct scap_kept **find(struct scap_kept_chunks *chunks, uint32_t connection, int side)
{
	struct scap_kept **link =
		&chunks->buckets[(connection * 2 + (uint32_t)side) % SCAP_KEPT_BUCKETS];

	while (*link && ((*link)->connection != connection || (*link)->side != side))
		link = &(*link)->next;
	return link;
}

void scap_kept_forget(struct scap_kept_chunks *chunks, uint32_t connection, int side)
{
	struct scap_kept **link = find(chunks, connection, side), *kept = *link;

	if (!kept)
		return;
	*link = kept->next;
	chunks->budget->used -= sizeof(*kept) + kept->len;
	free(kept->bytes);
	free(kept);
}

static bool extend(struct scap_kept_chunks *chunks, struct scap_kept *kept, const char *bytes,
		   uint32_t len)
{
	char *larger = realloc(kept->bytes, (size_t)kept->len + len + 1);

	if (!larger)
		return false;
	memcpy(larger + kept->len, bytes, len);
	kept->bytes = larger;
	kept->len += len;
	kept->end += len;
	chunks->budget->used += len;
	return true;
}

char *scap_kept_join(struct scap_kept_chunks *chunks, const struct scap_event *event,
		     const char *fresh, uint32_t fresh_len, uint32_t *kept_len)
{
	struct scap_kept *kept = *find(chunks, event->connection, event->side);

	if (kept && kept->end == event->data_offset + event->repeated &&
	    extend(chunks, kept, fresh, fresh_len)) {
		*kept_len = kept->len - fresh_len;
		return kept->bytes;
	}
	scap_kept_forget(chunks, event->connection, event->side);
	return NULL;
}

bool scap_kept_store(struct scap_kept_chunks *chunks, const struct scap_event *event,
		     const stream_t *sd)
{
	struct scap_kept **link = find(chunks, event->connection, event->side), *kept;
	size_t more = *link ? 0 : (size_t)sd->data_len;

	if (sd->data_len > (int)SCAP_STREAM_MAX_CHUNK ||
	    chunks->budget->used + more > chunks->budget->limit)
		return false;
	if (*link)
		return true;
	kept = malloc(sizeof(*kept));
	if (!kept)
		return false;
	*kept = (struct scap_kept){ .connection = event->connection,
				    .side = event->side,
				    .end = sd->data_offset };
	if (!extend(chunks, kept, sd->data, (uint32_t)sd->data_len)) {
		free(kept);
		return false;
	}
	chunks->budget->used += sizeof(*kept);
	*link = kept;
	return true;
}
