/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/archive/export.h"

#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/base/expression.h"
#include "tools/archive/commands.h"
#include "tools/archive/headers.h"
#include "tools/archive/interfaces.h"
#include "tools/archive/remarks.h"

#define MOST_EXPRESSION 65536

struct export
{
	const char *path, *expression;
	bool omits_payload;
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
	struct scap_frame frame = record->frame;
	uint8_t headers[HEADERS_MOST];
	struct scap_error comment;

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
	if (export->omits_payload)
		headers_keep(&frame, origin, packet, headers);
	export->packets++;
	export->removed.packets += removal->packets;
	export->removed.bytes += removal->bytes;
	return interfaces_put_packet(&export->interfaces, export->file, origin, &frame,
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
	return EXIT_SUCCESS;
}

int export_write(const struct export_request *request, struct export_outcome *outcome)
{
	struct view_request wanted = view_request_for(request->selection);
	struct export export = { .path = request->path,
				 .expression = request->expression,
				 .omits_payload = request->omits_payload };
	struct view view;
	int status = view_open(&view, request->archive, &wanted) ? export_view(&export, &view) :
								   EXIT_FAILURE;

	*outcome = (struct export_outcome){ export.packets, view.has_damage };
	view_close(&view);
	scap_expression_free(&export.filter);
	return status;
}

static int export_and_tell(const struct export_request *request)
{
	struct export_outcome outcome;
	int status = export_write(request, &outcome);

	if (status != EXIT_SUCCESS)
		return status;
	if (outcome.packets)
		ctl_say("exported %" PRIu64 " packet%s to %s", outcome.packets,
			outcome.packets == 1 ? "" : "s", capture_file_name(request->path));
	else
		ctl_say("no packet in the archive matches; nothing is written");
	return outcome.packets && !outcome.has_damage ? EXIT_SUCCESS : EXIT_FAILURE;
}

int archive_export_command(int argc, char **argv)
{
	static const struct option options[] = { SELECTION_OPTIONS, { 0 } };
	static char expression[MOST_EXPRESSION];
	struct selection selection = { 0 };
	struct export_request request = { .selection = &selection, .expression = expression };
	int option;

	while ((option = flags_next(argc, argv, "o:", options, ctl_say)) != -1) {
		if (option == '?' ||
		    (option == 'o' && request.path && !ctl_say("-o is given twice")))
			return ctl_misuse();
		request.path = option == 'o' ? optarg : request.path;
		if (!selection_take(&selection, option, optarg))
			return CTL_EXIT_USAGE;
	}
	if (!flags_check_operands(argc, argv, 1, INT_MAX, ARCHIVE_OPERAND, ctl_say))
		return ctl_misuse();
	if (!request.path) {
		ctl_say("export needs -o OUT");
		return ctl_misuse();
	}
	if (!flags_join_expression(expression, sizeof(expression), argv + optind + 1, ctl_say) ||
	    !capture_file_may_write(request.path) || !selection_finish(&selection))
		return CTL_EXIT_USAGE;
	request.archive = argv[optind];
	return export_and_tell(&request);
}
