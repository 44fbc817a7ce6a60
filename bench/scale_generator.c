/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Writes a pcap file of interleaved TCP connections to standard output.
 *
 * usage: scale_generator CONNECTIONS GENERATIONS
 *
 * All the connections of a generation take each step of one conversation before any takes the
 * next. A step lasts a second, and visits them in an order of its own, so that no table is walked
 * in the order of its allocation.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PAYLOAD = 64, START_TIME = 1700000000, BUFFER = 1 << 18 };

/* The strides are primes above any count of connections, so each gives a permutation. */
static const struct step {
	bool from_server;
	uint8_t flags;
	uint32_t seq, ack, payload, stride;
} steps[] = {
	{ false, TH_SYN, 0, 0, 0, 1000000007 },
	{ true, TH_SYN | TH_ACK, 0, 1, 0, 2654435761 },
	{ false, TH_ACK, 1, 1, 0, 2246822519 },
	{ false, TH_ACK | TH_PUSH, 1, 1, PAYLOAD, 3266489917 },
	{ true, TH_ACK | TH_PUSH, 1, 1 + PAYLOAD, PAYLOAD, 668265263 },
	{ false, TH_ACK | TH_FIN, 1 + PAYLOAD, 1 + PAYLOAD, 0, 374761393 },
	{ true, TH_ACK | TH_FIN, 1 + PAYLOAD, 2 + PAYLOAD, 0, 433494437 },
	{ false, TH_ACK, 2 + PAYLOAD, 2 + PAYLOAD, 0, 2971215073 },
};

static char buffer[BUFFER];
static size_t used;

static void flush(void)
{
	for (size_t done = 0; done < used;) {
		ssize_t written = write(STDOUT_FILENO, buffer + done, used - done);

		if (written < 0)
			exit(EXIT_FAILURE);
		done += written;
	}
	used = 0;
}

static void append(const void *data, size_t size)
{
	if (used + size > sizeof(buffer))
		flush();
	memcpy(buffer + used, data, size);
	used += size;
}

static uint32_t add_words(uint32_t sum, const void *data, size_t size)
{
	for (size_t at = 0; at < size; at += 2) {
		uint16_t word;

		memcpy(&word, (const char *)data + at, 2);
		sum += word;
	}
	return sum;
}

static uint16_t complement(uint32_t sum)
{
	sum = (sum & 0xffff) + (sum >> 16);
	return ~(sum + (sum >> 16));
}

static void emit(const struct step *step, uint32_t connection, uint32_t second, uint32_t micro)
{
	static const char ethernet[ETH_HLEN] = { 2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2, 8, 0 };
	static const char payload[PAYLOAD] = { 0 }; /* adds nothing to the checksum */
	const uint32_t addresses[] = { htonl(0xc6120000 | (connection & 0xffff)),
				       htonl(0xc6130001) };
	const uint16_t ports[] = { htons(1024 + (connection >> 16)), htons(80) };
	uint32_t isn = connection * 2654435761U;
	uint16_t segment = sizeof(struct tcphdr) + step->payload;
	uint32_t length = ETH_HLEN + sizeof(struct iphdr) + segment;
	const uint32_t record[] = { START_TIME + second, micro, length, length };
	struct iphdr ip = { .version = 4, .ihl = 5, .ttl = 64, .protocol = IPPROTO_TCP };
	struct tcphdr tcp = { .th_off = 5, .th_flags = step->flags, .th_win = 0xffff };

	ip.tot_len = htons(sizeof(ip) + segment);
	ip.saddr = addresses[step->from_server];
	ip.daddr = addresses[!step->from_server];
	ip.check = complement(add_words(0, &ip, sizeof(ip)));
	tcp.th_sport = ports[step->from_server];
	tcp.th_dport = ports[!step->from_server];
	tcp.th_seq = htonl(isn + step->seq);
	tcp.th_ack = step->ack ? htonl(isn + step->ack) : 0;
	tcp.th_sum = complement(
		add_words(add_words(htons(IPPROTO_TCP + segment), addresses, sizeof(addresses)),
			  &tcp, sizeof(tcp)));
	append(record, sizeof(record));
	append(ethernet, sizeof(ethernet));
	append(&ip, sizeof(ip));
	append(&tcp, sizeof(tcp));
	append(payload, step->payload);
}

int main(int argc, char **argv)
{
	const uint32_t header[] = { 0xa1b2c3d4, 2 | 4 << 16, 0, 0, 65535, 1 };
	uint64_t count = argc == 3 ? strtoul(argv[1], NULL, 10) : 0;
	uint64_t generations = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
	uint32_t second = 0;

	if (!count || !generations || count > 300000000 / generations)
		return 2;
	/* A larger pipe means fewer context switches in the reader's bill. */
	fcntl(STDOUT_FILENO, F_SETPIPE_SZ, 1 << 20);
	append(header, sizeof(header));
	for (uint64_t first = 0; first < count * generations; first += count) {
		for (size_t s = 0; s < sizeof(steps) / sizeof(*steps); s++, second++) {
			for (uint64_t i = 0; i < count; i++)
				emit(&steps[s], first + i * steps[s].stride % count, second,
				     i * 1000000 / count);
		}
	}
	flush();
	return 0;
}
