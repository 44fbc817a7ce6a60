/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/ctl/capture_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/ctl/text.h"

#define PRIVATE_MODE 0600

static _Alignas(8) uint8_t block[CAPTURE_MOST_BLOCK];

bool capture_file_may_write(const char *path)
{
	return strcmp(path, "-") != 0 || !isatty(STDOUT_FILENO) ||
	       ctl_say("not writing pcapng to a terminal; redirect it");
}

const char *capture_file_name(const char *path)
{
	return strcmp(path, "-") == 0 ? "standard output" : path;
}

FILE *capture_file_create(const char *path)
{
	struct stat status;
	FILE *file = NULL;
	int fd;

	if (strcmp(path, "-") == 0)
		return stdout;
	fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, PRIVATE_MODE);
	if (fd < 0)
		return NULL;
	if (fstat(fd, &status) == 0 &&
	    (!S_ISREG(status.st_mode) || (fchmod(fd, PRIVATE_MODE) == 0 && ftruncate(fd, 0) == 0)))
		file = fdopen(fd, "w");
	if (!file)
		close(fd);
	return file;
}

static void put_block(FILE *out, const uint8_t *end)
{
	fwrite_unlocked(block, 1, (size_t)(end - block), out);
}

void capture_file_put_section(FILE *out, const char *comment)
{
	put_block(out, scap_pcapng_put_section(block, comment));
}

void capture_file_put_interface(FILE *out, const char *name, int datalink)
{
	put_block(out, scap_pcapng_put_interface(block, name, datalink));
}

void capture_file_put_packet(FILE *out, uint32_t interface, const struct scap_frame *frame,
			     const char *comment)
{
	const struct scap_pcapng_option option = { SCAP_PCAPNG_COMMENT,
						   comment ? (uint16_t)strlen(comment) : 0,
						   comment };
	struct scap_frame kept = *frame;

	kept.captured_len = SCAP_MIN(kept.captured_len, CAPTURE_MOST_FRAME);
	kept.wire_len = SCAP_MAX(frame->wire_len, frame->captured_len);
	put_block(out, scap_pcapng_put_packet(block, interface, &kept, comment ? &option : NULL));
}
