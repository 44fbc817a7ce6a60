/* SPDX-License-Identifier: GPL-2.0-only */
/* What passes between the stream engine and its client. It holds offsets, never pointers. */
#ifndef SCAP_CORE_STREAM_EVENT_H
#define SCAP_CORE_STREAM_EVENT_H

#include "core/packet.h"

#define SCAP_STREAM_PRIORITIES 16
#define SCAP_STREAM_MAX_CHUNK (1U << 24)

/* These two have the values of the public enums, which lib/streams/names.c checks. */
enum scap_stream_phase {
	SCAP_PHASE_ACTIVE,
	SCAP_PHASE_CUTOFF,
	SCAP_PHASE_FIN,
	SCAP_PHASE_RST,
	SCAP_PHASE_TIMEOUT,
	SCAP_PHASE_EVICTED,
	SCAP_PHASE_REUSED,
	SCAP_PHASE_STOPPED,
};

enum {
	SCAP_FAULT_GAP = 1 << 0,
	SCAP_FAULT_NO_HANDSHAKE = 1 << 1,
	SCAP_FAULT_CHECKSUM = 1 << 2,
	SCAP_FAULT_OVERLAP = 1 << 3,
	SCAP_FAULT_SEQUENCE = 1 << 4,
	SCAP_FAULT_DROPPED = 1 << 5,
	SCAP_FAULT_TRUNCATED = 1 << 6,
};

enum scap_event_type { SCAP_EVENT_CREATION, SCAP_EVENT_DATA, SCAP_EVENT_TERMINATION };

/* One direction, as it stood when the event was made. */
struct scap_stream_snapshot {
	uint64_t first_ns, last_ns;
	uint64_t bytes, bytes_dropped, bytes_discarded;
	uint32_t packets, packets_dropped, packets_discarded;
	int32_t cutoff;
	uint32_t chunk_size;
	uint8_t priority;
	uint8_t phase;
	uint8_t faults;
	bool exists;
};

/* A piece of chunk memory. There is none while size is 0. */
struct scap_block {
	uint64_t at;
	uint32_t size;
	uint32_t len;
};

/* In an event's packet block, each frame follows one of these, and is padded to 8 bytes. */
struct scap_logged_packet {
	uint64_t time_ns;
	int64_t offset;
	uint32_t captured_len, wire_len;
	uint32_t payload_at, payload_len;
};

/* A termination is for both sides. */
struct scap_event {
	union scap_flow_key key;
	struct scap_stream_snapshot stream[2];
	struct scap_block chunk;
	struct scap_block packets;
	uint64_t data_offset;
	uint32_t repeated;
	uint32_t connection; /* its number, which is not reused until its termination is released */
	uint8_t type;
	uint8_t side;
	uint8_t client;
	uint8_t worker;
	uint32_t reserved; /* no padding, which could carry kernel data out */
};

enum scap_setting {
	SCAP_SETTING_CUTOFF, /* negative for none */
	SCAP_SETTING_PRIORITY,
	SCAP_SETTING_STRICT,
	SCAP_SETTING_POLICY,
	SCAP_SETTING_CHUNK_SIZE,
	SCAP_SETTING_OVERLAP,
	SCAP_SETTING_FLUSH_MS,
	SCAP_SETTING_IDLE_SECONDS,
	SCAP_SETTINGS,
};

/* What a callback has asked for one stream. */
struct scap_request {
	uint32_t changed; /* a bit for each setting */
	int32_t value[SCAP_SETTINGS];
};

/* An event on its way to a worker, and what its callbacks ask for each side on the way back. */
struct scap_slot {
	struct scap_event event;
	struct scap_request requests[2];
};

SCAP_INLINE uint32_t scap_logged_size(uint32_t captured_len)
{
	return ((uint32_t)sizeof(struct scap_logged_packet) + captured_len + 7) & ~7U;
}

#endif
