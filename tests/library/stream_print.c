/* SPDX-License-Identifier: GPL-2.0-only */
#include "stream_print.h"

#include <arpa/inet.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define FIELD(owner, name) number(#name, (long long)(owner)->name)

char stream_serials[1 << 24];

static void begin(const char *event)
{
	flockfile(stdout);
	printf("{\"event\":\"%s\"", event);
}

static void end(void)
{
	puts("}");
	fflush(stdout);
	funlockfile(stdout);
}

static void number(const char *name, long long value)
{
	printf(",\"%s\":%lld", name, value);
}

static void microseconds(const char *name, struct timeval time)
{
	number(name, time.tv_sec * 1000000LL + time.tv_usec);
}

static void hex(const char *name, const void *data, size_t size)
{
	const unsigned char *bytes = data;
	char text[512];

	printf(",\"%s\":\"", name);
	for (size_t done = 0, used = 0; done < size; used = 0) {
		for (; done < size && used < sizeof(text); done++) {
			text[used++] = "0123456789abcdef"[bytes[done] >> 4];
			text[used++] = "0123456789abcdef"[bytes[done] & 15];
		}
		fwrite(text, 1, used, stdout);
	}
	putchar('"');
}

static void address(const char *name, int version, const uint8_t *bytes)
{
	char text[INET6_ADDRSTRLEN] = "";

	inet_ntop(version == 4 ? AF_INET : AF_INET6, bytes, text, sizeof(text));
	printf(",\"%s\":\"%s\"", name, text);
}

static void header(const stream_hdr *hdr)
{
	hex("src_ip", &hdr->src_ip, 4);
	hex("dst_ip", &hdr->dst_ip, 4);
	address("src_addr", hdr->ip_version, hdr->src_addr);
	address("dst_addr", hdr->ip_version, hdr->dst_addr);
	FIELD(hdr, src_port);
	FIELD(hdr, dst_port);
	FIELD(hdr, protocol);
	FIELD(hdr, direction);
	FIELD(hdr, ip_version);
	FIELD(hdr, tunnel_id);
	printf(",\"vlan\":[%u,%u,%u]", hdr->vlan[0], hdr->vlan[1], hdr->vlan[2]);
}

static void view(const stream_t *sd)
{
	header(&sd->hdr);
	microseconds("start", sd->stats.start);
	microseconds("end", sd->stats.end);
	FIELD(&sd->stats, bytes);
	FIELD(&sd->stats, bytes_dropped);
	FIELD(&sd->stats, bytes_discarded);
	FIELD(&sd->stats, bytes_captured);
	FIELD(&sd->stats, pkts);
	FIELD(&sd->stats, pkts_dropped);
	FIELD(&sd->stats, pkts_discarded);
	FIELD(&sd->stats, pkts_captured);
	FIELD(sd, status);
	FIELD(sd, error);
	FIELD(sd, data_len);
	FIELD(sd, len);
	FIELD(sd, cutoff);
	FIELD(sd, priority);
	FIELD(sd, chunk_size);
	FIELD(sd, chunks);
	FIELD(sd, processing_time);
	FIELD(sd, data_offset);
	FIELD(sd, data_repeated);
	FIELD(sd, worker);
	number("user_state", sd->user_state ? (char *)sd->user_state - stream_serials : 0);
	if (sd->data)
		hex("data", sd->data, sd->data_len);
	else
		printf(",\"data\":null");
}

static void packets(stream_t *sd)
{
	struct scap_pkthdr h;
	const char *frame;

	printf(",\"packets\":[");
	for (int i = 0; (frame = scap_next_stream_packet(sd, &h)); i++) {
		printf("%s{\"index\":%d", i ? "," : "", i);
		microseconds("ts", h.ts);
		FIELD(&h, len);
		FIELD(&h, payload_offset);
		FIELD(&h, payload_len);
		hex("frame", frame, h.caplen);
		putchar('}');
	}
	putchar(']');
}

static void thread(void)
{
	const char *separator = "";
	cpu_set_t cpus;

	number("thread", gettid());
	number("on_calling_thread", gettid() == getpid());
	if (sched_getaffinity(0, sizeof(cpus), &cpus) != 0)
		abort();
	printf(",\"cpus\":[");
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (CPU_ISSET(cpu, &cpus)) {
			printf("%s%d", separator, cpu);
			separator = ",";
		}
	}
	putchar(']');
}

void print_stream(const char *event, stream_t *sd, int concurrent)
{
	begin(event);
	view(sd);
	packets(sd);
	thread();
	number("concurrent", concurrent);
	if (sd->opposite) {
		printf(",\"opposite\":{\"points_back\":%d", sd->opposite->opposite == sd);
		view(sd->opposite);
		putchar('}');
	} else {
		printf(",\"opposite\":null");
	}
	end();
}

void print_stats(const char *event, scap_t *sc)
{
	scap_stats_t stats;

	if (scap_get_stats(sc, &stats) != 0) {
		print_error("stats", sc);
		return;
	}
	begin(event);
	printf(",\"backend\":\"%s\"", scap_backend_name(sc));
	FIELD(&stats, pkts);
	FIELD(&stats, pkts_captured);
	FIELD(&stats, pkts_discarded);
	FIELD(&stats, pkts_dropped);
	FIELD(&stats, pkts_ignored);
	FIELD(&stats, pkts_lost);
	FIELD(&stats, pkts_held);
	FIELD(&stats, pkts_kernel);
	FIELD(&stats, bytes);
	FIELD(&stats, bytes_captured);
	FIELD(&stats, bytes_discarded);
	FIELD(&stats, bytes_dropped);
	FIELD(&stats, streams);
	FIELD(&stats, connections_active);
	FIELD(&stats, connections_evicted);
	FIELD(&stats, connections_steered);
	number("datalink", scap_datalink(sc));
	end();
}

void print_error(const char *call, scap_t *sc)
{
	begin("error");
	printf(",\"call\":\"%s\",\"message\":\"", call);
	for (const char *c = scap_geterr(sc); *c; c++)
		printf(*c < ' ' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c", (unsigned char)*c);
	putchar('"');
	end();
}
