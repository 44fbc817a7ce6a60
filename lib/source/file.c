/* SPDX-License-Identifier: GPL-2.0-only */
/* The file back end: pcap and pcapng through libpcap, from a file, a pipe or "-". */
#include <errno.h>
#include <fcntl.h>
#include <pcap/pcap.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/source/pcap_records.h"

#define INTERRUPT_CHECK_MS 100
#define FILE_HEADER_LEN 24

struct file_source {
	struct scap_source source;
	pcap_t *pcap;
	char *path;
	int fd;
	atomic_bool interrupted;
	uint64_t bytes_read;
	uint64_t packets_read;
	uint8_t header[FILE_HEADER_LEN];
	bool direct; /* records are read without libpcap */
	struct scap_records records;
	char buffer[128 * 1024];
};

/* stdio's own read would sit on a silent pipe for ever. */
static ssize_t read_interruptibly(void *cookie, void *buffer, size_t size)
{
	struct file_source *file = cookie;
	struct pollfd readable = { .fd = file->fd, .events = POLLIN };

	while (!file->interrupted) {
		ssize_t len = poll(&readable, 1, INTERRUPT_CHECK_MS);

		if (len == 0)
			continue;
		if (len > 0)
			len = read(file->fd, buffer, size);
		if (len > 0)
			file->bytes_read += (uint64_t)len;
		if (len >= 0 || errno != EAGAIN)
			return len;
	}
	return 0;
}

/* Stops after the file header, so that libpcap reads no further than it needs to open the file. */
static ssize_t read_for_libpcap(void *cookie, char *buffer, size_t size)
{
	struct file_source *file = cookie;
	size_t at = file->bytes_read;
	ssize_t len;

	if (at >= FILE_HEADER_LEN)
		return read_interruptibly(file, buffer, size);
	len = read_interruptibly(file, buffer, SCAP_MIN(size, FILE_HEADER_LEN - at));
	if (len > 0)
		memcpy(file->header + at, buffer, (size_t)len);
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

static int file_read(struct scap_source *source, struct scap_frame *frames, int max, int timeout_ms,
		     struct scap_error *error)
{
	struct file_source *file = (struct file_source *)source;
	const char *damage = "";
	int count = file->direct ? scap_records_read(&file->records, frames, max, &damage) :
				   read_with_libpcap(file, frames, &damage);

	(void)timeout_ms;
	if (file->interrupted)
		return SCAP_SOURCE_END;
	if (count == SCAP_SOURCE_FAILED)
		scap_fail(error, "%s is cut off or damaged after packet %llu: %s", file->path,
			  (unsigned long long)file->packets_read, damage);
	file->packets_read += count > 0 ? (uint64_t)count : 0;
	return count;
}

static void file_interrupt(struct scap_source *source)
{
	((struct file_source *)source)->interrupted = true;
}

static bool file_has_slack(const struct scap_source *source)
{
	(void)source;
	return true;
}

static void file_close(struct scap_source *source)
{
	struct file_source *file = (struct file_source *)source;

	if (file->pcap)
		pcap_close(file->pcap);
	if (file->fd >= 0)
		close(file->fd);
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

	file->fd = strcmp(file->path, "-") == 0 ?
			   fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) :
			   open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (file->fd < 0)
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
		scap_fail(error, "cannot read %s: %s", file->path, reason);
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
	file->source.backend = "file";
	file->source.snaplen = pcap_snapshot(file->pcap);
	scap_source_set_link(&file->source, pcap_datalink(file->pcap), config->track_vlans);
	file->direct = file->bytes_read == FILE_HEADER_LEN &&
		       file->source.decoder.link != SCAP_LINK_UNKNOWN &&
		       scap_records_init(&file->records, file->header,
					 (uint32_t)file->source.snaplen, read_interruptibly, file);
	return &file->source;
}
