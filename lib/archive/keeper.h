/* SPDX-License-Identifier: GPL-2.0-only */
/* The thread that looks after closed segments: it indexes them, stores the marks, and ages. */
#ifndef SCAP_ARCHIVE_KEEPER_H
#define SCAP_ARCHIVE_KEEPER_H

#include "lib/archive/space.h"
#include "lib/archive/store.h"

#define SCAP_ARCHIVE_MOST_CLOSED 8
#define SCAP_ARCHIVE_RECENT_ALERTS 256

struct scap_archive_closed {
	struct scap_archive_segment segment;
	struct scap_archive_contents *contents;
};

struct scap_archive_keeper {
	struct scap_archive_store *store;
	struct scap_archive_space *space;
	bool is_patient; /* for a file: it finishes its work before it ends */
	struct scap_archive_marks marks;
	struct scap_archive_flow_mark *storing;
	uint64_t marked_ns; /* the settled_ns of the marks that have been stored */
	uint32_t stored_ms;
	bool has_marks_failed;
	atomic_uint next_id;
	atomic_ullong start_ns; /* of the oldest segment */
	atomic_bool gives_up;
	atomic_int failure; /* the errno of the last step of ageing */

	pthread_mutex_t lock; /* guards the rest */
	pthread_cond_t has_work, has_room;
	struct scap_archive_closed closed[SCAP_ARCHIVE_MOST_CLOSED];
	size_t closed_count;
	struct scap_archive_flow_mark *pending;
	size_t pending_count;
	uint64_t settled_ns;
	struct scap_archive_recent_alert {
		union scap_flow_key key;
		uint64_t end_ns;
	} recent[SCAP_ARCHIVE_RECENT_ALERTS];
	bool has_ended;
};

/* The struct is all zeros at first. After this, also if it has failed, it is to be destroyed. */
bool scap_archive_keeper_init(struct scap_archive_keeper *keeper);
void scap_archive_keeper_destroy(struct scap_archive_keeper *keeper);

/* Takes stock of an open store. The first three members have been set. */
bool scap_archive_keeper_open(struct scap_archive_keeper *keeper, struct scap_error *error);

/* The thread. It returns after scap_archive_keeper_end(). */
void *scap_archive_keeper_run(void *argument);
void scap_archive_keeper_end(struct scap_archive_keeper *keeper);

/* Takes the contents over. It waits while the thread is behind by several segments. */
void scap_archive_keeper_add(struct scap_archive_keeper *keeper,
			     const struct scap_archive_closed *closed);

/* Any thread may call these two. A mark is dropped if too many wait to be stored. */
void scap_archive_keeper_mark(struct scap_archive_keeper *keeper,
			      const struct scap_archive_flow_mark *mark);
void scap_archive_keeper_settle(struct scap_archive_keeper *keeper, uint64_t settled_ns);

#endif
