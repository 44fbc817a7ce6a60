/* SPDX-License-Identifier: GPL-2.0-only */
/* Builds frames from the inside out. It shares no code with what it is used to test. */
#ifndef SCAP_TESTS_CRAFT_H
#define SCAP_TESTS_CRAFT_H

#include "core/decode.h"

struct frame {
	uint32_t len;
	uint8_t bytes[4096];
};

/* Between the client, 198.18.0.1 or 2001:db8::1, and the server, .2 or ::2. */
struct craft {
	bool ipv6, udp, from_server;
	uint32_t client_host; /* with IPv4, the third byte of the client's address */
	uint16_t client_port; /* 0 means 40000 */
	uint16_t server_port; /* 0 means 80 */
	uint32_t seq, ack;
	uint8_t flags;
	uint16_t window_short_by; /* of 65,535 */
	uint32_t len;
	const uint8_t *payload; /* NULL means bytes that follow from seq */
};

struct frame craft_ip(struct craft craft);
struct frame craft_ethernet(struct craft craft);

void wrap(struct frame *frame, const void *header, uint32_t len);
#define WRAP(frame, ...) \
	wrap(frame, (const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ }))
void wrap_ethernet(struct frame *frame, uint16_t type);
void wrap_ipv4(struct frame *frame, uint8_t protocol, bool from_server);
void wrap_ipv6(struct frame *frame, uint8_t protocol, bool from_server);
void wrap_udp_ipv4(struct frame *frame, uint16_t port);

/* Every encapsulation that the decoder knows, around an IP packet. */
struct encapsulation {
	const char *name;
	enum scap_link link;
	uint16_t vlan[SCAP_KEY_VLANS];
	uint32_t tunnel_id;
	uint8_t tunnel_depth;
	uint32_t trailer_len;
};

#define ENCAPSULATIONS 40

/* Returns false past the last one. */
bool encapsulate(int index, struct frame *frame, struct encapsulation *expected);

/* One that opens them all. */
struct scap_decoder decoder_for(enum scap_link link);

struct scap_packet decode_as(enum scap_link link, const struct frame *frame);
struct scap_packet decode(const struct frame *frame);

/* Whether the checksums of the IP packet at this address are right. */
bool checksums_hold(const uint8_t *ip);

#endif
