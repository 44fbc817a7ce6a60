/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Finds the packets of a file whose time stamps stray: they leap away, and those behind them come
 * back. Only what follows tells that from a real gap, so a file is read ahead at each leap.
 */
#ifndef SCAP_SOURCE_STRAYS_H
#define SCAP_SOURCE_STRAYS_H

#include "lib/source/source.h"

/*
 * Returns a source with the file's frames, of which the strays have SCAP_FRAME_STRAY_TIME.
 * It takes the file over, also on failure, which returns NULL. So does a file of NULL.
 */
struct scap_source *scap_strays_mark(struct scap_source *file, struct scap_error *error);

#endif
