/* SPDX-License-Identifier: GPL-2.0-only */
#include "snort-preproc-spd/stats.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/json.h"
#include "lib/base/system.h"
#include "lib/spd/histogram.h"
#include "snort-preproc-spd/snort.h"

#define FORMAT_VERSION 1
#define MOST_FILE_BYTES (32 << 20) /* a day or two; then it starts over */
#define LINE_GAP_NS (900 * SCAP_NS_PER_MS)
#define CHANGE_GAP_NS (100 * SCAP_NS_PER_MS)

int spd_stats_open(const char *path, struct scap_error *error)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK,
		      0644);
	struct stat status;

	if (fd < 0) {
		scap_fail(error, "cannot open stats_file %.300s: %m", path);
	} else if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode)) {
		scap_fail(error, "stats_file %.300s is not a regular file", path);
		close(fd);
		fd = -1;
	}
	return fd;
}

static bool append(int fd, const struct spd_stats *stats, bool running)
{
	char text[512];
	struct scap_json json = SCAP_JSON_ON(text);

	scap_json_open(&json, NULL, '{');
	scap_json_number(&json, "version", FORMAT_VERSION);
	scap_json_time(&json, "time", scap_clock_ns(CLOCK_REALTIME));
	scap_json_bool(&json, "running", running);
	if (stats->limit == SCAP_SPD_NO_LIMIT)
		scap_json_null(&json, "limit");
	else
		scap_json_number(&json, "limit", stats->limit);
	scap_json_number(&json, "packets", stats->packets);
	scap_json_number(&json, "skipped", stats->skipped);
	scap_json_number(&json, "skipped_bytes", stats->skipped_bytes);
	scap_json_number(&json, "rescued", stats->rescued);
	scap_json_number(&json, "dropped", stats->dropped);
	scap_json_number(&json, "flows", stats->flows);
	scap_json_number(&json, "flows_cut", stats->flows_cut);
	scap_json_number(&json, "flows_promoted", stats->flows_promoted);
	scap_json_number(&json, "load_percent", stats->load_percent);
	scap_json_finish(&json);
	if (lseek(fd, 0, SEEK_END) > MOST_FILE_BYTES && ftruncate(fd, 0) != 0)
		return false;
	errno = ENOSPC; /* a short write sets none */
	return write(fd, json.text, json.len) == (ssize_t)json.len;
}

void spd_stats_record(int fd, const struct spd_stats *stats, bool running)
{
	static uint64_t written_ns;
	static uint32_t written_limit;
	static bool failing;
	uint64_t now_ns = scap_clock_ns(CLOCK_MONOTONIC);
	uint64_t gap_ns = stats->limit == written_limit ? LINE_GAP_NS : CHANGE_GAP_NS;
	bool written;

	if (fd < 0 || (running && now_ns - written_ns < gap_ns))
		return;
	written_ns = now_ns;
	written_limit = stats->limit;
	written = append(fd, stats, running);
	if (!written && !failing)
		_dpd.errMsg("WARNING: spd: cannot write stats_file: %s\n", strerror(errno));
	failing = !written;
}

static void print_count(const char *name, uint64_t count)
{
	_dpd.logMsg("%18s: %12" PRIu64 "\n", name, count);
}

static void print_limit(const char *name, uint32_t limit)
{
	if (limit == SCAP_SPD_NO_LIMIT)
		_dpd.logMsg("%18s: %12s\n", name, "none");
	else
		print_count(name, limit);
}

void spd_stats_print(const struct spd_stats *stats)
{
	print_count("Packets", stats->packets);
	print_count("Skipped", stats->skipped);
	print_count("Skipped bytes", stats->skipped_bytes);
	print_count("Rescued", stats->rescued);
	print_count("Flows", stats->flows);
	print_count("Flows cut", stats->flows_cut);
	print_count("Flows promoted", stats->flows_promoted);
	print_limit("Limit", stats->limit);
	print_limit("Lowest limit", stats->lowest_limit);
	print_count("Limit changes", stats->limit_changes);
}
