/* SPDX-License-Identifier: GPL-2.0-only */
/* The scap module for libdaq 3, and so for Snort 3. */
#include <stdlib.h>
#include <unistd.h>

#include "daq-scap/daq_var.h"
#include "daq-scap/framing.h"
#include "daq-scap/log.h"
#include "daq3-scap/capture.h"
#include "daq3-scap/check.h"
#include "daq3-scap/reload.h"
#include "daq3-scap/snort.h"
#include "daq3-scap/worker.h"
#include "lib/base/system.h"

#define MODULE_VERSION 1
#define DEFAULT_POOL_SIZE 256

struct instance {
	DAQ_ModuleInstance_h handle;
	struct scap_daq3_capture *capture;
	unsigned int shard, pool_size;
	bool runs;
	struct scap_daq3_worker worker; /* whole once it has started */
};

static DAQ_BaseAPI_t base;

static int load(const DAQ_BaseAPI_t *api)
{
	struct scap_error error;

	if (api->api_version != DAQ_BASE_API_VERSION || api->api_size != sizeof(base))
		return DAQ_ERROR;
	base = *api;
	if (scap_snort_is_host() && !scap_daq3_check_if_asked(&error)) {
		/* Snort would take no notice of a failure here, and call the configuration valid.
		 */
		fflush(stdout);
		fprintf(stderr, "ERROR: scap: %s\n", error.text);
		_exit(EXIT_FAILURE);
	}
	return DAQ_SUCCESS;
}

static int unload(void)
{
	scap_daq3_reload_finish();
	return DAQ_SUCCESS;
}

static int get_variable_descs(const DAQ_VariableDesc_t **table)
{
	static const DAQ_VariableDesc_t any = { "NAME", "any option that \"scapctl options\" lists",
						0 };

	*table = &any;
	return 1;
}

static int fail(DAQ_ModuleInstance_h handle, const char *text)
{
	base.set_errbuf(handle, "%s", text);
	scap_snort_exit_with_failure();
	return DAQ_ERROR;
}

static int fail_capture(const struct instance *instance, const char *text)
{
	int result = fail(instance->handle, text);

	if (!instance->capture->is_file)
		scap_snort_stop();
	return result;
}

static bool read_variables(struct scap_options *options, void *config, struct scap_error *error)
{
	const char *name, *value;

	for (base.config_first_variable(config, &name, &value); name;
	     base.config_next_variable(config, &name, &value))
		if (!scap_daq_set_variable(options, name, value, error))
			return false;
	return true;
}

static int stop(void *context)
{
	struct instance *instance = context;

	if (instance->runs) {
		/* Snort has said that it has no decoder for the file, and has read none of it. */
		if (instance->worker.pool.link == SCAP_LINK_UNKNOWN && !instance->worker.received)
			scap_snort_exit_with_failure();
		scap_daq3_worker_stop(&instance->worker);
		scap_daq3_capture_stop(instance->capture);
	}
	instance->runs = false;
	return DAQ_SUCCESS;
}

static void destroy(void *context)
{
	struct instance *instance = context;

	stop(instance);
	scap_daq3_pool_destroy(&instance->worker.pool);
	if (instance->capture)
		scap_daq3_capture_leave(instance->capture);
	free(instance);
}

static int instantiate(DAQ_ModuleConfig_h config, DAQ_ModuleInstance_h handle, void **context)
{
	bool is_file = base.config_get_mode(config) == DAQ_MODE_READ_FILE;
	bool is_last =
		base.config_get_instance_id(config) == base.config_get_total_instances(config);
	struct scap_error error = { "out of memory" };
	struct instance *instance;

	/* The feed reorders and withholds packets. */
	if (base.config_get_mode(config) == DAQ_MODE_INLINE)
		return fail(handle,
			    "Scap is passive and forwards nothing, but Snort runs inline. Keep "
			    "the stock DAQ on an inline sensor; on a passive one, remove -Q");
	instance = calloc(1, sizeof(*instance));
	if (!instance)
		return fail(handle, error.text);
	instance->handle = handle;
	instance->pool_size = base.config_get_msg_pool_size(config) ?: DEFAULT_POOL_SIZE;
	instance->worker.timeout_ms = base.config_get_timeout(config);
	instance->capture =
		scap_daq3_capture_join(base.config_get_input(config), is_file, &instance->shard);
	if (!instance->capture ||
	    ((is_file || is_last) && !scap_daq3_captures_open(read_variables, config, &error))) {
		destroy(instance);
		return fail(handle, error.text);
	}
	*context = instance;
	return DAQ_SUCCESS;
}

static int set_filter(void *context, const char *filter)
{
	struct instance *instance = context;
	struct scap_error error;

	return scap_daq3_capture_set_filter(instance->capture, filter, &error) ?
		       DAQ_SUCCESS :
		       fail(instance->handle, error.text);
}

/* Snort calls it on the packet thread, and drops its privileges afterwards. */
static int start(void *context)
{
	struct instance *instance = context;
	struct scap_daq3_worker *worker = &instance->worker;
	struct scap_feed *feed = instance->capture->feed;
	struct scap_error error;

	if (!feed || worker->shard)
		return fail(instance->handle, "an instance starts once, after all have been made");
	worker->shard = scap_feed_shard(feed, instance->shard);
	worker->live = scap_feed_source(feed)->live;
	worker->bypasses_all = scap_feed_options(feed)->bypass == SCAP_BYPASS_ALL;
	worker->clock_ms = scap_clock_ms();
	worker->alerts = scap_snort_alert_count();
	if (!worker->alerts && scap_snort_is_host() && !instance->shard)
		scap_daq_log(
			SCAP_LOG_WARNING,
			"this Snort does not show its alerts, so they promote and pin no flow");
	if (!scap_daq3_pool_init(&worker->pool, instance->pool_size, instance->handle,
				 scap_feed_source(feed)))
		return fail_capture(instance, "out of memory");
	instance->runs = scap_daq3_capture_start(instance->capture, &error);
	return instance->runs ? DAQ_SUCCESS : fail_capture(instance, error.text);
}

static int interrupt(void *context)
{
	struct instance *instance = context;

	if (instance->worker.shard)
		scap_daq3_worker_interrupt(&instance->worker);
	return DAQ_SUCCESS;
}

static unsigned int msg_receive(void *context, const unsigned int max, const DAQ_Msg_t *messages[],
				DAQ_RecvStatus *status)
{
	struct instance *instance = context;

	*status = instance->runs ? scap_daq3_worker_receive(&instance->worker, max, messages) :
				   DAQ_RSTAT_INVALID;
	if (*status == DAQ_RSTAT_ERROR)
		fail_capture(instance, scap_feed_error(instance->capture->feed));
	return *status == DAQ_RSTAT_OK;
}

static int msg_finalize(void *context, const DAQ_Msg_t *message, DAQ_Verdict verdict)
{
	struct instance *instance = context;

	return scap_daq3_worker_finalize(&instance->worker, message, verdict) ? DAQ_SUCCESS :
										DAQ_ERROR_INVAL;
}

static int get_msg_pool_info(void *context, DAQ_MsgPoolInfo_t *info)
{
	*info = ((struct instance *)context)->worker.pool.info;
	return DAQ_SUCCESS;
}

static int get_stats(void *context, DAQ_Stats_t *stats)
{
	const struct instance *instance = context;

	*stats = instance->worker.shard ? scap_daq3_worker_stats(&instance->worker) :
					  (DAQ_Stats_t){ 0 };
	return DAQ_SUCCESS;
}

static void reset_stats(void *context)
{
	struct instance *instance = context;

	if (instance->worker.shard)
		scap_daq3_worker_reset_stats(&instance->worker);
}

/* Packets are delivered whole, whatever Snort has asked for. */
static int get_snaplen(void *context)
{
	(void)context;
	return SCAP_FRAMING_MAX_LEN;
}

/*
 * Every injection fails, but without the flag Snort would open a raw socket and send its resets by
 * the host's routes. Without the flags for tunnels, it skips their whitelisted flows by itself.
 */
static uint32_t get_capabilities(void *context)
{
	(void)context;
	return DAQ_CAPA_WHITELIST | DAQ_CAPA_INTERRUPT | DAQ_CAPA_BPF | DAQ_CAPA_INJECT;
}

static int get_datalink_type(void *context)
{
	const struct scap_feed *feed = ((struct instance *)context)->capture->feed;

	return feed ? scap_daq3_datalink(scap_feed_source(feed)) : DAQ_ERROR_NOTSUP;
}

__attribute__((visibility("default"))) const DAQ_ModuleAPI_t DAQ_MODULE_DATA = {
	.api_version = DAQ_MODULE_API_VERSION,
	.api_size = sizeof(DAQ_ModuleAPI_t),
	.module_version = MODULE_VERSION,
	.name = "scap",
	.type = DAQ_TYPE_FILE_CAPABLE | DAQ_TYPE_INTF_CAPABLE | DAQ_TYPE_MULTI_INSTANCE,
	.load = load,
	.unload = unload,
	.get_variable_descs = get_variable_descs,
	.instantiate = instantiate,
	.destroy = destroy,
	.set_filter = set_filter,
	.start = start,
	.interrupt = interrupt,
	.stop = stop,
	.get_stats = get_stats,
	.reset_stats = reset_stats,
	.get_snaplen = get_snaplen,
	.get_capabilities = get_capabilities,
	.get_datalink_type = get_datalink_type,
	.msg_receive = msg_receive,
	.msg_finalize = msg_finalize,
	.get_msg_pool_info = get_msg_pool_info,
};
