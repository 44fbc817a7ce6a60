/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/app/output.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "tools/app/options.h"

static struct {
	pthread_mutex_t lock; /* guards the file, error_number and lines */
	FILE *file;
	const char *name;
	scap_t *capture;
	bool live;
	int error_number;
	uint64_t lines;
} output = { .lock = PTHREAD_MUTEX_INITIALIZER };

static bool same_file(const char *one, const char *other)
{
	struct stat a, b;

	return other && stat(one, &a) == 0 && stat(other, &b) == 0 && S_ISREG(a.st_mode) &&
	       a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static bool overwrites_input(const struct app_options *options)
{
	const char *source = options_source_path(options);

	for (size_t i = 0; i < options->pattern_file_count; i++)
		if (same_file(options->output, options->pattern_files[i]))
			return true;
	return same_file(options->output, source && !strcmp(source, "-") ? "/dev/stdin" : source);
}

bool output_open(const struct app_options *options, scap_t *capture, bool live)
{
	if (options->output && overwrites_input(options))
		return app_say("the output %s is also an input", options->output);
	output.name = options->output ? options->output : "standard output";
	output.file = options->output ? fopen(options->output, "we") : stdout;
	output.capture = capture;
	output.live = live;
	return output.file || app_say("cannot write to %s: %s", output.name, strerror(errno));
}

void output_fail(int error_number)
{
	pthread_mutex_lock(&output.lock);
	if (!output.error_number)
		output.error_number = error_number;
	pthread_mutex_unlock(&output.lock);
	scap_stop_capture(output.capture);
}

void output_line(const char *line, size_t len)
{
	pthread_mutex_lock(&output.lock);
	if (!output.error_number) {
		if (fwrite(line, 1, len, output.file) == len &&
		    (!output.live || fflush(output.file) == 0)) {
			output.lines++;
		} else {
			output.error_number = errno;
			scap_stop_capture(output.capture);
		}
	}
	pthread_mutex_unlock(&output.lock);
}

bool output_close(void)
{
	if (fclose(output.file) != 0 && !output.error_number)
		output.error_number = errno;
	return !output.error_number || app_say("cannot write to %s: %s; records are missing",
					       output.name, strerror(output.error_number));
}

uint64_t output_line_count(void)
{
	return output.lines;
}
