/* SPDX-License-Identifier: GPL-2.0-only */
/* Creating a capture, and every setting made before it starts. */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/expression.h"
#include "lib/base/quantity.h"
#include "lib/streams/capture.h"
#include "lib/streams/refusal.h"

#define MIB ((size_t)1 << 20)
#define DEFAULT_MEMORY (256 * MIB)
#define LEAST_MEMORY (4 * MIB)

static int check_creation(const char *device, int memory_size, int reassembly_mode)
{
	if (!device || !*device)
		return scap_refuse("no device: give an interface, or file:PATH");
	if (memory_size != SCAP_DEFAULT && memory_size < (int)LEAST_MEMORY)
		return scap_refuse(
			"the memory size must be SCAP_DEFAULT or at least 4 MiB, not %d bytes",
			memory_size);
	return scap_check_parameter(SCAP_PARAM_REASSEMBLY_MODE, reassembly_mode);
}

static void set_defaults(struct scap_settings *settings, size_t memory)
{
	settings->engine.parameters =
		(struct scap_stream_parameters){ .chunk_size = 16384, .idle_seconds = 60 };
	settings->engine.waiting_memory = memory / 4;
	settings->engine.chunk_memory = memory - memory / 4;
	settings->engine.base_threshold = 600;
	settings->engine.overload_cutoff = INT64_MAX;
	settings->engine.verify_checksums = true;
	settings->rules.cutoff = SCAP_CUTOFF_NONE;
	settings->rules.direction_cutoff[0] = settings->rules.direction_cutoff[1] = SCAP_UNSET;
	settings->worker_count = 1;
	settings->max_shards = SCAP_MAX_STREAM_SHARDS;
}

scap_t *scap_create(const char *device, int memory_size, int reassembly_mode, int need_pkts)
{
	scap_t *sc;

	if (check_creation(device, memory_size, reassembly_mode) != 0)
		return NULL;
	sc = calloc(1, sizeof(*sc));
	if (!sc) {
		scap_fail(scap_thread_error(), "out of memory");
		return NULL;
	}
	pthread_mutex_init(&sc->stats_lock, NULL);
	sc->settings.memory_size =
		memory_size == SCAP_DEFAULT ? DEFAULT_MEMORY : (size_t)memory_size;
	if (!scap_device_open(&sc->device, device, sc->settings.memory_size, scap_thread_error())) {
		scap_close(sc);
		return NULL;
	}
	set_defaults(&sc->settings, sc->settings.memory_size - sc->device.config.ring_size);
	sc->settings.engine.decoder = sc->device.decoder;
	sc->settings.engine.secret = sc->device.config.secret;
	sc->settings.engine.lossless = !sc->device.live;
	sc->settings.engine.strict = reassembly_mode == SCAP_TCP_STRICT;
	sc->settings.engine.wants_packets = need_pkts;
	return sc;
}

void scap_close(scap_t *sc)
{
	if (!sc)
		return;
	pthread_mutex_destroy(&sc->stats_lock);
	scap_expression_free_rules(&sc->settings.rules);
	scap_device_close(&sc->device);
	free(sc);
}

int scap_datalink(scap_t *sc)
{
	return sc ? sc->device.datalink : scap_refuse("no capture");
}

static int check_unstarted(const scap_t *sc)
{
	if (!sc)
		return scap_refuse("no capture");
	return sc->started ? scap_refuse("the capture has already started") : 0;
}

int scap_set_filter(scap_t *sc, const char *bpf_filter)
{
	if (check_unstarted(sc))
		return -1;
	if (!bpf_filter)
		return scap_refuse("no BPF filter");
	return scap_expression_compile(&sc->settings.rules.filter, "BPF filter", bpf_filter,
				       sc->device.datalink, scap_thread_error()) ?
		       0 :
		       -1;
}

int scap_set_cutoff(scap_t *sc, int cutoff)
{
	if (check_unstarted(sc) || scap_check_cutoff(cutoff))
		return -1;
	sc->settings.rules.cutoff = cutoff;
	return 0;
}

int scap_add_cutoff_direction(scap_t *sc, int cutoff, int direction)
{
	if (check_unstarted(sc) || scap_check_cutoff(cutoff))
		return -1;
	if (direction != SCAP_TO_SERVER && direction != SCAP_TO_CLIENT)
		return scap_refuse("a direction must be SCAP_TO_SERVER or SCAP_TO_CLIENT, not %d",
				   direction);
	sc->settings.rules.direction_cutoff[direction] = cutoff;
	return 0;
}

static int add_class(const scap_t *sc, struct scap_classes *classes, int value,
		     const char *bpf_filter)
{
	if (classes->count == SCAP_MAX_CLASSES)
		return scap_refuse("more than %d classes", SCAP_MAX_CLASSES);
	if (!bpf_filter)
		return scap_refuse("no BPF filter");
	return scap_expression_add_class(classes, value, "BPF filter", bpf_filter,
					 sc->device.datalink, scap_thread_error()) ?
		       0 :
		       -1;
}

int scap_add_cutoff_class(scap_t *sc, int cutoff, const char *bpf_filter)
{
	if (check_unstarted(sc) || scap_check_cutoff(cutoff))
		return -1;
	return add_class(sc, &sc->settings.rules.cutoffs, cutoff, bpf_filter);
}

int scap_add_priority_class(scap_t *sc, int priority, const char *bpf_filter)
{
	if (check_unstarted(sc) || scap_check_priority(priority))
		return -1;
	return add_class(sc, &sc->settings.rules.priorities, priority, bpf_filter);
}

static bool parse_subnet(const char *text, struct scap_subnet *subnet)
{
	size_t len = strcspn(text, "/");
	char address[INET6_ADDRSTRLEN];
	uint64_t most = strchr(text, ':') ? 128 : 32, bits = most;

	if (len >= sizeof(address) || (text[len] && !scap_parse_count(text + len + 1, &bits)) ||
	    bits > most)
		return false;
	memcpy(address, text, len);
	address[len] = '\0';
	subnet->ip_version = most == 32 ? 4 : 6;
	subnet->bits = (uint8_t)bits;
	return inet_pton(most == 32 ? AF_INET : AF_INET6, address, subnet->address) == 1;
}

int scap_add_policy_subnet(scap_t *sc, int policy, const char *subnet)
{
	struct scap_subnet parsed = { .policy = (uint8_t)policy };

	if (check_unstarted(sc) || scap_check_parameter(SCAP_PARAM_POLICY, policy))
		return -1;
	if (!subnet || !parse_subnet(subnet, &parsed))
		return scap_refuse("bad subnet \"%.80s\": expected one such as 10.1.0.0/16",
				   subnet ? subnet : "");
	if (sc->settings.rules.subnet_count == SCAP_MAX_SUBNETS)
		return scap_refuse("more than %d subnets", SCAP_MAX_SUBNETS);
	sc->settings.rules.subnets[sc->settings.rules.subnet_count++] = parsed;
	return 0;
}

int scap_set_worker_threads(scap_t *sc, int thread_num)
{
	if (check_unstarted(sc))
		return -1;
	if (thread_num < 1 || thread_num > SCAP_MAX_WORKERS)
		return scap_refuse("there must be 1 to %d worker threads, not %d", SCAP_MAX_WORKERS,
				   thread_num);
	sc->settings.worker_count = (unsigned int)thread_num;
	return 0;
}

int scap_set_parameter(scap_t *sc, int parameter, int value)
{
	struct scap_streams_config *config;

	if (check_unstarted(sc) || scap_check_parameter(parameter, value))
		return -1;
	config = &sc->settings.engine;
	switch (parameter) {
	case SCAP_PARAM_INACTIVITY_TIMEOUT:
		config->parameters.idle_seconds = (uint32_t)value;
		break;
	case SCAP_PARAM_CHUNK_SIZE:
		config->parameters.chunk_size = (uint32_t)value;
		break;
	case SCAP_PARAM_OVERLAP_SIZE:
		config->parameters.overlap = (uint32_t)value;
		break;
	case SCAP_PARAM_FLUSH_TIMEOUT:
		config->parameters.flush_ms = (uint32_t)value;
		break;
	case SCAP_PARAM_REASSEMBLY_MODE:
		config->strict = value == SCAP_TCP_STRICT;
		break;
	case SCAP_PARAM_POLICY:
		sc->settings.rules.policy = (uint32_t)value;
		break;
	case SCAP_PARAM_BASE_THRESHOLD:
		config->base_threshold = (uint32_t)value * 10;
		break;
	case SCAP_PARAM_OVERLOAD_CUTOFF:
		config->overload_cutoff = value == SCAP_CUTOFF_NONE ? INT64_MAX : value;
		break;
	case SCAP_PARAM_MAX_CONNECTIONS:
		config->max_connections = (uint32_t)value;
		break;
	case SCAP_PARAM_MAX_SHARDS:
		sc->settings.max_shards = (unsigned int)value;
		break;
	default:
		config->verify_checksums = value;
	}
	return 0;
}

static int set_handler(scap_t *sc, enum scap_event_type type, void (*handler)(stream_t *sd))
{
	if (check_unstarted(sc))
		return -1;
	sc->settings.handler[type] = handler;
	return 0;
}

int scap_dispatch_creation(scap_t *sc, void (*handler)(stream_t *sd))
{
	return set_handler(sc, SCAP_EVENT_CREATION, handler);
}

int scap_dispatch_data(scap_t *sc, void (*handler)(stream_t *sd))
{
	return set_handler(sc, SCAP_EVENT_DATA, handler);
}

int scap_dispatch_termination(scap_t *sc, void (*handler)(stream_t *sd))
{
	return set_handler(sc, SCAP_EVENT_TERMINATION, handler);
}
