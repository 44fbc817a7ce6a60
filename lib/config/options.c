/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/config/options.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/base/quantity.h"

#define MIB ((uint64_t)1 << 20)
#define MIN_RING MIB
#define MAX_RING (64 * MIB)    /* for each worker */
#define MAX_RINGS (2048 * MIB) /* they may have to be one, which AF_PACKET keeps under 4 GiB */
#define MIN_WORKER_MEMORY (MIB / 2)
#define AUTO_WORKER_MEMORY (32 * MIB)
#define AUTO_LEAST_MEMORY (128 * MIB)

enum kind { TEXT, CHOICE, COUNT, SIZE, DURATION, MICROSECONDS, SWITCH, PRIORITY, ENDPOINTS, PATHS };

struct option {
	const char *name;
	size_t offset;
	enum kind kind;
	const char *initial;
	const char *help;
	const char *least, *most; /* written as a user would, for the error message */
	const char *word;	  /* stands for word_value; for a CHOICE, all words in order */
	uint64_t word_value;
	const char *heading; /* of the group that it begins */
};

#define FIELD(member) offsetof(struct scap_options, member)

/* clang-format off */
static const struct option table[] = {
	{ "interface", FIELD(interface), TEXT, .help =
	  "The interface, several as eth0:eth1, or file:PATH. Needed only where the engine's command "
	  "line names none.",
	  .heading = "The options that most sensors need" },
	{ "threads", FIELD(threads), COUNT, "auto", .least = "1", .most = "256", .word = "auto", .help =
	  "Engine workers. auto is one for each CPU in live Suricata, as many as -z in live Snort 3, and otherwise 1." },
	{ "memory", FIELD(memory), SIZE, "auto", .least = "1M", .most = "1T", .word = "auto", .help =
	  "All memory for packets and for the state of overloaded flows, the kernel's rings included. "
	  "auto is 32M a worker, and at least 128M." },
	{ "spool-dir", FIELD(spool_dir), TEXT, .help =
	  "Where to page packets. By default scap-spool in Suricata's log directory; for others, "
	  "/var/spool/streamcap, or ~/.local/state/streamcap without root." },
	{ "spool-size", FIELD(spool_size), SIZE, "auto", .least = "0", .most = "16T", .word = "auto",
	  .word_value = SCAP_UNLIMITED, .help =
	  "Disk space for paging; 0 turns it off. auto is a quarter of what is free, and at most 4G." },
	{ "archive-dir", FIELD(archive_dir), TEXT, .help =
	  "Where to keep every packet, for exports and the second look. Each capture needs its own. "
	  "Without it there is no archive." },
	{ "archive-size", FIELD(archive_size), SIZE, "auto", .least = "8M", .most = "256T", .word = "auto",
	  .help = "Disk space for the archive, with its index. auto is half of what is free." },
	{ "priority", FIELD(priorities), PRIORITY, .help =
	  "LEVEL:EXPRESSION or LEVEL:PORTS, repeatable. A flow whose first packet matches the BPF "
	  "expression in either direction, or that has one of the ports, gets the level, from -3 to 3. "
	  "The highest match wins; other flows get 0." },
	{ "never-cut", FIELD(never_cut), ENDPOINTS, .help =
	  "Networks, ports and ranges of ports, repeatable. Their flows are all head, and no cutoff applies." },
	{ "bpf-filter", FIELD(bpf_filter), TEXT, .help =
	  "Deliver only packets that match this BPF expression. A filter on the engine's command "
	  "line takes its place." },
	{ "ledger", FIELD(ledger), TEXT, "auto", .help =
	  "A JSON Lines file that names each flow with uninspected packets, or none. auto is "
	  "scap-ledger.jsonl in the engine's log directory for a live capture." },
	{ "stats-file", FIELD(stats_file), TEXT, "auto", .help =
	  "A file that holds the counters as one JSON object, replaced each second and at exit, or none. "
	  "auto is /run/streamcap/ENGINE-INTERFACE.json for a live capture, where scapctl finds it." },
	{ "dry-run", FIELD(dry_run), SWITCH, "no", .help =
	  "Decide and record, but deliver everything that the BPF filter passes, in order." },
	{ "backend", FIELD(backend), CHOICE, "auto", .word = "auto|afpacket|kmod|xdp", .help =
	  "The live back end. auto takes the kernel module if it is loaded and has room, and otherwise "
	  "afpacket. xdp is afpacket with cut flows dropped in the driver, and needs mirror.",
	  .heading = "Tuning: capture" },
	{ "mirror", FIELD(mirror), SWITCH, "no", .help =
	  "Declares that nothing else on this host needs the interface's packets, so that backend=xdp "
	  "may drop them." },
	{ "balance", FIELD(balance), CHOICE, "hosts", .word = "hosts|flows", .help =
	  "What picks a packet's worker. hosts keeps IP fragments and FTP data with their flow; "
	  "flows spreads better when a few hosts carry most traffic." },
	{ "promiscuous", FIELD(promiscuous), SWITCH, "yes", .help =
	  "Whether to put the interface in promiscuous mode. In Snort 2.9 it follows -p." },
	{ "disable-offloading", FIELD(disable_offloading), SWITCH, "no", .help =
	  "Whether to keep the card from merging segments (GRO, LRO, TSO, GSO and SG) until the engine "
	  "stops. It needs CAP_NET_ADMIN. In Suricata it follows capture.disable-offloading, which is on." },
	{ "kernel-filter", FIELD(kernel_filter), SWITCH, "yes", .help =
	  "Whether to drop cut and bypassed flows in the kernel. Without that, afpacket loads no eBPF program, and all workers share one ring." },
	{ "max-flows", FIELD(max_flows), COUNT, "262144", .least = "16", .most = "1000000000", .help =
	  "The flow table's size for each worker, at 256 bytes a flow. When it is full, the idlest flow with no packet waiting is forgotten, or else the new one goes untracked.",
	  .heading = "Tuning: flows" },
	{ "flow-timeout", FIELD(flow_timeout_ms), DURATION, "10min", .least = "1s", .most = "168h", .help =
	  "How long an idle TCP connection is remembered. Other flows get at most 2min, unfinished "
	  "handshakes 1min and closed connections 10s." },
	{ "engine-timeout", FIELD(engine_timeout_ms), DURATION, "auto", .least = "1s", .most = "168h",
	  .word = "auto", .help =
	  "After how long Snort forgets an idle TCP connection. auto reads the shortest TCP timeout from "
	  "its configuration. Suricata needs none." },
	{ "vlan-tracking", FIELD(vlan_tracking), SWITCH, "yes", .help =
	  "Whether VLAN ids tell flows apart. It follows Suricata's vlan.use-for-tracking and "
	  "Snort's vlan_agnostic." },
	{ "tunnel-tracking", FIELD(tunnel_tracking), SWITCH, "no", .help =
	  "Whether VNIs, GRE keys and ERSPAN session ids tell flows apart, which they do in neither "
	  "engine. Turn it on only if tenants share addresses and each connection keeps one id." },
	{ "cutoff", FIELD(cutoff), SIZE, "none", .least = "0", .most = "1024T", .word = "none",
	  .word_value = SCAP_UNLIMITED, .help =
	  "A fixed limit on each direction of a flow, in payload bytes. The packet that crosses it "
	  "is delivered whole." },
	{ "bypass", FIELD(bypass), CHOICE, "yes", .word = "yes|no|all", .help =
	  "Whether to withhold flows that the engine bypasses (Snort: whitelists). all adds Snort's "
	  "blacklist and ignore verdicts, after which a passive Snort could still have alerted." },
	{ "head", FIELD(head), SIZE, "16K", .least = "1", .most = "1G", .help =
	  "How much payload, each way, is a flow's head: served first and given up last. In Snort 3 the default is 20K.",
	  .heading = "Tuning: overload" },
	{ "renewed-heads", FIELD(renewed_heads), COUNT, "4", .least = "0", .most = "1000000", .help =
	  "Each new request on a TCP connection begins a new head, until a direction has used this many "
	  "heads' worth of bytes and a sixteenth of the connection's. 0 turns it off." },
	{ "cutoff-jitter", FIELD(cutoff_jitter), COUNT, "50", .least = "0", .most = "1000", .help =
	  "Each flow's head and adaptive cutoff are larger by a secret share, up to this percentage." },
	{ "promote", FIELD(promote), SIZE, "1M", .least = "0", .most = "1T", .help =
	  "How much more of a flow, each way, counts as head after an alert. 0 turns it off." },
	{ "max-delay", FIELD(max_delay_ms), DURATION, "15s", .least = "500ms", .most = "24h", .help =
	  "Without a spool, how long a packet may wait, or twice that for a head behind its flow's tail. Keep it under "
	  "half of the engine's shortest flow timeout." },
	{ "spool-delay", FIELD(spool_delay_ms), DURATION, "1h", .least = "1s", .most = "168h", .help =
	  "Takes the place of max-delay while the spool has room: from half of this wait, the spool "
	  "counts as full." },
	{ "drain-time", FIELD(drain_time_ms), DURATION, "5s", .least = "0s", .most = "50s", .help =
	  "How long Suricata keeps working off its backlog after it is told to stop." },
	{ "triage", FIELD(triage), SWITCH, "yes", .help =
	  "Whether to scan the tails that would be shed for the rules' literals, and deliver the hits.",
	  .heading = "Tuning: triage" },
	{ "triage-rules", FIELD(triage_rules), PATHS, .help =
	  "A rule file, directory or pattern to take literals from, repeatable. By default the files "
	  "that the engine has loaded." },
	{ "triage-budget", FIELD(triage_budget), COUNT, "10", .least = "1", .most = "100", .help =
	  "The percentage of the scanned bytes that hits may send to the engine." },
	{ "triage-rate", FIELD(triage_rate), SIZE, "256M", .least = "64K", .most = "1T", .help =
	  "How many bytes a second may be scanned. Beyond that, tails are cut in the kernel." },
	{ "watchdog", FIELD(watchdog), SWITCH, "yes", .help =
	  "Whether flows and clients that are costly to the engine wait behind the others.",
	  .heading = "Tuning: the watchdog" },
	{ "watchdog-low", FIELD(watchdog_low_us), MICROSECONDS, "auto", .least = "50us", .most = "1s",
	  .word = "auto", .help =
	  "The shortest interval of the watchdog's timer, in CPU time. auto learns it, from 1ms to 5ms." },
	{ "watchdog-high", FIELD(watchdog_high_us), MICROSECONDS, "auto", .least = "50us", .most = "4s",
	  .word = "auto", .help =
	  "The longest interval. auto is four times the shortest." },
	{ "watchdog-share", FIELD(watchdog_share), COUNT, "5", .least = "1", .most = "50", .help =
	  "The percentage of a worker's time that deferred flows get even when it has none to spare." },
	{ "watchdog-memory", FIELD(watchdog_memory_ms), DURATION, "10min", .least = "1s", .most = "24h", .help =
	  "How long a slow packet is held against its flow. A client's offences count half after each "
	  "such time." },
	{ "deliver", FIELD(deliver), CHOICE, "auto", .word = "auto|packets|streams|grouped", .help =
	  "packets never merges segments. grouped always groups packets by service and flow. streams also "
	  "merges full TCP segments. auto does both only under backlog, and merges only tails, for a Suricata that logs no packets.",
	  .heading = "Tuning: stream delivery" },
	{ "batch-size", FIELD(batch_size), COUNT, "16384", .least = "1", .most = "1000000", .help =
	  "How many packets are grouped at a time. A batch also ends at a sixth of a worker's memory." },
	{ "batch-timeout", FIELD(batch_timeout_ms), DURATION, "500ms", .least = "10ms", .most = "4s", .help =
	  "How long a packet may wait for its batch to fill; with deliver=auto, at most 50ms." },
	{ "stream-depth", FIELD(stream_depth), SIZE, "0", .least = "0", .most = "1024T", .help =
	  "The engine's reassembly depth, which no merged segment crosses; 0 for none. In Suricata it "
	  "follows stream.reassembly.depth." },
	{ "ledger-size", FIELD(ledger_size), SIZE, "1G", .least = "4M", .most = "16T", .word = "none",
	  .word_value = SCAP_UNLIMITED, .help =
	  "A live capture's ledger is renamed to NAME.old at this size, which replaces the last of that name.",
	  .heading = "Tuning: the ledger and the archive" },
	{ "ledger-interval", FIELD(ledger_interval_ms), DURATION, "1min", .least = "1s", .most = "168h", .help =
	  "How long after a skip a flow that has not ended is listed all the same." },
	{ "eve-rate", FIELD(eve_rate), COUNT, "600", .least = "0", .most = "60000", .help =
	  "How many uninspected flows a live Suricata names in its EVE log, at once and then in each minute. "
	  "The rest are counted. 0 turns off all events of type scap, those about episodes too." },
	{ "community-id-seed", FIELD(community_seed), COUNT, "0", .least = "0", .most = "65535", .help =
	  "The seed of the ledger's and the archive's Community IDs. In Suricata it follows the EVE log's." },
	{ "archive-ageing", FIELD(archive_ageing), CHOICE, "cutoff", .word = "cutoff|flows|packets", .help =
	  "What a full archive keeps of older traffic: the start of every flow, a sample of whole flows, "
	  "or a sample of packets." },
};
/* clang-format on */

static bool parse_number(const struct option *option, const char *text, uint64_t *value)
{
	if (option->kind == SIZE)
		return scap_parse_size(text, value);
	if (option->kind == MICROSECONDS)
		return scap_parse_microseconds(text, value);
	return option->kind == DURATION ? scap_parse_duration(text, value) :
					  scap_parse_count(text, value);
}

static bool set_number(const struct option *option, const char *text, uint64_t *field,
		       struct scap_error *error)
{
	uint64_t value, least = 0, most = 0;

	if (option->word && strcasecmp(text, option->word) == 0) {
		*field = option->word_value;
		return true;
	}
	parse_number(option, option->least, &least);
	parse_number(option, option->most, &most);
	if (!parse_number(option, text, &value) || value < least || value > most)
		return scap_fail(error, "bad value \"%.80s\" for option %s: expected %s to %s%s%s",
				 text, option->name, option->least, option->most,
				 option->word ? ", or " : "", option->word ? option->word : "");
	*field = value;
	return true;
}

static bool set_choice(const struct option *option, const char *text, uint64_t *field,
		       struct scap_error *error)
{
	const char *word = option->word;

	for (uint64_t index = 0; *word; index++) {
		size_t len = strcspn(word, "|");

		if (strlen(text) == len && strncasecmp(text, word, len) == 0) {
			*field = index;
			return true;
		}
		word += len + (word[len] == '|');
	}
	return scap_fail(error, "bad value \"%.80s\" for option %s: expected %s", text,
			 option->name, option->word);
}

static bool set_text(const char *text, char **field, struct scap_error *error)
{
	char *copy = strdup(text);

	if (!copy)
		return scap_fail(error, "out of memory");
	free(*field);
	*field = copy;
	return true;
}

static bool add_priority(const char *text, struct scap_priorities *priorities,
			 struct scap_error *error)
{
	char *end;
	long level = strtol(text, &end, 10);
	const char *colon = end + strspn(end, " ");

	if (end == text || *colon != ':' || !colon[1 + strspn(colon + 1, " ,")] ||
	    level < SCAP_LOWEST_PRIORITY || level > SCAP_HIGHEST_PRIORITY)
		return scap_fail(
			error,
			"bad value \"%.80s\" for option priority: expected a level from "
			"-3 to 3, a colon and ports or a BPF expression, as in \"1:22,25\" "
			"or \"1:tcp port 22\"",
			text);
	if (!colon[1 + strspn(colon + 1, "0123456789-, ")])
		return scap_endpoints_add(&priorities->ports[level - SCAP_LOWEST_PRIORITY],
					  colon + 1, "option priority", error);
	if (priorities->count == SCAP_MAX_PRIORITIES)
		return scap_fail(error, "option priority is given more than %d times",
				 SCAP_MAX_PRIORITIES);
	if (!set_text(colon + 1, &priorities->list[priorities->count].expression, error))
		return false;
	priorities->list[priorities->count++].level = (int)level;
	return true;
}

bool scap_options_set(struct scap_options *options, const char *name, const char *value,
		      struct scap_error *error)
{
	const struct option *option = table;
	void *field;

	while (option < table + SCAP_COUNT_OF(table) && strcmp(option->name, name) != 0)
		option++;
	if (option == table + SCAP_COUNT_OF(table))
		return scap_fail(error, "unknown option \"%.80s\" (\"scapctl options\" lists them)",
				 name);
	field = (char *)options + option->offset;
	if (!value && option->kind == SWITCH)
		value = "yes";
	if (!value || !*value)
		return scap_fail(error, "option %s needs a value", name);

	switch (option->kind) {
	case TEXT:
		return set_text(value, field, error);
	case CHOICE:
		return set_choice(option, value, field, error);
	case PRIORITY:
		return add_priority(value, field, error);
	case ENDPOINTS:
		return scap_endpoints_add(field, value, "option never-cut", error);
	case PATHS:
		return scap_paths_add(field, value, error);
	case SWITCH:
		return scap_parse_switch(value, field) ||
		       scap_fail(error, "bad value \"%.80s\" for option %s: expected yes or no",
				 value, name);
	default:
		return set_number(option, value, field, error);
	}
}

void scap_options_init(struct scap_options *options)
{
	struct scap_error unused;

	memset(options, 0, sizeof(*options));
	options->host.dialect = SCAP_USUAL_DIALECT;
	for (size_t i = 0; i < SCAP_COUNT_OF(table); i++)
		if (table[i].initial)
			scap_options_set(options, table[i].name, table[i].initial, &unused);
}

void scap_options_free(struct scap_options *options)
{
	for (size_t i = 0; i < SCAP_COUNT_OF(table); i++)
		if (table[i].kind == TEXT)
			free(*(char **)((char *)options + table[i].offset));
	free(options->host.spool_dir);
	free(options->host.log_dir);
	scap_paths_free(&options->triage_rules);
	scap_paths_free(&options->host.rules);
	scap_paths_free(&options->host.rule_settings);
	for (size_t i = 0; i < options->priorities.count; i++)
		free(options->priorities.list[i].expression);
	memset(options, 0, sizeof(*options));
}

struct scap_dialect scap_options_dialect(const struct scap_options *options)
{
	struct scap_dialect dialect = options->host.dialect;

	dialect.omits |= options->vlan_tracking ? 0 : SCAP_OMIT_VLANS;
	dialect.omits |= options->tunnel_tracking ? 0 : SCAP_OMIT_TUNNEL_IDS;
	return dialect;
}

size_t scap_options_ring_size(const struct scap_options *options)
{
	size_t most = SCAP_MIN(SCAP_MAX(options->threads, 1) * MAX_RING, MAX_RINGS);

	if (options->interface && scap_source_is_file(options->interface))
		return 0;
	return SCAP_MIN(SCAP_MAX(options->memory / 4, MIN_RING), most) / MIN_RING * MIN_RING;
}

/* Leaves only a path that the user has named. */
static void settle_file(char **path, bool *is_default)
{
	if (!*path || (strcasecmp(*path, "auto") != 0 && strcasecmp(*path, "none") != 0))
		return;
	*is_default = strcasecmp(*path, "auto") == 0;
	free(*path);
	*path = NULL;
}

bool scap_options_settle(struct scap_options *options, struct scap_error *error)
{
	uint64_t needed;

	if (options->backend == SCAP_BACKEND_XDP && !options->mirror)
		return scap_fail(error,
				 "backend=xdp drops packets for the whole host; if the interface "
				 "is a mirror port, say so with mirror=yes");
	if (options->backend == SCAP_BACKEND_XDP && !options->kernel_filter)
		return scap_fail(error, "backend=xdp is a kernel filter; remove kernel-filter=no");
	if (options->spool_size && options->spool_size < MIB)
		return scap_fail(error, "option spool-size must be 0, or at least 1M");
	if (options->watchdog_high_us && options->watchdog_high_us < options->watchdog_low_us)
		return scap_fail(error, "option watchdog-high must not be less than watchdog-low");
	settle_file(&options->stats_file, &options->default_stats_file);
	settle_file(&options->ledger, &options->default_ledger);
	if (!options->threads)
		options->threads = 1;
	if (!options->memory)
		options->memory =
			SCAP_MAX(options->threads * AUTO_WORKER_MEMORY, AUTO_LEAST_MEMORY);
	needed = scap_options_ring_size(options) + options->threads * MIN_WORKER_MEMORY;
	if (options->memory < needed)
		return scap_fail(error, "option memory is too small for threads=%u: give it %uM",
				 (unsigned int)options->threads,
				 (unsigned int)(options->threads * 2 / 3 + 2));
	return true;
}

static void put_heading(FILE *out, enum scap_options_style style, const struct option *option)
{
	const char *space = option == table ? "" : "\n";

	if (style == SCAP_OPTIONS_MARKDOWN)
		fprintf(out, "%s## %s\n\n| Option | Default | Meaning |\n|---|---|---|\n", space,
			option->heading);
	else if (style == SCAP_OPTIONS_MAN)
		fprintf(out, ".SS %s\n", option->heading);
	else
		fprintf(out, "%s%s:\n\n", space, option->heading);
}

void scap_options_describe(FILE *out, enum scap_options_style style)
{
	for (const struct option *option = table; option < table + SCAP_COUNT_OF(table); option++) {
		const char *initial = option->initial ? option->initial : "none";

		if (option->heading)
			put_heading(out, style, option);
		if (style == SCAP_OPTIONS_MARKDOWN)
			fprintf(out, "| `%s` | %s | %s |\n", option->name, initial, option->help);
		else if (style == SCAP_OPTIONS_MAN)
			fprintf(out, ".TP\n.BR %s \" (%s)\"\n%s\n", option->name, initial,
				option->help);
		else
			fprintf(out, "%s (default: %s)\n    %s\n", option->name, initial,
				option->help);
	}
}
