/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/app/chunk.h"

struct division {
	struct chunk_pieces *pieces;
	struct chunk_carry *carry;
	const char *next;
	size_t left;
};

uint64_t timeval_ns(struct timeval time)
{
	return (uint64_t)time.tv_sec * SCAP_NS_PER_S + (uint64_t)time.tv_usec * 1000;
}

static void carry_over(struct chunk_carry *carry, size_t len, uint64_t time_ns)
{
	if (carry->count == CHUNK_MAX_CARRIED) {
		carry->packets[carry->count - 1].len += len;
	} else {
		carry->packets[carry->count].time_ns = time_ns;
		carry->packets[carry->count++].len = len;
	}
}

static void place(struct division *division, size_t len, uint64_t time_ns)
{
	struct chunk_pieces *pieces = division->pieces;
	size_t here = SCAP_MIN(len, division->left);

	if (here && pieces->count == CHUNK_MAX_PIECES)
		pieces->list[pieces->count - 1].len += here;
	else if (here)
		pieces->list[pieces->count++] =
			(struct chunk_piece){ division->next, here, time_ns };
	division->next += here;
	division->left -= here;
	if (len > here)
		carry_over(division->carry, len - here, time_ns);
}

void chunk_divide(stream_t *sd, struct chunk_carry *carry, struct chunk_pieces *pieces)
{
	struct division division = { pieces, carry, sd->data, (size_t)sd->data_len };
	/* Any other surplus is from overlapping packets, and would put every later time off. */
	size_t carried = carry->expected || sd->error & SCAP_ERROR_GAP ? carry->count : 0;
	struct scap_pkthdr header;

	pieces->count = carry->count = 0;
	carry->expected = sd->data_len == 0 || sd->data_len >= sd->chunk_size;
	for (size_t i = 0; i < carried; i++)
		place(&division, carry->packets[i].len, carry->packets[i].time_ns);
	while (scap_next_stream_packet(sd, &header))
		place(&division, header.payload_len, timeval_ns(header.ts));
	place(&division, division.left,
	      pieces->count ? pieces->list[pieces->count - 1].time_ns : timeval_ns(sd->stats.end));
}

uint64_t chunk_time_at(const struct chunk_pieces *pieces, const stream_t *sd, uint64_t offset)
{
	size_t low = 0;

	if (!pieces || pieces->count == 0)
		return timeval_ns(sd->stats.end);
	for (size_t high = pieces->count; high - low > 1;) {
		size_t middle = (low + high) / 2;

		if (sd->data_offset + (size_t)(pieces->list[middle].data - sd->data) < offset)
			low = middle;
		else
			high = middle;
	}
	return pieces->list[low].time_ns;
}
