/* SPDX-License-Identifier: GPL-2.0-only */
/* One packet socket with a TPACKET_V3 ring, whose blocks go back to the kernel as soon as read. */
#ifndef SCAP_SOURCE_PACKET_RING_H
#define SCAP_SOURCE_PACKET_RING_H

#include "lib/source/source.h"

/* A block holds a 64 KiB GRO frame. A partly filled one is handed over after the timeout. */
#define SCAP_BLOCK_SIZE (128 * 1024U)
#define SCAP_BLOCK_TIMEOUT_MS 10

/* It belongs to the thread that reads it, and shares no cache line with its neighbours. */
struct scap_packet_ring {
	_Alignas(64) int fd;
	bool restores_tags;
	bool has_seen_tag;
	uint8_t *blocks;
	uint32_t block_count;
	uint32_t block;	     /* the one being read, or the next to be filled */
	uint8_t *next_frame; /* NULL between blocks */
	uint32_t frames_left;
	bool is_ending;
	uint32_t ending_ms;
	uint64_t accepted; /* into the ring, by the kernel's count */
	uint64_t consumed;
	uint64_t counted_ns; /* when the kernel's counts were last read */
	uint64_t last_frame_ns;
	struct scap_ring_losses *losses;
};

/* The socket receives nothing until it is bound. Close it after a failure too. */
bool scap_packet_ring_open(struct scap_packet_ring *ring, const struct scap_interface *interface,
			   size_t size, struct scap_ring_losses *losses, struct scap_error *error);
void scap_packet_ring_close(struct scap_packet_ring *ring);

/* Gives back a block that has been read. Returns whether the reader is between blocks. */
bool scap_packet_ring_release(struct scap_packet_ring *ring);

/* Between blocks. Returns false if the next one is not filled yet. */
bool scap_packet_ring_open_block(struct scap_packet_ring *ring);

/* Returns how many frames of the open block it has taken. */
int scap_packet_ring_take(struct scap_packet_ring *ring, struct scap_frame *frames, int max);

/* Adds what the kernel has dropped since the last call to the losses. */
void scap_packet_ring_count(struct scap_packet_ring *ring);

/*
 * Between blocks, after the socket has been muted. Returns true once nothing more is to be waited
 * for. If the muting has failed and the ring still fills, only the time bounds that.
 */
bool scap_packet_ring_has_ended(struct scap_packet_ring *ring, bool still_fills);

/* Whether the ring is less than a third full. */
bool scap_packet_ring_has_slack(const struct scap_packet_ring *ring);

#endif
