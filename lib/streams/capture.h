/* SPDX-License-Identifier: GPL-2.0-only */
/* The state behind scap_t, and the calls between the files of the public API. */
#ifndef SCAP_STREAMS_CAPTURE_H
#define SCAP_STREAMS_CAPTURE_H

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <streamcap/scap.h>

#include "core/steering.h"
#include "core/streams.h"
#include "lib/base/expression.h"
#include "lib/source/cut_filter.h"
#include "lib/source/module.h"
#include "lib/source/source.h"

#define SCAP_MAX_WORKERS 256
#define SCAP_KEPT_BUCKETS 16384

#define SCAP_CANNOT_RESERVE \
	"cannot reserve memory: %m; lower the memory size or SCAP_PARAM_MAX_CONNECTIONS"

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

/* The capture thread fills a slot, the worker runs it, and the capture thread releases it. */
struct scap_event_ring {
	_Alignas(64) atomic_uint filled;
	uint32_t released;
	_Alignas(64) atomic_uint done;
	uint32_t size; /* a power of two */
	struct scap_slot *slots;
};

struct scap_kept;

struct scap_worker {
	struct scap_event_ring creations, others;
	scap_t *capture;
	pthread_t thread;
	sem_t work;
	atomic_bool sleeps;
	bool stuck;   /* the capture thread's */
	int queue_fd; /* with the module, in place of the rings */
	struct scap_kept *kept[SCAP_KEPT_BUCKETS];
};

struct scap {
	struct scap_streams engine; /* first, so that its host callbacks can find the rest */
	struct scap_streams_config config;
	struct scap_rules rules;	  /* constant once the capture has started */
	void (*handler[3])(stream_t *sd); /* by enum scap_event_type */
	size_t memory_size;
	bool started;

	struct scap_source_config device;   /* its name is valid only during the creation */
	struct scap_source *_Atomic source; /* NULL if the module has the interface */
	struct scap_source *spare;	    /* until the module has taken the capture on */
	struct scap_module module;	    /* closed if the engine runs in this process */
	struct scap_interface interface;
	int datalink;
	bool live;
	atomic_bool stop_asked;
	int stop_fd, drained_fd;

	void *chunk_memory;
	size_t clients_size, workers_size;
	struct scap_client_state *clients;
	atomic_size_t kept_bytes;

	struct scap_worker *workers;
	int worker_count;
	int threads_running; /* 0 if callbacks run on the capture thread */
	atomic_bool workers_stop, capture_waits;
	sem_t progress;
	struct scap_load loads[SCAP_MAX_WORKERS];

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

/* device.c. fall_back leaves the module for AF_PACKET, unless the module was asked for by name. */
bool scap_device_open(scap_t *sc, const char *device);
bool scap_device_fall_back(scap_t *sc);
void scap_device_close_spare(scap_t *sc);

/* run.c */
void scap_stats_publish(scap_t *sc, bool running);

/* in_process.c and in_kernel.c. read_stats leaves the sums to its caller. */
bool scap_in_process_run(scap_t *sc, struct scap_error *failure);
void scap_in_process_read_stats(const scap_t *sc, scap_stats_t *stats);
bool scap_in_kernel_prepare(scap_t *sc);
bool scap_in_kernel_run(scap_t *sc, struct scap_error *failure);
void scap_in_kernel_read_stats(const scap_t *sc, scap_stats_t *stats);

/* workers.c. The slots follow the workers. */
bool scap_workers_create(scap_t *sc, size_t connections, size_t slots, struct scap_error *error);
bool scap_workers_launch_next(scap_t *sc, void *(*work)(void *worker), struct scap_error *error);
void scap_workers_destroy(scap_t *sc);
void scap_worker_give_way(const struct scap_worker *worker);

/* rings.c; all for the capture thread. */
uint32_t scap_rings_capacity(const scap_t *sc);
bool scap_rings_start(scap_t *sc, struct scap_error *error);
void scap_rings_emit(scap_t *sc, const struct scap_event *event);
void scap_rings_exchange(scap_t *sc);
bool scap_rings_wait(scap_t *sc);
void scap_rings_wait_for_creation(scap_t *sc, const struct scap_connection *connection);
uint8_t scap_rings_choose(scap_t *sc, uint32_t hash);
void scap_rings_stop(scap_t *sc);

/* queues.c */
bool scap_queues_start(scap_t *sc, struct scap_error *error);
void scap_queues_stop(scap_t *sc);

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
