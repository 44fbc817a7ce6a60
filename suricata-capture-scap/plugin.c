/* SPDX-License-Identifier: GPL-2.0-only */
/* Registers the plugin, opens the captures while still privileged, and creates the workers. */
#include "suricata-capture-scap/capture.h"

#include "conf.h"
#include "runmodes.h"
#include "suricata-plugin.h"
#include "suricata.h"
#include "util-affinity.h"
#include "util-datalink.h"
#include "util-ioctl.h"
#include "util-plugin.h"
#include "util-time.h"

#include <streamcap/scap.h>

static struct scap_capture captures[SCAP_MAX_CAPTURES];
static int capture_count;

static void log_line(enum scap_log_level level, const char *text)
{
	if (level == SCAP_LOG_WARNING)
		SCLogWarning("scap: %s", text);
	else
		SCLogNotice("scap: %s", text);
}

static void append_slot(ThreadVars *thread, const char *name, const void *data)
{
	TmModule *module = TmModuleGetByName(name);

	if (!module)
		FatalError("scap: Suricata has no module %s", name);
	TmSlotSetFuncAppend(thread, module, data);
}

static void spawn_worker(struct scap_capture *capture, unsigned int number)
{
	const char *source = scap_feed_options(capture->feed)->interface;
	char name[TM_THREAD_NAME_MAX];
	ThreadVars *thread;

	snprintf(name, sizeof(name), "%s#%02u%s%.9s", thread_name_workers, number % 1000,
		 capture->live ? "-" : "", capture->live ? LiveGetShortName(source) : "");
	thread = TmThreadCreatePacketHandler(name, "packetpool", "packetpool", "packetpool",
					     "packetpool", "pktacqloop");
	if (!thread)
		FatalError("scap: cannot create thread %s", name);
	if (capture->live) {
		thread->iface_name = SCStrdup(source);
		/* The statistics have the interface's whole name, as with af-packet. */
		if (!thread->iface_name || asprintf(&thread->printable_name, "%s#%02u-%s",
						    thread_name_workers, number, source) < 0)
			FatalError("scap: out of memory");
	}
	append_slot(thread, SCAP_RECEIVE_MODULE, capture);
	append_slot(thread, SCAP_DECODE_MODULE, capture);
	append_slot(thread, "FlowWorker", NULL);
	if (capture->live)
		append_slot(thread, "RespondReject", NULL);
	TmThreadSetCPU(thread, WORKER_CPU_SET);
	if (capture->live)
		scap_clock_add_worker(&capture->clocks[number - 1], thread);
	if (TmThreadSpawn(thread) != TM_ECODE_OK)
		FatalError("scap: cannot start thread %s", name);
}

/* As af-packet does, since the engine then sees merged frames in place of the wire's. */
static void warn_of_offloading(const struct scap_capture *capture)
{
	const struct scap_source *source = scap_feed_source(capture->feed);

	for (unsigned int i = 0; i < source->interface_count; i++)
		GetIfaceOffloading(source->interfaces[i].name, 0, 1);
}

static int run_workers(void)
{
	for (struct scap_capture *capture = captures; capture < captures + capture_count;
	     capture++) {
		const struct scap_options *options = scap_feed_options(capture->feed);

		if (capture->live) {
			TimeModeSetLive();
			scap_clock_open(capture);
			scap_eve_follow(capture);
			capture->device = LiveGetDevice(options->interface);
			scap_bypass_count_on(capture->device);
			if (!options->disable_offloading)
				warn_of_offloading(capture);
		} else {
			TimeModeSetOffline();
		}
		DatalinkSetGlobalType(scap_feed_source(capture->feed)->datalink);
		capture->workers_running = (unsigned int)options->threads;
		for (unsigned int i = 0; i < options->threads; i++)
			spawn_worker(capture, i + 1);
	}
	return 0;
}

static void require_one_capture(void)
{
	if (capture_count > 1)
		FatalError("scap: the single run mode takes one interface; use workers");
}

static int run_single(void)
{
	require_one_capture();
	return run_workers();
}

/* Suricata does not know that a plugin can be offline, so -r's defaults are set here. */
static void prepare_for_file(void)
{
	const char *value;

	if (SCConfGet("unix-command.enabled", &value) == 1 && value && strcmp(value, "auto") == 0)
		SCConfSet("unix-command.enabled", "no");
}

static void open_capture(struct scap_capture *capture, struct scap_options *options)
{
	const struct scap_source *source;
	struct scap_error error;
	const char *name;

	if (!scap_source_is_file(options->interface)) {
		scap_stock_refuse_inline();
		scap_stock_warn_of_filter(options);
	}
	scap_stock_follow_checksums(capture, options);
	capture->feed = scap_feed_open(options, log_line, &error);
	if (!capture->feed)
		FatalError("scap: %s", error.text);
	source = scap_feed_source(capture->feed);
	name = scap_feed_options(capture->feed)->interface;
	if (!scap_decode_supports(source->datalink))
		FatalError("scap: %s has link type %d, which Suricata cannot decode", name,
			   source->datalink);
	/* A merged segment raises the alerts of up to 114 packets, and the rest would be dropped.
	 */
	if (scap_feed_options(capture->feed)->deliver == SCAP_DELIVER_STREAMS &&
	    !SCConfGetNode("packet-alert-max"))
		SCConfSet("packet-alert-max", "255");
	capture->live = source->live;
}

static void open_captures(const char *arguments)
{
	static struct scap_options options[SCAP_MAX_CAPTURES];

	scap_require_same_build();
	capture_count = scap_read_config(arguments, options);
	for (int i = 0; i < capture_count; i++)
		open_capture(&captures[i], &options[i]);
}

static void init_capture(const char *arguments, int run_mode, int receive_slot, int decode_slot)
{
	open_captures(arguments);
	for (int i = 0; i < capture_count; i++)
		if (captures[i].live)
			LiveRegisterDeviceName(scap_feed_options(captures[i].feed)->interface);
		else
			prepare_for_file();
	RunModeRegisterNewRunMode(run_mode, "workers", "Each flow on one of several workers",
				  run_workers, NULL);
	RunModeRegisterNewRunMode(run_mode, "single", "One worker", run_single, NULL);
	scap_receive_register(receive_slot);
	scap_decode_register(decode_slot);
	scap_bypass_register();
	scap_evidence_read_outputs();
	if (captures[0].live)
		scap_eve_register();
	scap_rules_follow_reloads(captures, capture_count);
	/* Of a file's flows, only an archive needs to hear: it spares those that alert. */
	if (captures[0].live || scap_feed_options(captures[0].feed)->archive_dir)
		scap_flows_register(captures[0].live);
}

static const char *default_run_mode(void)
{
	return "workers";
}

/* Under -T, Suricata loads its plugins but initializes no capture. */
static void test_configuration(void)
{
	const char *run_mode;

	open_captures(suricata.capture_plugin_args);
	if (SCConfGet("runmode", &run_mode) == 1 && run_mode && strcmp(run_mode, "single") == 0)
		require_one_capture();
	for (int i = 0; i < capture_count; i++)
		scap_feed_close(captures[i].feed);
}

static void init_plugin(void)
{
	static SCCapturePlugin capture = {
		.name = "scap",
		.Init = init_capture,
		.GetDefaultMode = default_run_mode,
	};

	/* The plugin is loaded twice if suricata.yaml names its directory. */
	if (SCPluginFindCaptureByName(capture.name))
		return;
	SCPluginRegisterCapture(&capture);
	if (SCRunmodeGet() == RUNMODE_CONF_TEST && suricata.capture_plugin_name &&
	    strcmp(suricata.capture_plugin_name, capture.name) == 0)
		test_configuration();
}

__attribute__((visibility("default"))) SCPlugin *SCPluginRegister(void);

SCPlugin *SCPluginRegister(void)
{
	static SCPlugin plugin = {
		.suricata_version = SC_PACKAGE_VERSION,
		.name = "scap",
		.license = "GPL-2.0-only",
		.author = "the Scap suite",
		.Init = init_plugin,
	};

	plugin.version = SC_API_VERSION;
	plugin.plugin_version = scap_version();
	return &plugin;
}
