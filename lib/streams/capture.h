/* SPDX-License-Identifier: GPL-2.0-only */
/* The state behind scap_t, and the calls between the files of the public API. */
#ifndef SCAP_STREAMS_CAPTURE_H
#define SCAP_STREAMS_CAPTURE_H

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <streamcap/scap.h>

#include "core/streams.h"
#include "lib/base/expression.h"
#include "lib/source/cut_filter.h"
#include "lib/source/source.h"

#define SCAP_MAX_CLASSES 64
#define SCAP_MAX_SUBNETS 1024
#define SCAP_MAX_WORKERS 256
#define SCAP_KEPT_BUCKETS 16384
#define SCAP_UNSET (-2) /* for a direction's cutoff */

struct scap_classes {
	struct {
		struct scap_expression *expression;
		int value;
	} list[SCAP_MAX_CLASSES];
	int count;
};

struct scap_subnet {
	uint8_t address[16];
	uint8_t ip_version, bits, policy;
};

/* What is given to new streams. Constant once the capture has started. */
struct scap_rules {
	struct scap_expression *filter;
	int cutoff, direction_cutoff[2];
	struct scap_classes cutoffs, priorities;
	struct scap_subnet subnets[SCAP_MAX_SUBNETS];
	int subnet_count;
	uint8_t policy;
};

/* The workers' side of a connection, by its number. Only its own worker touches it. */
struct scap_client_state {
	void *user_state[2];
	uint32_t chunks[2];
	uint32_t processing_us[2];
	struct {
		uint32_t limit : 31; /* 1 more than a cutoff that a callback has set; or 0 */
		uint32_t has_kept : 1;
	} side[2];
};

_Static_assert(sizeof(struct scap_connection) + sizeof(struct scap_client_state) +
			       sizeof(uint32_t) <=
		       256,
	       "an idle connection, with its hash bucket, must fit 256 bytes");

struct scap_slot {
	struct scap_event event;
	struct scap_request requests[2];
};

/* The capture thread fills a slot, the worker runs it, and the capture thread releases it. */
struct scap_event_ring {
	struct scap_slot *slots;
	uint32_t size; /* a power of two */
	uint32_t released;
	_Alignas(64) atomic_uint filled;
	_Alignas(64) atomic_uint done;
};

struct scap_kept;

struct scap_worker {
	struct scap_event_ring creations, others;
	scap_t *capture;
	pthread_t thread;
	sem_t work;
	atomic_bool sleeps;
	bool stuck; /* this and the next are the capture thread's */
	uint32_t connections;
	struct scap_kept *kept[SCAP_KEPT_BUCKETS];
};

struct scap {
	struct scap_streams engine; /* first, so that its host callbacks can find the rest */
	struct scap_streams_config config;
	struct scap_rules rules;
	struct scap_source *source;
	void (*handler[3])(stream_t *sd); /* by enum scap_event_type */
	size_t memory_size;
	bool started;

	void *engine_memory, *chunk_memory;
	struct scap_client_state *clients;
	atomic_size_t kept_bytes;

	struct scap_worker *workers;
	int worker_count;
	int threads_running; /* 0 if callbacks run on the capture thread */
	atomic_bool workers_stop, capture_waits;
	sem_t progress;

	uint32_t kernel_owner[SCAP_CUT_SLOTS]; /* connection numbers */
	uint32_t kernel_entries;
	uint64_t packets_kernel, packets_straggling, steered;

	pthread_t capture_thread;
	pthread_mutex_t stats_lock; /* guards the next two */
	scap_stats_t stats;
	bool running;
};

/* names.c: the calling thread's error, and "return scap_refuse(...)" for -1 with a message. */
struct scap_error *scap_thread_error(void);
#define scap_refuse(...) (scap_fail(scap_thread_error(), __VA_ARGS__), -1)

/* settings.c: checks a value for a parameter, or a cutoff or priority. */
int scap_check_parameter(int parameter, int value);
int scap_check_cutoff(int cutoff);
int scap_check_priority(int priority);

/* rules.c */
void scap_rules_configure(const struct scap_rules *rules, struct scap_connection *connection,
			  const struct scap_datagram *first);
uint8_t scap_rules_policy(const struct scap_rules *rules, const struct scap_packet *packet);
void scap_rules_free(struct scap_rules *rules);

/* workers.c; all for the capture thread. */
uint32_t scap_workers_capacity(const scap_t *sc);
bool scap_workers_start(scap_t *sc);
void scap_workers_emit(scap_t *sc, const struct scap_event *event);
void scap_workers_exchange(scap_t *sc);
bool scap_workers_wait(scap_t *sc);
void scap_workers_wait_for_creation(scap_t *sc, const struct scap_connection *connection);
uint8_t scap_workers_choose(scap_t *sc, uint32_t hash);
void scap_workers_stop(scap_t *sc);

/* callback.c */
void scap_callback_run(struct scap_worker *worker, struct scap_slot *slot);

/* kept.c. join returns the kept bytes with the new ones after them, or NULL. */
char *scap_kept_join(struct scap_worker *worker, const struct scap_event *event, const char *fresh,
		     uint32_t fresh_len, uint32_t *kept_len);
bool scap_kept_store(struct scap_worker *worker, const struct scap_event *event,
		     const stream_t *sd);
void scap_kept_forget(struct scap_worker *worker, uint32_t connection, int side);

/* kernel_cutoff.c */
void scap_kernel_cutoff_add(scap_t *sc, struct scap_connection *connection);
void scap_kernel_cutoff_remove(scap_t *sc, struct scap_connection *connection);
void scap_kernel_cutoff_collect(scap_t *sc);
void scap_kernel_cutoff_finish(scap_t *sc);

#endif
