/* SPDX-License-Identifier: GPL-2.0-only */
/* Says what an archive lacks of the time that a view is to read. */
#ifndef SCAP_TOOLS_ARCHIVE_REMARKS_H
#define SCAP_TOOLS_ARCHIVE_REMARKS_H

#include "tools/archive/view.h"
#include "tools/ctl/capture_file.h"

/* All zeros at first. */
struct remarks {
	char text[CAPTURE_MOST_COMMENT]; /* the lines that have been said */
	size_t gaps;
	bool lacks_flows; /* some segment has no packet left to tell of a flow's removals */
};

void remarks_make(struct remarks *remarks, const struct view *view);

#endif
