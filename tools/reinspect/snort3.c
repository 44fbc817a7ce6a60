/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/reinspect/snort3.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/port.h"
#include "lib/snort3/config.h"
#include "tools/ctl/text.h"

/*
 * The option -A replaces every logger, and the inspectors log into our directory. This removes
 * what would reach past it, or would give up packets while the second engine stands still. The
 * table "snort" has become options. It calls no function, since a sandbox may have none.
 */
#define ISOLATION                                                                            \
	"--lua=\nsnort, latency, trace, packet_capture, extractor, high_availability = nil " \
	"side_channel, mp_data_bus, file_connector, std_connector, tcp_connector = nil "     \
	"unixdomain_connector, file_trace = nil "                                            \
	"if daq then daq.inputs, daq.modules = nil end "                                     \
	"if output then output.quiet = nil end "                                             \
	"if process then process.chroot, process.daemon, process.threads = nil "             \
	"process.watchdog_timer = nil end "                                                  \
	"if host_cache then host_cache.dump_file = nil end "                                 \
	"if netflow then netflow.dump_file = nil end "                                       \
	"if rna then rna.dump_file = nil end "                                               \
	"alert_fast = { file = true } "                                                      \
	"if alert_json then alert_json.limit, alert_json.separator = nil end"

static bool has_word(const char *list, const char *word, size_t len)
{
	for (const char *at = list; (at = memmem(at, strlen(at), word, len)); at++)
		if ((at == list || strchr(" \t\n", at[-1])) && strchr(" \t\n", at[len]))
			return true;
	return false;
}

/* These belong to the live process, or name its inputs and logs. */
static bool is_dropped(const char *option)
{
	return has_word("-A -D -i -j -L -l -M -n -Q -q -r -s -T -t -z --control-socket "
			"--create-instance-file --create-pidfile --daq --daq-mode --daq-var "
			"--gen-dump-config --id-offset --id-subdir --id-zero --max-packet-threads "
			"--max-procs --pause --run-prefix --shell --snaplen",
			option, strcspn(option, "="));
}

static bool has_field(const char *fields, const char *name)
{
	return has_word(fields, name, strlen(name));
}

/* Without these, a live alert cannot be told from a late one. The default fields have them. */
static bool identifies_alerts(const char *fields)
{
	return !fields || (has_field(fields, "timestamp") && has_field(fields, "proto") &&
			   (has_field(fields, "rule") ||
			    (has_field(fields, "gid") && has_field(fields, "sid"))) &&
			   ((has_field(fields, "src_ap") && has_field(fields, "dst_ap")) ||
			    (has_field(fields, "src_addr") && has_field(fields, "src_port") &&
			     has_field(fields, "dst_addr") && has_field(fields, "dst_port"))));
}

/* Each packet thread has a log, with its number in the name or as a directory. */
static void find_logs(const struct scap_snort3_config *config, struct snort3_findings *found)
{
	found->is_json = scap_snort3_is_true(config, "alert_json.file") &&
			 identifies_alerts(scap_snort3_fact(config, "alert_json.fields"));
	found->alerts_name = found->is_json ? "alert_json.txt" : "alert_fast.txt";
	if (found->is_json || scap_snort3_is_true(config, "alert_fast.file"))
		snprintf(found->live_alerts, sizeof(found->live_alerts), "%s*%s%s",
			 scap_snort3_option(config, "--run-prefix") ?: "",
			 scap_snort3_option(config, "--id-subdir") ? "/" : "", found->alerts_name);
}

static bool add_options(struct scap_paths *command, const struct scap_snort3_config *config,
			bool is_json, struct scap_error *error)
{
	/* Its default snapshot length would cut merged segments and jumbo frames short. */
	const char *const ours[] = { ISOLATION,	   is_json ? "-Ajson" : "-Afast",
				     "-z1",	   "-s65535",
				     "--daq=pcap", "-r-" };
	bool ok = true;

	for (size_t i = 0; ok && i < config->options.count; i++)
		ok = is_dropped(config->options.list[i]) ||
		     scap_snort3_add_word(command, config->options.list[i], error);
	for (size_t i = 0; ok && i < SCAP_COUNT_OF(ours); i++)
		ok = scap_paths_add(command, ours[i], error);
	return ok;
}

bool snort3_replace_options(struct scap_paths *command, size_t first, struct snort3_findings *found)
{
	struct scap_snort3_config config = { 0 };
	struct scap_error error;
	bool ok = scap_snort3_config_read(&config, command, first, &error) &&
		  (config.facts.count ||
		   scap_fail(&error, "Snort 3 needs its configuration, as in -c snort.lua"));

	if (ok) {
		find_logs(&config, found);
		snprintf(found->user, sizeof(found->user), "%s",
			 scap_snort3_option(&config, "-u")		      ?:
				 scap_snort3_fact(&config, "process.set_uid") ?:
										"");
		while (command->count > first)
			free(command->list[--command->count]);
		ok = add_options(command, &config, found->is_json, &error);
	}
	scap_snort3_config_free(&config);
	return ok || ctl_say("%s", error.text);
}

static bool begins(const char *line, const char *words)
{
	return strncmp(line, words, strlen(words)) == 0;
}

/* Its count of rules includes those that only tell the types of files, and raise no alert. */
void snort3_note_line(struct snort3_totals *totals, const char *line)
{
	line += strspn(line, " ");
	totals->is_among_services &= *line != '-';
	totals->has_rules |=
		begins(line, "port rule counts") ||
		(totals->is_among_services && !begins(line, "file_id:") && !begins(line, "total:"));
	totals->is_among_services |= begins(line, "service rule counts");
	if (begins(line, "analyzed:") && !totals->packets)
		totals->packets = strtoull(line + strlen("analyzed:"), NULL, 10);
}
