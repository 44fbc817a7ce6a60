/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells of the loss between two sensors, by flow and in sum. */
#ifndef SCAP_TOOLS_FLEET_LOSS_REPORT_H
#define SCAP_TOOLS_FLEET_LOSS_REPORT_H

#include "tools/fleet/loss_counts.h"

struct loss_style {
	const char *labels[2];
	bool json;
	bool lists_all; /* flows without loss too */
	bool is_whole;	/* both sensors have watched for as long as they were asked to */
};

/* The counts have been aligned. Returns false if no flow could be compared. */
bool loss_report(const struct loss_counts *counts, const struct loss_style *style);

#endif
