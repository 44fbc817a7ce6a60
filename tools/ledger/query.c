/* SPDX-License-Identifier: GPL-2.0-only */
/* scapctl ledger: was this host's traffic inspected between these times, and if not, why? */
#include <arpa/inet.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/community_id.h"
#include "lib/base/system.h"
#include "tools/ctl/commands.h"
#include "tools/ledger/files.h"
#include "tools/ledger/moment.h"
#include "tools/ledger/runs.h"
#include "tools/ledger/search.h"

/* Beyond this many, an ongoing flow is told at once, and so perhaps more than once. */
#define MOST_ONGOING 100000

#define ID_DIGITS 27

struct query {
	struct question question;
	struct runs runs;
	json_t *ongoing; /* each flow's latest record, while no final one has come */
};

static bool is_asked_host(const struct question *question, const json_t *record, const char *key)
{
	const char *text = record_text(record, key);
	bool six = strchr(text, ':');
	uint8_t address[16];

	return inet_pton(six ? AF_INET6 : AF_INET, text, address) == 1 &&
	       scap_endpoints_match(&question->hosts, six ? 6 : 4, address, 0);
}

static bool has_id(const json_t *record, const char *id)
{
	const json_t *ids = json_object_get(record, "community_ids");

	for (size_t i = 0; i < json_array_size(ids); i++)
		if (strcmp(json_string_value(json_array_get(ids, i)) ?: "", id) == 0)
			return true;
	return strcmp(record_text(record, "community_id"), id) == 0;
}

/* The first release wrote no list, and no id of Suricata's for a flow without ports. */
static bool has_all_its_ids(const json_t *record)
{
	if (json_object_get(record, "community_ids"))
		return !record_flag(record, "more_community_ids");
	return scap_protocol_has_ports((unsigned int)record_count(record, "proto")) &&
	       *record_text(record, "community_id");
}

static bool is_asked_flow(const struct question *question, const json_t *record)
{
	return !question->hosts.count || is_asked_host(question, record, "src_ip") ||
	       is_asked_host(question, record, "dst_ip");
}

static void take_flow(struct query *query, json_t *record)
{
	struct scap_error key;

	if (!is_asked_flow(&query->question, record) ||
	    !question_spans(&query->question, record_seconds(record, "start"),
			    record_seconds(record, "end")))
		return;
	if (query->question.community_id && !has_id(record, query->question.community_id)) {
		if (!has_all_its_ids(record))
			answer_unnamed_flow(&query->question, record);
		return;
	}
	scap_fail(&key, "%llu %s", record_count(record, "run"), record_name_flow(record).text);
	json_object_del(query->ongoing, key.text);
	if (!record_flag(record, "ongoing") || json_object_size(query->ongoing) >= MOST_ONGOING ||
	    json_object_set(query->ongoing, key.text, record) != 0)
		answer_flow(&query->question, record);
}

static void take_record(json_t *record, void *context)
{
	/* Types that cannot say whose packets they are about. */
	static const char *const spans[][3] = {
		{ "lost", "packets", "packets of any flows were lost in the ring" },
		{ "untracked", "packets", "packets without a flow were shed" },
		{ "left", "packets", "packets of any flows were left on the spool" },
		{ "deleted", "packets",
		  "uninspected packets of any flows were deleted from the spool" },
		{ "overflow", "records", "records could not be written to the ledger" },
	};
	const char *type = record_text(record, "type"), *source = record_text(record, "source");
	struct query *query = context;
	struct scap_error why;

	runs_count_record(&query->runs, record);
	if (query->question.source && strcmp(source, query->question.source) != 0)
		return;
	if (strcmp(type, "flow") == 0)
		take_flow(query, record);
	if (strcmp(type, "down") == 0)
		answer_gap(&query->question, VERDICT_UNKNOWN, source,
			   record_seconds(record, "start"), record_seconds(record, "end"),
			   "an interface was down, or could not be read, for some of this time");
	for (size_t i = 0; i < SCAP_COUNT_OF(spans); i++) {
		if (strcmp(type, spans[i][0]) != 0)
			continue;
		scap_fail(&why, "%llu %s", record_count(record, spans[i][1]), spans[i][2]);
		answer_gap(&query->question, VERDICT_UNKNOWN, source,
			   record_seconds(record, "start"), record_seconds(record, "end"),
			   why.text);
	}
}

static bool add_hosts(struct scap_endpoints *hosts, const char *text)
{
	size_t before = hosts->count;
	struct scap_error error;
	bool ok = scap_endpoints_add(hosts, text, "--host", &error) && hosts->count > before;

	for (size_t i = before; i < hosts->count; i++)
		ok &= hosts->list[i].ip_version != 0;
	return ok || ctl_say("bad value \"%.80s\" for --host: expected up to %d addresses or "
			     "networks, as in 198.18.0.7 or 2001:db8::/32",
			     text, SCAP_MAX_ENDPOINTS);
}

static bool set_moment(const char *text, const char *flag, double now, double *moment)
{
	return moment_parse(text, now, moment) ||
	       ctl_say("bad value \"%.80s\" for %s: expected a time such as \"2026-01-31 14:00\", "
		       "2026-01-31T14:00:00Z, 1769868000, \"90min ago\" or now",
		       text, flag);
}

/* A mistyped one would match nothing, and so pass for inspected. */
static bool set_community_id(const char *text, const char **id)
{
	static const char base64[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

	if (*id)
		return ctl_say("--community-id is given twice");
	*id = text;
	return (strncmp(text, "1:", 2) == 0 && strspn(text + 2, base64) == ID_DIGITS &&
		strcmp(text + 2 + ID_DIGITS, "=") == 0) ||
	       ctl_say("bad value \"%.80s\" for --community-id: expected \"1:\", %d base64 "
		       "digits and \"=\"",
		       text, ID_DIGITS);
}

static bool take_option(struct query *query, int option, double now)
{
	struct question *question = &query->question;

	question->has_from |= option == 'f';
	question->has_until |= option == 'u';
	question->json |= option == 'j';
	if (option == 'h')
		return add_hosts(&question->hosts, optarg);
	if (option == 'f')
		return set_moment(optarg, "--from", now, &question->from);
	if (option == 'u')
		return set_moment(optarg, "--until", now, &question->until);
	if (option == 'c')
		return set_community_id(optarg, &question->community_id);
	if (option == 's')
		question->source = optarg;
	return true;
}

/* After a rotation there may be only the runs and the older files. */
static bool can_be_ledger(const char *path, const char *given, const struct runs *runs)
{
	struct stat status;

	if (stat(path, &status) != 0)
		return runs->count || ctl_say("cannot open %s: %m", given);
	if (S_ISDIR(status.st_mode))
		return ctl_say("%s is a directory; name the ledger in it", given);
	return access(path, R_OK) == 0 || ctl_say("cannot open %s: %m", given);
}

static int run_query(struct query *query, const char *given, double now)
{
	struct reading reading = { .take = take_record, .context = query };
	struct question *question = &query->question;
	char real[PATH_MAX];
	const char *path = realpath(given, real) ? real : given, *key;
	json_t *record;

	/* First, since it must not count records that are written after the ledger was read. */
	runs_read(&query->runs, path, question->source);
	if (!can_be_ledger(path, given, &query->runs)) {
		runs_free(&query->runs);
		return CTL_EXIT_USAGE;
	}
	runs_settle_times(&query->runs, question, now);
	query->ongoing = json_object();
	ledger_read_rotated(path, &reading);
	json_object_foreach (query->ongoing, key, record)
		answer_flow(question, record);
	json_decref(query->ongoing);
	if (reading.damaged_until > 0)
		answer_gap(question, VERDICT_UNKNOWN, "all", 0, reading.damaged_until,
			   "some of the ledger could not be read");
	runs_answer(&query->runs, question);
	runs_free(&query->runs);
	return answer_conclude(question);
}

int ledger_command(int argc, char **argv)
{
	static const struct option options[] = {
		{ "host", required_argument, NULL, 'h' },
		{ "from", required_argument, NULL, 'f' },
		{ "until", required_argument, NULL, 'u' },
		{ "community-id", required_argument, NULL, 'c' },
		{ "source", required_argument, NULL, 's' },
		{ "json", no_argument, NULL, 'j' },
		{ 0 },
	};
	double now = (double)scap_clock_ns(CLOCK_REALTIME) / SCAP_NS_PER_S;
	struct query query = { 0 };
	int option, status;
	char *path;

	while ((option = flags_next(argc, argv, "", options, ctl_say)) != -1) {
		if (option == '?')
			return ctl_misuse();
		if (!take_option(&query, option, now))
			return CTL_EXIT_USAGE;
	}
	if (!flags_check_operands(argc, argv, 0, 1, NULL, ctl_say))
		return ctl_misuse();
	if (query.question.has_from && query.question.has_until &&
	    query.question.from > query.question.until) {
		ctl_say("--from is later than --until");
		return CTL_EXIT_USAGE;
	}
	path = optind < argc ? strdup(argv[optind]) : ledger_search(query.question.source);
	status = path ? run_query(&query, path, now) : CTL_EXIT_USAGE;
	free(path);
	/* A failure to tell the answer must not be taken for one. */
	return ctl_finish(EXIT_SUCCESS) == EXIT_SUCCESS ? status : CTL_EXIT_USAGE;
}
