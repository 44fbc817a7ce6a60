/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/ciphertext.h"

#include <endian.h>
#include <netinet/in.h>
#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "core/port.h"
#include "lib/triage/triage.h"

/* Less than this is quick to scan, and too little to judge. */
#define BLOCK 64

/* Offloads join segments, and a chance run must not cost the scan of them all. */
#define SLICE 1448

/* One in ninety slices of ciphertext has a clear run by chance, so one costs little. */
#define DOUBT_PER_RUN 2
#define MAX_DOUBT 32

#define TLS_HEADER 5
#define TLS_APPLICATION_DATA 23
#define TLS_MIN_RECORD 16
#define TLS_MAX_RECORD (16384 + 2048)
#define TLS_EVIDENCE 2 /* headers, of which the second is where the first says */

/* Of each 256 payloads without a header, this many are searched. They span the longest record. */
#define MAX_SEARCHES 40

/* A segment that lies further back is no retransmission: the state has followed a stray one. */
#define MAX_REORDERING (4 << 20)

#define DTLS_HEADER 13
#define TUNNEL_HEADER 8 /* what is constant or counts, in WireGuard and ESP */
#define WIREGUARD_DATA 0x04000000
#define ESP_MIN_SPI 256
#define ESP_MAX_STEP 1024

/* QUIC shows only two bits, so chance passes for it once in 4^12 datagrams. */
#define DATAGRAM_EVIDENCE 12
#define HEADER_EVIDENCE 4

enum framing { UNFRAMED, TLS, SSH_HANDSHAKE, SSH };

_Static_assert(sizeof(struct scap_ciphertext) <= 16, "a flow has two");
_Static_assert(SCAP_CLEAR_RUN == 16, "has_clear_run() doubles a run four times");

/* Bit n is the top bit of byte n. */
static uint64_t top_bits(const uint8_t block[BLOCK])
{
	uint64_t bits = 0;

#ifdef __SSE2__
#pragma GCC unroll 4
	for (int at = 0; at < BLOCK; at += 16)
		bits |= (uint64_t)_mm_movemask_epi8(_mm_loadu_si128((const void *)(block + at)))
			<< at;
#else
	for (int at = 0; at < BLOCK; at += 8) {
		uint64_t word;

		memcpy(&word, block + at, sizeof(word));
		word = le64toh(word) & UINT64_C(0x8080808080808080);
		bits |= word * UINT64_C(0x0002040810204081) >> 56 << at;
	}
#endif
	return bits;
}

/* Text, UTF-16, padding and small numbers have no top bits. A sled of NOPs has nothing else. */
static bool has_clear_run(uint64_t bits)
{
	uint64_t run = ~bits;

	run &= run >> 1;
	run &= run >> 2;
	run &= run >> 4;
	run &= run >> 8;
	return run || (uint32_t)bits == UINT32_MAX;
}

/* Takes a block or more. Each window overlaps the last, so that no run is divided. */
static bool looks_random(const uint8_t *data, size_t len)
{
	for (size_t at = 0; at < len - BLOCK; at += BLOCK - SCAP_CLEAR_RUN)
		if (has_clear_run(top_bits(data + at)))
			return false;
	return !has_clear_run(top_bits(data + len - BLOCK));
}

/* A literal that ends in the slice may have its run anywhere in the seam, or across its end. */
static bool seam_looks_random(const uint8_t *before, size_t before_len, const uint8_t slice[BLOCK])
{
	size_t old = SCAP_MIN(before_len, SCAP_TRIAGE_SEAM);
	uint8_t joined[SCAP_TRIAGE_SEAM + BLOCK];

	memcpy(joined, before + before_len - old, old);
	memcpy(joined + old, slice, BLOCK);
	return !has_clear_run(top_bits(joined));
}

/* Clear binary data has runs in most of its slices, which speak for those in between. */
static bool is_beyond_doubt(struct scap_ciphertext *state, bool random)
{
	if (!random)
		state->doubt = (uint8_t)SCAP_MIN(state->doubt + DOUBT_PER_RUN, MAX_DOUBT);
	else if (state->doubt)
		state->doubt--;
	return !state->doubt;
}

/* Returns the length of a record of application data with its header, or 0 for anything else. */
static uint16_t tls_record_len(const uint8_t header[TLS_HEADER])
{
	uint16_t len = scap_get16(header + 3);

	if (header[0] != TLS_APPLICATION_DATA || header[1] != 3 || header[2] > 3 ||
	    len < TLS_MIN_RECORD || len > TLS_MAX_RECORD)
		return 0;
	return len + TLS_HEADER;
}

/* Returns true if all of the payload lies in records of application data. */
static bool follow_records(struct scap_ciphertext *state, uint32_t offset, const uint8_t *payload,
			   size_t len)
{
	for (size_t at = state->record_end - offset; at < len; at += state->record_len) {
		/* A header that two segments divide is rare, and costs the scan of one record. */
		if (len - at < TLS_HEADER) {
			state->framing = UNFRAMED;
			return false;
		}
		state->record_len = tls_record_len(payload + at);
		if (!state->record_len) {
			state->framing = UNFRAMED;
			state->evidence = 0;
			return false;
		}
		state->record_end += state->record_len;
		state->evidence += state->evidence < TLS_EVIDENCE;
	}
	return true;
}

/* The evidence outlasts a gap, so the first header behind one is believed. */
static void find_record(struct scap_ciphertext *state, uint32_t offset, const uint8_t *payload,
			size_t len)
{
	size_t places = len < TLS_HEADER ? 0 : len - TLS_HEADER + 1;
	const uint8_t *at = payload, *end;

	if (state->searches++ >= MAX_SEARCHES)
		places = SCAP_MIN(places, 1);
	for (end = payload + places; (at = memchr(at, TLS_APPLICATION_DATA, (size_t)(end - at)));
	     at++) {
		if (tls_record_len(at)) {
			state->framing = TLS;
			state->searches = 0;
			state->record_end = offset + (uint32_t)(at - payload);
			follow_records(state, offset, payload, len);
			return;
		}
	}
}

static bool is_in_tls_records(struct scap_ciphertext *state, uint32_t offset,
			      const uint8_t *payload, size_t len)
{
	if (state->framing == TLS && state->record_end - offset <= state->record_len)
		return follow_records(state, offset, payload, len) &&
		       state->evidence == TLS_EVIDENCE;
	state->framing = UNFRAMED;
	find_record(state, offset, payload, len);
	return false;
}

/* SSH may encrypt even its lengths, so the end of its handshake is the last that can be seen. */
static void follow_ssh_handshake(struct scap_ciphertext *state, const uint8_t *payload, size_t len)
{
	static const uint8_t new_keys[] = { 0, 0, 0, 12, 10, 21 };

	if (memmem(payload, len, new_keys, sizeof(new_keys))) {
		state->framing = SSH;
	} else if (++state->searches >= MAX_SEARCHES) {
		state->framing = UNFRAMED;
		state->searches = 0;
	}
}

static bool is_framed_segment(struct scap_ciphertext *state, uint64_t offset,
			      const uint8_t *payload, size_t len)
{
	static const char banner[] = "SSH-2.0-";
	uint32_t behind = state->payload_end - (uint32_t)offset;

	if (state->begun && behind && behind <= MAX_REORDERING)
		return false;
	if (!state->begun && !offset && len >= strlen(banner) &&
	    memcmp(payload, banner, strlen(banner)) == 0)
		state->framing = SSH_HANDSHAKE;
	state->begun = true;
	state->payload_end = (uint32_t)(offset + len);
	if (state->framing == SSH_HANDSHAKE) {
		follow_ssh_handshake(state, payload, len);
		return false;
	}
	return state->framing == SSH || is_in_tls_records(state, (uint32_t)offset, payload, len);
}

/* Epoch 0 is not encrypted. */
static bool is_dtls_data(const uint8_t *payload, size_t len)
{
	return payload[0] == TLS_APPLICATION_DATA && payload[1] == 0xfe &&
	       scap_get16(payload + 3) && scap_get16(payload + 11) == len - DTLS_HEADER;
}

/* In UDP, ESP is known by an SPI that stays and a sequence number that moves a little. */
static bool continues_esp(const struct scap_ciphertext *state, uint32_t spi, uint32_t sequence)
{
	return spi >= ESP_MIN_SPI && spi == state->first_word && sequence != state->second_word &&
	       sequence - state->second_word + ESP_MAX_STEP <= 2 * ESP_MAX_STEP;
}

/* A sender can choose much of a header, but what precedes a zero is too short to be text. */
static uint8_t exempt_len(const uint8_t *payload, size_t header)
{
	while (header && payload[header - 1])
		header--;
	return (uint8_t)header;
}

static bool is_framed_datagram(struct scap_ciphertext *state, uint8_t protocol,
			       const uint8_t *payload, size_t len)
{
	uint32_t first = scap_get32(payload), second = scap_get32(payload + 4);
	unsigned int evidence = state->evidence;
	size_t header = 0;

	if (protocol == IPPROTO_ESP || first == WIREGUARD_DATA) {
		header = TUNNEL_HEADER;
		evidence += HEADER_EVIDENCE;
	} else if (continues_esp(state, first, second)) {
		/* Any bytes can pass for this header, so they must look random like the rest. */
		evidence += HEADER_EVIDENCE;
	} else if (is_dtls_data(payload, len)) {
		header = DTLS_HEADER;
		evidence += HEADER_EVIDENCE;
	} else if ((payload[0] & 0xc0) == 0x40) {
		/* QUIC's short header masks its low bits. A constant byte is another protocol's. */
		evidence += ((first ^ state->first_word) >> 24 & 0x1f) != 0;
	} else {
		evidence = 0;
	}
	state->first_word = first;
	state->second_word = second;
	state->evidence = (uint8_t)SCAP_MIN(evidence, DATAGRAM_EVIDENCE);
	state->exempt = exempt_len(payload, header);
	return evidence >= DATAGRAM_EVIDENCE;
}

bool scap_ciphertext_is_framed(struct scap_ciphertext *state, uint8_t protocol, uint64_t offset,
			       const uint8_t *payload, size_t len)
{
	if (protocol == IPPROTO_TCP)
		return len && is_framed_segment(state, offset, payload, len);
	return (protocol == IPPROTO_UDP || protocol == IPPROTO_ESP) && len >= DTLS_HEADER + BLOCK &&
	       is_framed_datagram(state, protocol, payload, len);
}

bool scap_ciphertext_is_likely(const struct scap_ciphertext *state)
{
	return !state->doubt &&
	       (state->framing != UNFRAMED || state->evidence == DATAGRAM_EVIDENCE);
}

/* Only TCP has a framing. Steady datagrams, clear or encrypted, change nothing that lasts. */
bool scap_ciphertext_step_matters(const struct scap_ciphertext *from,
				  const struct scap_ciphertext *to)
{
	return from->framing != UNFRAMED || to->framing != UNFRAMED ||
	       from->evidence != to->evidence || (to->doubt && to->evidence == DATAGRAM_EVIDENCE);
}

/* The last slice takes a short remainder with it, so a segment of any usual size is one slice. */
static size_t slice_len(size_t left)
{
	return left < SLICE + SLICE / 2 ? left : SLICE;
}

static bool skips(struct scap_ciphertext *state, const struct scap_slice *slice)
{
	size_t exempt = slice->before_len ? 0 : state->exempt;

	return slice->len >= exempt + BLOCK &&
	       is_beyond_doubt(state,
			       (!slice->before_len ||
				seam_looks_random(slice->before, slice->before_len, slice->data)) &&
				       looks_random(slice->data + exempt, slice->len - exempt));
}

bool scap_ciphertext_next_to_scan(struct scap_ciphertext *state, struct scap_slice *slice)
{
	while (slice->left) {
		if (slice->len) {
			slice->before = slice->data;
			slice->before_len = slice->len;
			slice->data += slice->len;
		}
		slice->len = state ? slice_len(slice->left) : slice->left;
		slice->left -= slice->len;
		if (!state || !skips(state, slice))
			return true;
		slice->skipped += slice->len;
	}
	return false;
}
