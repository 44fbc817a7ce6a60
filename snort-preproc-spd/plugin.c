/* SPDX-License-Identifier: GPL-2.0-only */
/* The spd preprocessor's life in Snort 2.9: loading, configuration, reload and exit. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/spd/spd_link.h"
#include "snort-preproc-spd/alerts.h"
#include "snort-preproc-spd/limiter.h"

SPD_EXPORT int InitializePreprocessor(DynamicPreprocessorData *snort);
SPD_EXPORT int LibVersion(DynamicPluginMeta *meta);

DynamicPreprocessorData _dpd;

struct setup {
	const struct _SnortConfig *owner; /* NULL for none */
	struct spd_config config;
	struct spd_sieve sieve;
	int stats_fd;
};

/*
 * Snort's swap callback misses a reload that adds or removes the preprocessor. So the reload
 * thread leaves its work in pending, and the packet thread takes it when Snort's configuration
 * has changed.
 */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for pending, and changes to active */
static struct setup pending = { .stats_fd = -1 }, active = { .stats_fd = -1 };
static const struct _SnortConfig *followed;

/* Read once, since by a reload Snort may be in a root without /proc. */
static struct scap_snort_command command;

/* The packet that the DAQ has handed to Snort, while Snort works on it. */
static const SFSnortPacket *wire_packet;

static void (*check_session_closed)(SFSnortPacket *packet);

static void attach(void);

static void discard(struct setup *setup)
{
	if (setup->stats_fd >= 0)
		close(setup->stats_fd);
	spd_sieve_close(&setup->sieve);
	*setup = (struct setup){ .stats_fd = -1 };
}

static void follow_snort(void)
{
	const struct _SnortConfig *current = _dpd.getCurrentSnortConfig();

	if (current == followed)
		return;
	pthread_mutex_lock(&lock);
	discard(&active);
	if (pending.owner == current) {
		active = pending;
		pending = (struct setup){ .stats_fd = -1 };
	}
	pthread_mutex_unlock(&lock);
	spd_limiter_configure(active.owner ? &active.config : NULL, &active.sieve, active.stats_fd);
	scap_spd_link_set_limits(active.config.limit, &active.config.never_cut);
	if (followed)
		scap_spd_link_reload_rules();
	else
		attach();
	followed = current;
}

static void begin_packet(void *argument, void *context)
{
	SFSnortPacket *packet = argument;

	(void)context;
	/* Skipping one would lose data from before the limit. */
	if (packet->flags & FLAG_REBUILT_STREAM)
		return;
	follow_snort();
	wire_packet = packet;
	if (!scap_spd_link_feed_decides())
		spd_limiter_before(packet);
}

/* Snort calls this last for each packet, and the session is still there. */
static void end_packet(SFSnortPacket *packet)
{
	if (packet == wire_packet) {
		spd_limiter_after(packet);
		wire_packet = NULL;
	}
	check_session_closed(packet);
	if (!(packet->flags & FLAG_REBUILT_STREAM))
		follow_snort();
}

static void note_alert(SFSnortPacket *packet)
{
	void *session = packet->stream_session;

	if (session)
		spd_limiter_promote(session);
	/* An expiring session is inspected during another flow's packet, which is innocent. */
	if (packet == wire_packet ||
	    (session && wire_packet && session == wire_packet->stream_session))
		scap_spd_link_promote();
}

static void idle(void)
{
	follow_snort();
	if (!scap_spd_link_feed_decides())
		spd_limiter_idle();
}

static void print_stats(int exiting)
{
	(void)exiting;
	_dpd.logMsg("SPD Preprocessor Statistics\n");
	if (scap_spd_link_feed_decides())
		_dpd.logMsg("  The scap DAQ decides, and its counters cover all that was cut.\n");
	else
		spd_stats_print(spd_limiter_stats());
}

static void finish(int signal, void *context)
{
	(void)signal, (void)context;
	if (!scap_spd_link_feed_decides() && !_dpd.isTestMode())
		spd_stats_record(active.stats_fd, spd_limiter_stats(), false);
}

/* None of this can be undone, or done safely from the reload thread. */
static void attach(void)
{
	/* A preprocessor has no call at a packet's end, so this entry of Snort's table is wrapped.
	 */
	check_session_closed = _dpd.sessionAPI->check_session_closed;
	_dpd.sessionAPI->check_session_closed = end_packet;
	_dpd.registerIdleHandler(idle);
	_dpd.registerPreprocStats("spd", print_stats);
	_dpd.addPreprocExit(finish, NULL, PRIORITY_LAST, SPD_ID);
	if (!spd_alerts_listen(note_alert))
		_dpd.errMsg("WARNING: spd: Snort refused its output module, so an alert will not "
			    "promote its flow\n");
}

/* Here every policy has its preprocessors, which is when Snort lets one join them all. */
static int join_policies(struct _SnortConfig *snort)
{
	tSfPolicyId policy = _dpd.getParserPolicy(snort);

	_dpd.addPreprocAllPolicies(snort, begin_packet, SPD_PRIORITY, SPD_ID, PROTO_BIT__ALL);
	_dpd.sessionAPI->enable_preproc_all_ports_all_policies(snort, SPD_ID, PROTO_BIT__ALL);
	_dpd.setParserPolicy(snort, policy);
	if (_dpd.isPreprocEnabled(snort, PP_STREAM))
		return 0;
	_dpd.errMsg("ERROR: spd: it counts packets in Stream's sessions; configure stream5_global "
		    "and stream5_tcp\n");
	return -1;
}

static void log_warning(enum scap_log_level level, const char *text)
{
	if (level == SCAP_LOG_WARNING)
		_dpd.errMsg("WARNING: spd: %s\n", text);
}

static bool may_skip(const struct spd_config *config)
{
	/* At the start, the DAQ has not yet said who it is. */
	if (command.uses_scap_daq || scap_spd_link_feed_decides())
		return false;
	return config->limit || !_dpd.isReadMode();
}

static bool prepare(struct _SnortConfig *snort, const char *text, struct scap_error *error)
{
	const char *path = pending.config.stats_file;

	if (_dpd.getParserPolicy(snort) != _dpd.getDefaultPolicy())
		return scap_fail(error, "it belongs in the default policy, and covers the others");
	if (pending.owner == snort || active.owner == snort)
		return scap_fail(error, "it is configured twice");
	discard(&pending);
	if (!spd_config_parse(&pending.config, text, error))
		return false;
	if (pending.config.triage && may_skip(&pending.config) &&
	    !spd_sieve_open(&pending.sieve, &command, log_warning, error))
		return false;
	pending.owner = snort;
	if (!*path)
		return true;
	/* By a reload, Snort may have given up the right to open it. */
	if (strcmp(path, active.config.stats_file) == 0)
		pending.stats_fd = fcntl(active.stats_fd, F_DUPFD_CLOEXEC, 0);
	if (pending.stats_fd < 0)
		pending.stats_fd = spd_stats_open(path, error);
	return pending.stats_fd >= 0;
}

static void describe(const struct setup *setup)
{
	const struct spd_config *config = &setup->config;

	_dpd.logMsg("SPD config:\n");
	if (config->limit)
		_dpd.logMsg("    Limit: %u packets\n", config->limit);
	else
		_dpd.logMsg("    Limit: adaptive, for a load of %g to %g, every %u packets\n",
			    config->low, config->high, config->interval);
	_dpd.logMsg("    Allowance after an alert: %u packets\n", config->allowance);
	_dpd.logMsg("    Never cut: %zu networks and ports\n", config->never_cut.count);
	if (setup->sieve.triage)
		_dpd.logMsg("    Triage: %u literals\n", scap_triage_literals(setup->sieve.triage));
}

static void configure(struct _SnortConfig *snort, char *text)
{
	struct scap_error error;
	bool ok;

	pthread_mutex_lock(&lock);
	ok = prepare(snort, text, &error);
	if (ok)
		describe(&pending);
	pthread_mutex_unlock(&lock);
	if (!ok) {
		_dpd.fatalMsg("%s(%d) spd: %s\n", *_dpd.config_file, *_dpd.config_line, error.text);
		return;
	}
	_dpd.addPreprocConfCheck(snort, join_policies);
	/* At the start there is no other thread, and the DAQ is about to ask for the limits. */
	if (snort == _dpd.getCurrentSnortConfig())
		follow_snort();
}

#ifdef SNORT_RELOAD
/* Snort may give the address of a configuration that failed to the next one. */
static void abandon(void *swap_data)
{
	pthread_mutex_lock(&lock);
	discard(swap_data);
	pthread_mutex_unlock(&lock);
}

static void reload(struct _SnortConfig *snort, char *text, void **swap_data)
{
	if (!*swap_data)
		abandon(&pending);
	*swap_data = &pending;
	configure(snort, text);
}

/* With NULL, Snort has nothing to abandon. */
static void *swap(struct _SnortConfig *snort, void *swap_data)
{
	(void)snort, (void)swap_data;
	return NULL;
}
#endif

int InitializePreprocessor(DynamicPreprocessorData *snort)
{
	struct scap_error error;

	if (snort->version != PREPROCESSOR_DATA_VERSION || snort->size != (int)sizeof(_dpd)) {
		fprintf(stderr, "ERROR: spd: it was built for another Snort; build it again with "
				"this one's snort_preproc.pc in PKG_CONFIG_PATH\n");
		return -1;
	}
	if (!command.config.count && !scap_snort_command_read(&command, &error)) {
		fprintf(stderr, "ERROR: spd: %s\n", error.text);
		return -1;
	}
	_dpd = *snort;
	spd_alerts_load();
#ifdef SNORT_RELOAD
	_dpd.registerPreproc("spd", configure, reload, NULL, swap, abandon);
#else
	_dpd.registerPreproc("spd", configure);
#endif
	return 0;
}

int LibVersion(DynamicPluginMeta *meta)
{
	meta->type = TYPE_PREPROCESSOR;
	meta->major = 1;
	meta->minor = 0;
	meta->build = 0;
	snprintf(meta->uniqueName, sizeof(meta->uniqueName), "SF_SPD");
	return 0;
}
