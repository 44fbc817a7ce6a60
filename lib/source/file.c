/* SPDX-License-Identifier: GPL-2.0-only */
/* The file back end: pcap and pcapng through libpcap. */
#include <pcap/pcap.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>

#include "lib/source/file_input.h"
#include "lib/source/pcap_records.h"

struct file_source {
	struct scap_source source;
	pcap_t *pcap;
	char *path;
	struct scap_file_input input;
	uint64_t bytes_read; /* by libpcap */
	uint64_t packets_read;
	uint8_t header[SCAP_PCAP_HEADER_LEN];
	bool direct; /* records are read without libpcap */
	struct scap_records records;
	char buffer[128 * 1024];
};

/* Stops after the file header, so that libpcap reads no further than it needs to open the file. */
static ssize_t read_for_libpcap(void *cookie, char *buffer, size_t size)
{
	struct file_source *file = cookie;
	size_t at = file->bytes_read;
	ssize_t len;

	if (at < SCAP_PCAP_HEADER_LEN)
		size = SCAP_MIN(size, SCAP_PCAP_HEADER_LEN - at);
	len = scap_file_input_read(&file->input, buffer, size);
	if (len > 0 && at < SCAP_PCAP_HEADER_LEN)
		memcpy(file->header + at, buffer, (size_t)len);
	file->bytes_read += len > 0 ? (uint64_t)len : 0;
	return len;
}

static bool file_start(struct scap_source *source, struct scap_error *error)
{
	(void)source;
	(void)error;
	return true;
}

/* libpcap reuses its buffer, so a batch is one frame. */
static int read_with_libpcap(struct file_source *file, struct scap_frame *frame,
			     const char **damage)
{
	struct pcap_pkthdr *header;
	const u_char *data;
	int result = pcap_next_ex(file->pcap, &header, &data);

	if (result != 1) {
		*damage = pcap_geterr(file->pcap);
		return result == PCAP_ERROR_BREAK ? SCAP_SOURCE_END : SCAP_SOURCE_FAILED;
	}
	*frame = (struct scap_frame){
		.data = data,
		/* The format's seconds are unsigned, but libpcap extends their sign. */
		.time_ns =
			(uint32_t)header->ts.tv_sec * SCAP_NS_PER_S + (uint32_t)header->ts.tv_usec,
		.captured_len = header->caplen,
		.wire_len = header->len,
	};
	return 1;
}

static int file_read(struct scap_source *source, unsigned int ring, struct scap_frame *frames,
		     int max, int timeout_ms, struct scap_error *error)
{
	struct file_source *file = (struct file_source *)source;
	const char *damage = "";
	int count = file->direct ? scap_records_read(&file->records, frames, max, &damage) :
				   read_with_libpcap(file, frames, &damage);

	(void)ring;
	(void)timeout_ms;
	if (file->input.interrupted)
		return SCAP_SOURCE_END;
	/* In pcapng, libpcap wants all interfaces to be of one link type and snap length. */
	if (count == SCAP_SOURCE_FAILED && strstr(damage, "of the first interface"))
		scap_fail(error, "%s mixes kinds of interface, and must be split by interface: %s",
			  file->path, damage);
	else if (count == SCAP_SOURCE_FAILED)
		scap_fail(error, "%s is cut off or damaged after packet %llu: %s", file->path,
			  (unsigned long long)file->packets_read, file->input.damage ?: damage);
	file->packets_read += count > 0 ? (uint64_t)count : 0;
	return count;
}

static void file_interrupt(struct scap_source *source)
{
	((struct file_source *)source)->input.interrupted = true;
}

static bool file_has_slack(const struct scap_source *source, unsigned int ring)
{
	(void)source;
	(void)ring;
	return true;
}

static void file_close(struct scap_source *source)
{
	struct file_source *file = (struct file_source *)source;

	if (file->pcap)
		pcap_close(file->pcap);
	scap_file_input_close(&file->input);
	free(file->path);
	free(file);
}

static const struct scap_source_ops file_ops = {
	.start = file_start,
	.read = file_read,
	.interrupt = file_interrupt,
	.has_slack = file_has_slack,
	.close = file_close,
};

static bool open_capture(struct file_source *file, struct scap_error *error)
{
	char reason[PCAP_ERRBUF_SIZE];
	FILE *stream;

	if (!scap_file_input_open(&file->input, file->path))
		return scap_fail(error, "cannot open %s: %m", file->path);
	stream = fopencookie(file, "r", (cookie_io_functions_t){ .read = read_for_libpcap });
	if (!stream)
		return scap_fail(error, "out of memory");
	setvbuf(stream, file->buffer, _IOFBF, sizeof(file->buffer));
	__fsetlocking(stream, FSETLOCKING_BYCALLER);
	file->pcap = pcap_fopen_offline_with_tstamp_precision(stream, PCAP_TSTAMP_PRECISION_NANO,
							      reason);
	if (file->pcap)
		return true;
	if (ferror(stream))
		scap_fail(error, "cannot read %s: %s", file->path, file->input.damage ?: reason);
	else if (!file->bytes_read)
		scap_fail(error, "%s is empty", file->path);
	else if (strstr(reason, "truncated"))
		scap_fail(error, "%s is cut off or is not a capture: %s", file->path, reason);
	else
		scap_fail(error, "%s is not a pcap or pcapng capture: %s", file->path, reason);
	fclose(stream);
	return false;
}

struct scap_source *scap_file_open(const struct scap_source_config *config, const char *path,
				   struct scap_error *error)
{
	struct file_source *file = calloc(1, sizeof(*file));

	if (!file || !(file->path = strdup(path))) {
		free(file);
		scap_fail(error, "out of memory");
		return NULL;
	}
	if (!open_capture(file, error)) {
		file_close(&file->source);
		return NULL;
	}
	file->source.ops = &file_ops;
	file->source.ring_count = 1;
	file->source.backend = "file";
	file->source.snaplen = pcap_snapshot(file->pcap);
	scap_source_set_link(&file->source, pcap_datalink(file->pcap), &config->dialect);
	file->direct =
		file->bytes_read == SCAP_PCAP_HEADER_LEN &&
		file->source.decoder.link != SCAP_LINK_UNKNOWN &&
		scap_records_init(&file->records, file->header, (uint32_t)file->source.snaplen,
				  scap_file_input_read, &file->input);
	return &file->source;
}
