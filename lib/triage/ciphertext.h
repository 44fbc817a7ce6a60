/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Tells ciphertext, in which no rule can match, from payload that is worth a scan. Ports play no
 * part. A slice of a payload is ciphertext only if its direction keeps to the framing of an
 * encrypted protocol, and if it has no stretch that looks like clear data. Every byte is looked at,
 * so there is no place between samples in which to hide. Nothing here locks or allocates.
 */
#ifndef SCAP_TRIAGE_CIPHERTEXT_H
#define SCAP_TRIAGE_CIPHERTEXT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* This many bytes in a row that are all below 128 are always scanned, also across segments. */
#define SCAP_CLEAR_RUN 16

/* One direction of a flow. All zeros is the start, at any point in the flow. */
struct scap_ciphertext {
	union {
		struct {
			uint32_t record_end;
			uint32_t payload_end;
		}; /* of TCP, as stream offsets modulo 2^32 */
		struct {
			uint32_t first_word, second_word;
		}; /* of the latest datagram */
	};
	uint16_t record_len; /* with its header */
	uint8_t framing;
	uint8_t evidence; /* for the framing */
	uint8_t doubt;	  /* raised by clear data, and worn down by slices without any */
	uint8_t exempt;	  /* bytes of the latest datagram's header, which need not look random */
	uint8_t searches; /* payloads since the last TLS header; it wraps */
	bool begun;	  /* payload_end is known */
};

/*
 * Follows the direction's framing, and returns true if the payload's slices may be ciphertext.
 *
 * Call it once for each payload, with the state of the sender's direction and the IP protocol. For
 * TCP, offset is that of the first byte in the stream, which begins at 0; otherwise it is ignored.
 * Segments may be missing. One that is late or repeats a byte is not framed, and changes nothing.
 *
 * - Use one state for a direction's head and its tail. SSH is known only by its handshake, so pass
 *   heads too where a state exists, even those that will not be scanned.
 * - A pass over queued packets, which lie behind those that are arriving, needs its own state.
 * - Zero the state when a new connection takes over the flow.
 */
bool scap_ciphertext_is_framed(struct scap_ciphertext *state, uint8_t protocol, uint64_t offset,
			       const uint8_t *payload, size_t len);

/* Returns true if the direction has kept to an encrypted protocol's framing of late. */
bool scap_ciphertext_is_likely(const struct scap_ciphertext *state);

/* Returns true if the step between these states is worth verifying the packet's checksum. */
bool scap_ciphertext_step_matters(const struct scap_ciphertext *from,
				  const struct scap_ciphertext *to);

/*
 * A walk through a payload. Set before and before_len to the stream's seam, data to the payload
 * and left to its length. Keep the seam of what is skipped too.
 */
struct scap_slice {
	const uint8_t *before, *data; /* a scan of the slice gets the bytes before it too */
	size_t before_len, len;
	size_t left;	/* of the payload, behind the slice */
	size_t skipped; /* so far */
};

/*
 * Moves on to the next slice that needs a scan, and returns false if there is none. state is NULL
 * for a payload that is not framed, all of which is one such slice.
 */
bool scap_ciphertext_next_to_scan(struct scap_ciphertext *state, struct scap_slice *slice);

#endif
