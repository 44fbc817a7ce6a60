/* SPDX-License-Identifier: GPL-2.0-only */
/* scapctl archive import. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "lib/archive/archive.h"
#include "lib/config/options.h"
#include "lib/source/strays.h"
#include "tools/archive/commands.h"
#include "tools/ctl/text.h"

#define BATCH 64

static bool copy_packets(struct scap_source *source, struct scap_archive *archive)
{
	struct scap_archive_lane *lane = scap_archive_lane(archive, 0);
	struct scap_archive_status status = { 0 };
	struct scap_frame frames[BATCH];
	struct scap_error error;
	int count = 0;

	for (uint64_t reads = 1; count >= 0 && !status.missed; reads++) {
		count = source->ops->read(source, 0, frames, BATCH, 0, &error);
		for (int i = 0; i < count; i++)
			scap_archive_lane_add(lane, &frames[i]);
		if (reads % 1024 == 0)
			scap_archive_status(archive, &status);
	}
	scap_archive_lane_end(lane, 0);
	return count != SCAP_SOURCE_FAILED || ctl_say("%s", error.text);
}

/* Returns false if the archive can take no more. A bad file only clears *is_whole. */
static bool import_source(const struct scap_options *options, struct scap_source *source,
			  const char *path, bool *is_whole)
{
	struct scap_archive_config config = {
		.path = options->archive_dir,
		.size = options->archive_size,
		.strategy = options->archive_ageing,
		.origin = { SCAP_ARCHIVE_FILES, source->datalink, (uint16_t)options->community_seed,
			    source->decoder.dialect },
		.lanes = 1,
		.log = ctl_log,
	};
	struct scap_archive_status status;
	struct scap_error error;
	struct scap_archive *archive = scap_archive_open(&config, &error);

	if (!archive || !scap_archive_start(archive, &error)) {
		scap_archive_close(archive);
		return ctl_say("%s", error.text);
	}
	*is_whole &= copy_packets(source, archive);
	scap_archive_finish(archive);
	scap_archive_status(archive, &status);
	ctl_say("imported %" PRIu64 " packet%s from %s%s; the archive holds %s of %s",
		status.written, status.written == 1 ? "" : "s", path,
		status.missed ? ", but not the rest" : "", ctl_size(status.bytes).text,
		ctl_size(status.size).text);
	scap_archive_close(archive);
	return !status.missed && !status.failure;
}

static bool import_files(const struct scap_options *options, char *const *paths)
{
	const struct scap_source_config config = { .dialect = SCAP_USUAL_DIALECT };
	bool goes_on = true, is_whole = true;

	for (; *paths && goes_on; paths++) {
		struct scap_error error;
		struct scap_source *source =
			scap_strays_mark(scap_file_open(&config, *paths, &error), &error);

		if (!source) {
			is_whole = ctl_say("%s", error.text);
			continue;
		}
		goes_on = import_source(options, source, *paths, &is_whole);
		source->ops->close(source);
	}
	return goes_on && is_whole;
}

int archive_import_command(int argc, char **argv)
{
	static const struct option flags[] = {
		{ "size", required_argument, NULL, 1 },
		{ "ageing", required_argument, NULL, 2 },
		{ "community-id-seed", required_argument, NULL, 3 },
		{ 0 },
	};
	static const char *const names[] = { "", "archive-size", "archive-ageing",
					     "community-id-seed" };
	struct scap_options options;
	struct scap_error error;
	int option = 0, status = CTL_EXIT_USAGE;
	bool ok = true;

	scap_options_init(&options);
	while (ok && (option = flags_next(argc, argv, "", flags, ctl_say)) != -1 && option != '?')
		ok = scap_options_set(&options, names[option], optarg, &error);
	if (ok &&
	    (option == '?' || !flags_check_operands(argc, argv, 2, INT_MAX,
						    ARCHIVE_OPERAND " and capture files", ctl_say)))
		ctl_misuse();
	else if (ok && scap_options_set(&options, "archive-dir", argv[optind], &error))
		status = import_files(&options, argv + optind + 1) ? EXIT_SUCCESS : EXIT_FAILURE;
	else
		ctl_say("%s", error.text);
	scap_options_free(&options);
	return status;
}
