/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A pcap file in the page cache, which several readers walk at once without a copy. Each gets every
 * frame, with its strays marked, and pays only for the bytes that it looks at.
 */
#ifndef SCAP_SOURCE_FILE_MAP_H
#define SCAP_SOURCE_FILE_MAP_H

#include "lib/source/source.h"

/* A reader should prefetch this far past the frame in hand, which is beyond the next batch. */
#define SCAP_FILE_MAP_READ_AHEAD ((size_t)128 << 10)

struct scap_file_map;

/* Returns NULL unless the path is of a regular file that pcap_records.h can read. */
struct scap_file_map *scap_file_map_open(const char *path);

/* After its source. map may be NULL. */
void scap_file_map_close(struct scap_file_map *map);

/*
 * Maps the file at its present length, and returns a source that is like the file's usual one but
 * has a ring for each reader; or NULL. It can be called once. A ring must be read until it ends or
 * fails, and only its own thread may touch its frames. A read can wait for a ring that is far
 * behind. After an interrupt, all rings end at the same frame.
 */
struct scap_source *scap_file_map_walk(struct scap_file_map *map, const struct scap_source *usual,
				       unsigned int rings);

#endif
