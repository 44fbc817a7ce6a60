/* SPDX-License-Identifier: GPL-2.0-only */
/* scapctl spool export. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/ctl/capture_file.h"
#include "tools/spool/commands.h"
#include "tools/spool/order.h"

struct output {
	const char *name;
	bool is_stdout;
	FILE *file; /* opened for the first usable input, so that a mistake destroys nothing */
	bool failed;
	uint32_t interfaces;
	uint64_t packets;
};

static bool fail(struct output *output)
{
	if (!output->failed)
		ctl_say("cannot write %s: %m", output->name);
	output->failed = true;
	return false;
}

/* A sensor's spool may still be empty, but then it is locked. */
static bool is_spool(const char *path)
{
	char magic[sizeof(SCAP_SPOOL_MAGIC)] = "";
	int fd = open(path, O_RDONLY);
	bool found;

	if (fd < 0)
		return false;
	found = (flock(fd, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK) ||
		(read(fd, magic, sizeof(magic) - 1) > 0 && strcmp(magic, SCAP_SPOOL_MAGIC) == 0);
	close(fd);
	return found;
}

static bool may_write(const struct output *output, const struct spool_paths *inputs)
{
	struct stat target, input;

	if ((output->is_stdout ? fstat(STDOUT_FILENO, &target) : stat(output->name, &target)) !=
		    0 ||
	    !S_ISREG(target.st_mode))
		return true;
	for (size_t i = 0; i < inputs->count; i++)
		if (stat(inputs->list[i], &input) == 0 && input.st_dev == target.st_dev &&
		    input.st_ino == target.st_ino)
			return ctl_say("not overwriting %s, which is an input", inputs->list[i]);
	return output->is_stdout || !is_spool(output->name) ||
	       ctl_say("not overwriting %s, which is a spool or in use", output->name);
}

static bool write_packet(void *context, const struct scap_frame *frame)
{
	struct output *output = context;
	struct scap_frame finished = *frame;

	/* A spool's frames have had their checksums finished. */
	finished.flags = 0;
	capture_file_put_packet(output->file, output->interfaces - 1, &finished, NULL);
	output->packets++;
	return !ferror(output->file) || fail(output);
}

static bool export_input(struct output *output, const struct spool_input *input)
{
	if (input->in_use)
		return ctl_say("%s is in use by a running sensor; stop that first", input->path);
	/* A calm sensor leaves such a file, so it is no error among others. */
	if (spool_input_is_empty(input)) {
		ctl_say("%s is empty", input->path);
		return true;
	}
	if (!output->file) {
		output->file = output->is_stdout ? stdout : capture_file_create(output->name);
		if (!output->file)
			return fail(output);
		capture_file_put_section(output->file, NULL);
	}
	capture_file_put_interface(output->file, input->interface, input->survey.header.datalink);
	output->interfaces++;
	return spool_read_in_order(input, write_packet, output);
}

static bool finish(struct output *output)
{
	if (!output->file)
		return !output->failed && ctl_say("nothing to export");
	if (fclose(output->file) != 0 || output->failed)
		return fail(output);
	ctl_say("exported %" PRIu64 " packet%s to %s", output->packets,
		output->packets == 1 ? "" : "s", output->name);
	return true;
}

bool spool_export(char *const *arguments, int count, const char *name)
{
	bool is_stdout = strcmp(name, "-") == 0;
	struct output output = { .name = is_stdout ? "standard output" : name,
				 .is_stdout = is_stdout };
	struct spool_paths paths;
	bool ok = spool_paths_find(&paths, arguments, count);

	output.failed = !capture_file_may_write(name) || !may_write(&output, &paths);
	for (size_t i = 0; i < paths.count && !output.failed; i++) {
		struct spool_input input;

		if (!spool_input_open(&input, paths.list[i])) {
			ok = false;
			continue;
		}
		ok &= export_input(&output, &input);
		close(input.fd);
	}
	spool_paths_free(&paths);
	return finish(&output) && ok;
}
