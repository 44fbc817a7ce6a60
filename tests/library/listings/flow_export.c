/* SPDX-License-Identifier: GPL-2.0-only */
/* The calls of the papers' flow export: statistics without any data. Valid C and C++. */
#include <arpa/inet.h>
#include <stdio.h>
#include <streamcap/scap.h>

static void report(uint32_t from, uint32_t to, uint16_t from_port, uint16_t to_port, uint64_t bytes,
		   uint32_t packets, struct timeval first, struct timeval last)
{
	printf("%x:%u %x:%u %llu %u %ld\n", ntohl(from), from_port, ntohl(to), to_port,
	       (unsigned long long)bytes, packets, (long)(last.tv_usec - first.tv_usec));
}

static void on_close(stream_t *sd)
{
	stream_hdr hdr = sd->hdr;
	stream_stats stats = sd->stats;

	report(hdr.src_ip, hdr.dst_ip, hdr.src_port, hdr.dst_port, stats.bytes, stats.pkts,
	       stats.start, stats.end);
}

int main(int argc, char **argv)
{
	scap_t *sc = scap_create(argv[argc - 1], SCAP_DEFAULT, SCAP_TCP_FAST, 0);

	scap_set_cutoff(sc, 0);
	scap_dispatch_termination(sc, on_close);
	scap_start_capture(sc);
	scap_close(sc);
	return 0;
}
