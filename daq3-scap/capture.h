/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The feeds of a process. Snort makes an instance of the module for each packet thread. Those that
 * name one interface share its feed and have a shard each, whereas each file has a feed of its own.
 * Any thread may call these.
 */
#ifndef SCAP_DAQ3_CAPTURE_H
#define SCAP_DAQ3_CAPTURE_H

#include <sys/queue.h>

#include "lib/feed/feed.h"

struct scap_daq3_capture {
	LIST_ENTRY(scap_daq3_capture) link;
	char *input;
	bool is_file;
	char *filter;
	struct scap_feed *feed; /* NULL until every instance has joined its capture */
	unsigned int joined, started, stopped, left;
	struct scap_error start_failure;
};

/* Sets the user's options. It is called for each feed. */
typedef bool scap_daq3_configure_fn(struct scap_options *options, void *context,
				    struct scap_error *error);

/* Returns NULL if memory has run out. Otherwise *shard is the caller's number in the capture. */
struct scap_daq3_capture *scap_daq3_capture_join(const char *input, bool is_file,
						 unsigned int *shard);

/* Opens those that wait. Only the last instance knows how many shards each must have. */
bool scap_daq3_captures_open(scap_daq3_configure_fn *configure, void *context,
			     struct scap_error *error);

bool scap_daq3_capture_set_filter(struct scap_daq3_capture *capture, const char *filter,
				  struct scap_error *error);

/* The first instance to start starts the feed, the last to stop or leave finishes or closes it. */
bool scap_daq3_capture_start(struct scap_daq3_capture *capture, struct scap_error *error);
void scap_daq3_capture_stop(struct scap_daq3_capture *capture);
void scap_daq3_capture_leave(struct scap_daq3_capture *capture);

/* Passes these on to every feed; see scap_feed_reload_rules(). */
void scap_daq3_captures_reload_rules(const struct scap_paths *found,
				     const struct scap_paths *settings);

#endif
