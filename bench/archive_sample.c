/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The dissertation's experiment: samples all of a capture alike, with the archive's own ranks, and
 * writes a pcap file of at most a share of its size. An archive keeps less of older traffic
 * instead.
 *
 * usage: archive_sample cutoff|flows|packets PERCENT IN OUT
 */
#include <err.h>
#include <pcap/pcap.h>
#include <stdlib.h>
#include <string.h>

#include "lib/archive/rank.h"
#include "lib/config/options.h"

#define BATCH 64
#define RECORD_HEADER_LEN 16
#define SALT 1

static uint64_t sizes[SCAP_ARCHIVE_WHOLE];

static void dump(pcap_dumper_t *out, const struct scap_frame *frame)
{
	const struct pcap_pkthdr header = {
		{ (time_t)(frame->time_ns / SCAP_NS_PER_S),
		  (long)(frame->time_ns % SCAP_NS_PER_S / 1000) },
		frame->captured_len,
		frame->wire_len,
	};

	pcap_dump((u_char *)out, &header, frame->data);
}

/* Without an output, it only adds up the sizes. */
static void read_all(const char *path, enum scap_archive_strategy strategy, uint32_t level,
		     pcap_dumper_t *out)
{
	static struct scap_archive_decoder decoder;
	struct scap_error error;
	struct scap_source *source = scap_file_open(
		&(struct scap_source_config){ .dialect = SCAP_USUAL_DIALECT }, path, &error);
	struct scap_archive_grader grader;
	struct scap_frame frames[BATCH];
	int count;

	if (!source)
		errx(1, "%s", error.text);
	decoder = (struct scap_archive_decoder){ .decoder = source->decoder };
	scap_archive_grader_init(&grader);
	while ((count = source->ops->read(source, 0, frames, BATCH, 0, &error)) >= 0)
		for (const struct scap_frame *frame = frames; frame < frames + count; frame++) {
			struct scap_packet packet;
			uint16_t rank;

			scap_archive_decode(&decoder, frame, &packet);
			rank = scap_archive_rank(
				strategy, scap_archive_lot_of_flow(SALT, &packet.key),
				scap_archive_grade(&grader, frame, &packet), frame);
			if (!out)
				sizes[rank] += frame->captured_len + RECORD_HEADER_LEN;
			else if (rank < level)
				dump(out, frame);
		}
	if (count == SCAP_SOURCE_FAILED)
		errx(1, "%s", error.text);
	scap_archive_grader_free(&grader);
	source->ops->close(source);
}

int main(int argc, char **argv)
{
	pcap_t *link = pcap_open_dead(DLT_EN10MB, SCAP_ARCHIVE_MOST_FRAME);
	struct scap_options options;
	struct scap_error error;
	pcap_dumper_t *out;
	uint32_t level;
	uint64_t size = 0;

	scap_options_init(&options);
	if (argc != 5 || !scap_options_set(&options, "archive-ageing", argv[1], &error))
		errx(2, "usage: archive_sample cutoff|flows|packets PERCENT IN OUT");
	read_all(argv[3], options.archive_ageing, 0, NULL);
	for (uint32_t rank = 0; rank < SCAP_ARCHIVE_WHOLE; rank++)
		size += sizes[rank];
	level = scap_archive_level_for(sizes, size * strtoul(argv[2], NULL, 10) / 100);
	out = pcap_dump_open(link, argv[4]);
	if (!out)
		errx(1, "%s", pcap_geterr(link));
	read_all(argv[3], options.archive_ageing, level, out);
	pcap_dump_close(out);
	puts(scap_archive_level_text(options.archive_ageing, level).text);
	return 0;
}
