/* SPDX-License-Identifier: GPL-2.0-only */
/* scapctl archive export. */
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/base/expression.h"
#include "tools/archive/commands.h"
#include "tools/archive/interfaces.h"
#include "tools/archive/remarks.h"

#define MOST_EXPRESSION 65536

struct export
{
	const char *path;
	char expression[MOST_EXPRESSION];
	struct scap_filter filter;
	int filter_datalink;
	struct remarks remarks;
	FILE *file; /* opened for the first packet, so that a mistake destroys nothing */
	struct interfaces interfaces;
	uint64_t packets;
	struct scap_archive_removal removed;
};

static bool compile(struct export *export, int datalink)
{
	struct scap_error error;

	if (!*export->expression || (export->filter.count && export->filter_datalink == datalink))
		return true;
	export->filter_datalink = datalink;
	return scap_expression_compile(&export->filter, "BPF expression", export->expression,
				       datalink, &error) ||
	       ctl_say("%s", error.text);
}

static bool write_packet(void *context, const struct scap_archive_origin *origin,
			 const struct scap_archive_record *record, const struct scap_packet *packet)
{
	const struct scap_archive_removal *removal = &record->removal;
	struct export *export = context;
	struct scap_error comment;

	(void)packet;
	if (!compile(export, origin->datalink))
		return false;
	if (!scap_filter_matches(&export->filter, &record->frame))
		return true;
	if (!export->file) {
		export->file = capture_file_create(export->path);
		if (!export->file)
			return ctl_say("cannot write %s: %m", export->path);
		capture_file_put_section(export->file,
					 *export->remarks.text ? export->remarks.text : NULL);
	}
	if (removal->packets)
		scap_fail(&comment,
			  "Ageing has removed %" PRIu64 " packets (%" PRIu64
			  " bytes) of this flow.",
			  removal->packets, removal->bytes);
	export->packets++;
	export->removed.packets += removal->packets;
	export->removed.bytes += removal->bytes;
	return interfaces_put_packet(&export->interfaces, export->file, origin, &record->frame,
				     removal->packets ? comment.text : NULL) &&
	       (!ferror(export->file) || ctl_say("cannot write %s: %m", export->path));
}

/* The archive's size would not hold, and one of its own files might be lost. */
static bool is_outside(const char *path, const struct view *view)
{
	char real[PATH_MAX];
	struct stat parent, archive;

	if (!realpath(path, real))
		snprintf(real, sizeof(real), "%s", path);
	return strcmp(path, "-") == 0 || stat(dirname(real), &parent) != 0 ||
	       fstat(view->directory.fd, &archive) != 0 || parent.st_dev != archive.st_dev ||
	       parent.st_ino != archive.st_ino ||
	       ctl_say("not writing %s, which is in the archive's directory", path);
}

static int export_view(struct export *export, struct view *view)
{
	bool ok;

	if (!is_outside(export->path, view) ||
	    (view->catalog.count &&
	     !compile(export, view->catalog.list[0].summary.origin.datalink)))
		return CTL_EXIT_USAGE;
	remarks_make(&export->remarks, view);
	ok = view_read(view, write_packet, export);
	if (export->file && fclose(export->file) != 0 && ok)
		ok = ctl_say("cannot write %s: %m", export->path);
	if (!ok)
		return EXIT_FAILURE;
	if (export->removed.packets)
		ctl_say("ageing has removed %s%" PRIu64 " packets (%s) of the exported flows; each "
			"has a comment on its last packet",
			export->remarks.lacks_flows ? "at least " : "", export->removed.packets,
			ctl_size(export->removed.bytes).text);
	if (export->packets)
		ctl_say("exported %" PRIu64 " packet%s to %s", export->packets,
			export->packets == 1 ? "" : "s",
			strcmp(export->path, "-") == 0 ? "standard output" : export->path);
	else
		ctl_say("no packet in the archive matches; nothing is written");
	return export->packets && !view->has_damage ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* As tcpdump takes them. */
static bool join_words(char *text, size_t size, char *const *words)
{
	for (size_t len = 0; *words; words++) {
		len += (size_t)snprintf(text + len, size - len, "%s%s", len ? " " : "", *words);
		if (len >= size)
			return ctl_say("the BPF expression is longer than %zu bytes", size - 1);
	}
	return true;
}

int archive_export_command(int argc, char **argv)
{
	static const struct option options[] = { SELECTION_OPTIONS, { 0 } };
	static struct export export;
	struct selection selection = { 0 };
	struct view_request request;
	int option, status;
	struct view view;

	while ((option = flags_next(argc, argv, "o:", options, ctl_say)) != -1) {
		if (option == '?' ||
		    (option == 'o' && export.path && !ctl_say("-o is given twice")))
			return ctl_misuse();
		export.path = option == 'o' ? optarg : export.path;
		if (!selection_take(&selection, option))
			return CTL_EXIT_USAGE;
	}
	if (!flags_check_operands(argc, argv, 1, INT_MAX, ARCHIVE_OPERAND, ctl_say))
		return ctl_misuse();
	if (!export.path) {
		ctl_say("export needs -o OUT");
		return ctl_misuse();
	}
	if (!join_words(export.expression, sizeof(export.expression), argv + optind + 1) ||
	    !capture_file_may_write(export.path) || !selection_finish(&selection))
		return CTL_EXIT_USAGE;
	request = view_request_for(&selection);
	status = view_open(&view, argv[optind], &request) ? export_view(&export, &view) :
							    EXIT_FAILURE;
	view_close(&view);
	scap_expression_free(&export.filter);
	return status;
}
