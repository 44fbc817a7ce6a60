/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/snort3/profile.h"

#include <stdlib.h>
#include <string.h>

#include "core/frame.h"
#include "lib/base/checksum_mode.h"
#include "lib/snort3/engine.h"
#include "lib/source/source.h"
#include "lib/triage/settings.h"
#include "lib/triage/words.h"

#define DEFAULT_SESSION_TIMEOUT_S 180
#define DEFAULT_IDLE_TIMEOUT_S 3600
#define UNTRACKED_TIMEOUT_S 30
#define MOST_TIMEOUT_S 86400

/* Whether any policy has one of these values for the key. */
static const char *find_any(const struct scap_paths *entries, const char *key, const char *values)
{
	for (size_t i = 0; i < entries->count; i++) {
		const char *value = scap_settings_value(entries->list[i], key);

		if (value && scap_is_one_of(value, values))
			return value;
	}
	return NULL;
}

/* A new command line loses the old one's -Q, and Snort would go passive with a mere warning. */
static bool refuse_inline(const struct scap_snort3_config *config, struct scap_error *error)
{
	const char *key = "", *value = NULL;

	if (scap_snort3_option(config, "-Q"))
		value = "-Q";
	else if (find_any(&config->options, "--daq-mode", "inline"))
		value = "--daq-mode inline";
	else if ((value = find_any(&config->facts, "daq.modules.mode", "inline")))
		key = "daq.modules.mode = ";
	else if ((value = find_any(&config->facts, "daq.modules.name", "nfq ipfw divert")))
		key = "daq.modules.name = ";
	else if (!scap_snort3_option(config, "--enable-inline-test") &&
		 (value = find_any(&config->facts, "ips.mode", "inline")))
		key = "ips.mode = ";
	return !value ||
	       scap_fail(error,
			 "Scap is passive and forwards nothing, but Snort has \"%s%s\". Keep the "
			 "stock DAQ on an inline sensor; on a passive one, remove that setting",
			 key, value);
}

/* Returns the shortest time after which any stream_tcp forgets a connection, or 0 without one. */
static uint64_t tcp_timeout_s(const struct scap_paths *facts)
{
	uint64_t least = UINT64_MAX, session = UINT64_MAX, idle = UINT64_MAX;

	for (size_t i = 0; i < facts->count; i++) {
		const char *fact = facts->list[i], *value;

		if (scap_settings_value(fact, "stream_tcp")) {
			least = SCAP_MIN(least, SCAP_MIN(session, idle));
			session = DEFAULT_SESSION_TIMEOUT_S;
			idle = DEFAULT_IDLE_TIMEOUT_S;
		} else if ((value = scap_settings_value(fact, "stream_tcp.session_timeout"))) {
			session = strtoul(value, NULL, 10);
		} else if ((value = scap_settings_value(fact, "stream_tcp.idle_timeout"))) {
			idle = strtoul(value, NULL, 10);
		}
	}
	least = SCAP_MIN(least, SCAP_MIN(session, idle));
	return least == UINT64_MAX ? 0 : SCAP_MAX(SCAP_MIN(least, MOST_TIMEOUT_S), 1);
}

/* The command line wins. Otherwise a checksum counts only if every policy tests it. */
static uint32_t ignored_checksums(const struct scap_snort3_config *config)
{
	const char *mode = scap_snort3_option(config, "-k");
	uint32_t ignored = 0;

	if (mode)
		return scap_checksum_mode_ignores(mode);
	for (size_t i = 0; i < config->facts.count; i++)
		if ((mode = scap_settings_value(config->facts.list[i], "network.checksum_eval")))
			ignored |= scap_checksum_mode_ignores(mode);
	return ignored;
}

/* Ports past a tunnel's share of the list widen its last range. Too many ports divide no flow. */
static void add_ports(struct scap_dialect *dialect, uint16_t tunnel, const char *ports)
{
	enum { SHARE = (SCAP_MAX_TUNNEL_PORTS - 1) / 3 };
	struct scap_tunnel_ports ranges[SHARE];
	int count = 0;

	for (char *end;; ports = end) {
		uint16_t port = (uint16_t)strtoul(ports, &end, 0);

		if (end == ports)
			break;
		if (count < SHARE)
			ranges[count++] = (struct scap_tunnel_ports){ tunnel, port, port };
		ranges[count - 1].first = SCAP_MIN(ranges[count - 1].first, port);
		ranges[count - 1].last = SCAP_MAX(ranges[count - 1].last, port);
	}
	for (int i = 0; i < count; i++)
		scap_dialect_add_ports(dialect, tunnel, ranges[i].first, ranges[i].last);
}

static struct scap_dialect dialect_of(const struct scap_snort3_config *config)
{
	bool has_teredo_anywhere = scap_snort3_is_true(config, "udp.deep_teredo_inspection");
	struct scap_dialect dialect = {
		/* Its key has the innermost addresses and VLAN, and nothing of any tunnel. */
		.omits = SCAP_OMIT_OUTER_VLANS | SCAP_OMIT_TUNNEL_DEPTH,
		.quirks = SCAP_QUIRK_UNSEQUENCED_ERSPAN | SCAP_QUIRK_LONG_ERSPAN |
			  (scap_snort3_is_true(config, "esp.decode_esp") ? SCAP_QUIRK_NULL_ESP : 0),
	};

	add_ports(&dialect, SCAP_UDP_GTP, scap_snort3_fact(config, "udp.gtp_ports") ?: "2152 3386");
	add_ports(&dialect, SCAP_UDP_VXLAN, scap_snort3_fact(config, "udp.vxlan_ports") ?: "4789");
	add_ports(&dialect, SCAP_UDP_GENEVE,
		  scap_snort3_fact(config, "udp.geneve_ports") ?: "6081");
	scap_dialect_add_ports(&dialect, SCAP_UDP_TEREDO,
			       has_teredo_anywhere ? 0 : SCAP_PORT_TEREDO,
			       has_teredo_anywhere ? UINT16_MAX : SCAP_PORT_TEREDO);
	return dialect;
}

bool scap_snort3_profile(const struct scap_snort3_config *config, struct scap_options *options,
			 struct scap_error *error)
{
	const char *log_dir =
		scap_snort3_option(config, "-l") ?: scap_snort3_fact(config, "output.logdir");
	uint64_t timeout_s = tcp_timeout_s(&config->facts);
	struct scap_host_profile *host = &options->host;

	host->program = "snort3";
	host->checks_only = scap_snort3_option(config, "-T");
	host->ignored_checksums = ignored_checksums(config);
	host->dialect = dialect_of(config);
	/* Where no inspector finds the ends of messages, a stream waits for its second segment. */
	host->flushes_by_twos = timeout_s != 0;
	host->gap_ends_parsing = true;
	host->section_size = SCAP_SNORT3_SECTION_SIZE;
	host->alerts_after_bypass = true;
	if (scap_snort3_is_true(config, "packets.vlan_agnostic"))
		options->vlan_tracking = false;
	if (!options->engine_timeout_ms)
		options->engine_timeout_ms = (timeout_s ?: UNTRACKED_TIMEOUT_S) * 1000;
	free(host->log_dir);
	host->log_dir = strdup(log_dir && *log_dir ? log_dir : ".");
	if (!host->log_dir)
		return scap_fail(error, "out of memory");
	return (options->interface && scap_source_is_file(options->interface)) ||
	       refuse_inline(config, error);
}
