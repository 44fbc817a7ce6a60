/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/fleet/export_file.h"

#include <string.h>
#include <sys/stat.h>

#include "tools/ctl/text.h"

/* No lease is renewed during a write, so one to a slow reader has to be short. */
#define BUFFER_SIZE (256 << 10)
#define PIPE_BUFFER_SIZE (16 << 10)

bool export_file_open(struct export_file *file, const char *path, const char *comment)
{
	static char buffer[BUFFER_SIZE];
	struct stat status;
	/* A pipe, a device or a link must not be replaced by a file. */
	bool is_renamed =
		strcmp(path, "-") != 0 && (lstat(path, &status) != 0 || S_ISREG(status.st_mode));

	file->path = path;
	snprintf(file->written, sizeof(file->written), "%s%s", path,
		 is_renamed ? EXPORT_PARTIAL_SUFFIX : "");
	file->out = capture_file_create(file->written);
	if (!file->out)
		return ctl_say("cannot write %s: %m", file->written);
	setvbuf(file->out, buffer, _IOFBF, is_renamed ? sizeof(buffer) : PIPE_BUFFER_SIZE);
	capture_file_put_section(file->out, *comment ? comment : NULL);
	return true;
}

bool export_file_close(struct export_file *file, bool is_whole)
{
	const uint32_t torso[] = { SCAP_PCAPNG_PACKET, SCAP_PCAPNG_MOST_FIELDS, 0 };
	bool has_failed;

	if (!is_whole)
		fwrite(torso, sizeof(torso), 1, file->out);
	has_failed = ferror(file->out);
	if (fclose(file->out) != 0 || has_failed)
		return ctl_say("cannot write %s: %m", capture_file_name(file->written));
	if (!is_whole || strcmp(file->written, file->path) == 0)
		return true;
	if (rename(file->written, file->path) != 0)
		return ctl_say("cannot rename %s to %s: %m", file->written, file->path);
	snprintf(file->written, sizeof(file->written), "%s", file->path);
	return true;
}
