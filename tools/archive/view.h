/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * An archive as it is at one moment, for a reader. The segments that it is to read are held open,
 * so that the sensor can go on ageing them. Each function says what goes wrong.
 */
#ifndef SCAP_TOOLS_ARCHIVE_VIEW_H
#define SCAP_TOOLS_ARCHIVE_VIEW_H

#include "lib/archive/catalog.h"
#include "lib/archive/reader.h"
#include "tools/ctl/selection.h"

struct view_request {
	const struct selection *selection; /* NULL to read nothing */
	uint64_t from_ns, until_ns;
	/* If it is set, only the segments for whose time it returns true are read. */
	bool (*wants)(void *context, uint64_t start_ns, uint64_t end_ns);
	void *context;
};

struct view {
	struct view_request request;
	struct scap_archive_directory directory;
	struct scap_archive_catalog catalog; /* its sound segments of the selected source */
	struct scap_archive_input *inputs;
	size_t input_count;
	bool is_written; /* by a running sensor or an import */
	bool has_damage;
};

/* packet has the archive's key. Returns false to stop. */
typedef bool view_visit_fn(void *context, const struct scap_archive_origin *origin,
			   const struct scap_archive_record *record,
			   const struct scap_packet *packet);

/* Takes the request's times from its selection. */
struct view_request view_request_for(const struct selection *selection);

/* After this, also if it has failed, the view is to be closed. */
bool view_open(struct view *view, const char *path, const struct view_request *request);
void view_close(struct view *view);

/* Visits the selected packets. Damage becomes a gap. Returns false if it has been stopped. */
bool view_read(struct view *view, view_visit_fn *visit, void *context);

/* Returns the time up to which the archive has all that it will get. */
uint64_t view_end_ns(const struct view *view);

#endif
