/* SPDX-License-Identifier: GPL-2.0-only */
#include "tests/fuzz/script.h"

#include <string.h>

#define MOST_FRAMES 1500
#define MSS 1400
#define START_NS (1700000000 * SCAP_NS_PER_S)

enum step { RAW, OPEN, SEND, STRAY, WRAPPED, FRAGMENTS, WAIT, ACT, STEPS };

uint8_t script_byte(struct script *script)
{
	return script->at < script->end ? *script->at++ : 0;
}

static uint16_t take16(struct script *script)
{
	uint8_t high = script_byte(script);

	return (uint16_t)(high << 8 | script_byte(script));
}

static void emit(struct script *script, const uint8_t *bytes, uint32_t len, uint32_t missing,
		 uint32_t flags)
{
	uint8_t *copy = malloc(len ? len : 1);

	REQUIRE(copy);
	script->now_ns += 1000;
	script->frames++;
	script->frame(script, &(struct scap_frame){ memcpy(copy, bytes, len), script->now_ns, len,
						    len + missing, flags });
	free(copy);
}

static void send_raw(struct script *script)
{
	uint8_t how = script_byte(script);
	uint32_t len = script_byte(script);

	len = (uint32_t)SCAP_MIN(len, (size_t)(script->end - script->at));
	emit(script, script->at, len, how >> 4 << 4, how & 3);
	script->at += len;
}

/* The low bit of who is the direction. */
static struct craft segment_of(struct script *script, uint8_t who, uint8_t flags, uint32_t len)
{
	int flow = who / 2 % SCRIPT_FLOWS, side = who % 2;

	return (struct craft){ .ipv6 = flow % 3 == 2,
			       .udp = flow == SCRIPT_FLOWS - 1,
			       .from_server = side,
			       .client_port = (uint16_t)(10000 + flow),
			       .seq = script->next[flow][side],
			       .ack = script->next[flow][!side],
			       .flags = flags,
			       .len = len };
}

static void move_on(struct script *script, uint8_t who, uint32_t len)
{
	script->next[who / 2 % SCRIPT_FLOWS][who % 2] += len;
}

static void send_crafted(struct script *script, struct craft craft)
{
	struct frame frame = craft_ethernet(craft);

	emit(script, frame.bytes, frame.len, 0, 0);
}

static void open_connection(struct script *script, uint8_t who)
{
	for (uint8_t side = 0; side < 2; side++) {
		move_on(script, who ^ side, (uint32_t)script_byte(script) << 24);
		send_crafted(script, segment_of(script, who ^ side,
						SCAP_TCP_SYN | (side ? SCAP_TCP_ACK : 0), 0));
		move_on(script, who ^ side, 1);
	}
	send_crafted(script, segment_of(script, who, SCAP_TCP_ACK, 0));
}

static void send_run(struct script *script, uint8_t who)
{
	static const char *const texts[] = { "", SCRIPT_MARKER, "GET / HTTP/1.1", "HTTP/1.1 200" };
	static const uint32_t sizes[] = { 536, MSS, 40, 1072 };
	uint8_t how = script_byte(script), payload[MSS] = { 0 };
	uint32_t len = sizes[how & 3];

	snprintf((char *)payload, sizeof(payload), "%s", texts[how >> 2 & 3]);
	for (int left = (how >> 4) * 4; left >= 0; left--) {
		struct craft craft = segment_of(script, who, SCAP_TCP_ACK, len);

		craft.payload = left ? NULL : payload;
		send_crafted(script, craft);
		move_on(script, who, len);
		if (left % 2 == 0)
			send_crafted(script, segment_of(script, who ^ 1, SCAP_TCP_ACK, 0));
	}
}

static struct craft stray_of(struct script *script, uint8_t who)
{
	uint8_t flags = script_byte(script);
	struct craft craft = segment_of(script, who, flags, take16(script) % MSS);
	uint8_t scale = script_byte(script);

	craft.seq += (uint32_t)(int16_t)take16(script) << (scale & 15);
	craft.ack += (uint32_t)(int8_t)script_byte(script) << (scale >> 4);
	if (who & 0x80)
		move_on(script, who, craft.len);
	return craft;
}

/* In any encapsulation, and with one byte changed. */
static void send_wrapped(struct script *script, uint8_t who)
{
	struct frame frame = craft_ip(stray_of(script, who));
	struct encapsulation unused;
	uint8_t at;

	if (!encapsulate(script_byte(script) % 64, &frame, &unused))
		wrap_ethernet(&frame, frame.bytes[0] >> 4 == 6 ? 0x86dd : 0x0800);
	at = script_byte(script);
	frame.bytes[at] ^= script_byte(script);
	emit(script, frame.bytes, frame.len, 0, who >> 5 & 1);
}

/* Pieces of one segment, which may overlap, repeat or leave holes. */
static void send_fragments(struct script *script, uint8_t who)
{
	struct craft craft = segment_of(script, who, SCAP_TCP_ACK, 108);
	struct frame whole = craft_ip(craft);
	uint32_t header_len = craft.ipv6 ? 40 : 20, total = whole.len - header_len;
	uint8_t protocol = craft.udp ? SCAP_PROTO_UDP : SCAP_PROTO_TCP;

	move_on(script, who, craft.len);
	for (int left = script_byte(script) % 6; left > 0; left--) {
		uint8_t how = script_byte(script);
		uint32_t from = SCAP_MIN((how & 15U) * 8, total);
		struct frame piece = { SCAP_MIN((how >> 4) * 8U + 8, total - from), { 0 } };
		bool more = from + piece.len < total;

		memcpy(piece.bytes, whole.bytes + header_len + from, piece.len);
		if (craft.ipv6) {
			WRAP(&piece, protocol, 0, 0, (uint8_t)((from & ~7U) | more), 0, 0, 0, who);
			wrap_ipv6(&piece, 44, craft.from_server);
		} else {
			wrap_ipv4(&piece, protocol, craft.from_server);
			piece.bytes[5] = who;
			scap_put16(piece.bytes + 6, (uint16_t)(more << 13 | from / 8));
		}
		wrap_ethernet(&piece, craft.ipv6 ? 0x86dd : 0x0800);
		emit(script, piece.bytes, piece.len, 0, SCAP_FRAME_CHECKSUM_VALID);
	}
}

static void let_time_pass(struct script *script)
{
	uint64_t root = script_byte(script);

	script->now_ns += root * root * root * SCAP_NS_PER_MS / 16;
	script->time_passed(script);
}

void script_run(struct script *script)
{
	script->now_ns = START_NS;
	while (script->at < script->end && script->frames < MOST_FRAMES) {
		enum step step = script_byte(script) % STEPS;
		uint8_t who = step == RAW || step >= WAIT ? 0 : script_byte(script);

		if (step == RAW)
			send_raw(script);
		else if (step == OPEN)
			open_connection(script, who);
		else if (step == SEND)
			send_run(script, who);
		else if (step == STRAY)
			send_crafted(script, stray_of(script, who));
		else if (step == WRAPPED)
			send_wrapped(script, who);
		else if (step == FRAGMENTS)
			send_fragments(script, who);
		else if (step == WAIT)
			let_time_pass(script);
		else
			script->act(script);
	}
}
