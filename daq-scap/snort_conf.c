/* SPDX-License-Identifier: GPL-2.0-only */
#include "daq-scap/snort_conf.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/port.h"
#include "lib/base/checksum_mode.h"
#include "lib/triage/statements.h"
#include "lib/triage/variables.h"

#define DEFAULT_TCP_TIMEOUT_S 30
#define DEFAULT_GTP_PORTS "[2152,3386]"

static void read_tcp_policy(struct scap_snort_conf *conf, char **rest)
{
	uint64_t seconds = DEFAULT_TCP_TIMEOUT_S;
	const char *word;

	while ((word = strtok_r(NULL, SCAP_SPACE ",:", rest)))
		if (strcasecmp(word, "timeout") == 0 &&
		    (word = strtok_r(NULL, SCAP_SPACE ",", rest)))
			seconds = strtoull(word, NULL, 10);
	seconds = SCAP_MAX(SCAP_MIN(seconds, 86400), 1);
	if (!conf->tcp_timeout_ms || seconds * 1000 < conf->tcp_timeout_ms)
		conf->tcp_timeout_ms = seconds * 1000;
}

static bool is(const char *word, const char *expected)
{
	return word && strcasecmp(word, expected) == 0;
}

static bool is_on(const char *word)
{
	return is(word, "1") || is(word, "on") || is(word, "yes") || is(word, "enable") ||
	       is(word, "true");
}

/* Snort takes the variable as it stands at this statement. */
static void enable_gtp(struct scap_snort_conf *conf, const struct scap_statement *statement)
{
	char ports[PATH_MAX];

	scap_variables_expand(statement->variables, "$(GTP_PORTS:-" DEFAULT_GTP_PORTS ")", ports,
			      sizeof(ports));
	if (!scap_ports_parse(ports, &conf->gtp_ports))
		conf->gtp_ports = (struct scap_ports){ 0 };
	conf->opens_gtp = true;
}

static void read_setting(struct scap_snort_conf *conf, const struct scap_statement *statement,
			 const char *name, const char *text)
{
	char expanded[PATH_MAX], *value, *rest;

	scap_variables_expand(statement->variables, text, expanded, sizeof(expanded));
	value = expanded + strspn(expanded, SCAP_SPACE ":");
	if (is(name, "checksum_mode")) {
		conf->ignored_checksums = scap_checksum_mode_ignores(value);
		return;
	}
	if (is(name, "logdir") && !*conf->log_dir) {
		size_t len = strlen(value);

		while (len && strchr(SCAP_SPACE, value[len - 1]))
			len--;
		memcpy(conf->log_dir, value, len);
	}
	value = strtok_r(value, SCAP_SPACE, &rest);
	if (is(name, "enable_gtp"))
		enable_gtp(conf, statement);
	if (is(name, "decode_esp") && value)
		conf->opens_esp = is_on(value);
	conf->opens_teredo_anywhere |= is(name, "enable_deep_teredo_inspection");
	if ((is(name, "policy_mode") || is(name, "na_policy_mode")) && is(value, "inline"))
		scap_fail(&conf->inline_policy, "%s(%u) has \"config %s: %s\"", statement->path,
			  statement->line, name, value);
	if ((is(name, "daq_mode") && is(value, "inline")) ||
	    (is(name, "daq") && (is(value, "nfq") || is(value, "ipq") || is(value, "ipfw"))))
		scap_fail(&conf->inline_daq, "%s(%u) has \"config %s: %s\"", statement->path,
			  statement->line, name, value);
}

static bool interpret(const struct scap_statement *statement, void *context)
{
	struct scap_snort_conf *conf = context;
	char *rest, *keyword = strtok_r(statement->text, SCAP_SPACE, &rest);
	const char *name = keyword ? strtok_r(NULL, SCAP_SPACE ":", &rest) : NULL;

	if (!name)
		return true;
	if (strcasecmp(keyword, "preprocessor") == 0 && strcasecmp(name, "stream5_tcp") == 0)
		read_tcp_policy(conf, &rest);
	if (strcasecmp(keyword, "config") == 0 && strcasecmp(name, "vlan_agnostic") == 0)
		conf->vlan_agnostic = true;
	if (strcasecmp(keyword, "config") == 0)
		read_setting(conf, statement, name, rest);
	return true;
}

static void add_file(const char *path, int failure, void *context)
{
	struct scap_snort_conf *conf = context;

	if (!failure && !scap_paths_add(conf->rules, path, conf->error))
		conf->failed = true;
}

bool scap_snort_conf_read(const char *path, struct scap_snort_conf *conf)
{
	/* Triage follows includes by itself, at each reload too, but knows nothing of -S. */
	struct scap_statement_reader reader = {
		.statement = interpret,
		.file = conf->definitions->count ? add_file : NULL,
		.context = conf,
		.definitions = conf->definitions->list,
		.definition_count = conf->definitions->count,
	};

	if (!reader.file)
		add_file(path, 0, conf);
	if (!scap_statements_read((char *const *)&path, 1, &reader))
		return scap_fail(conf->error, "out of memory");
	return !conf->failed;
}

/* Exclusions are ignored: GTP is told by its header too, and too many ports divide no flow. */
static void add_gtp_ports(struct scap_dialect *dialect, const struct scap_port_ranges *ranges)
{
	if (!ranges->count)
		scap_dialect_add_ports(dialect, SCAP_UDP_GTP, 0, UINT16_MAX);
	for (int i = 0; i < ranges->count; i++)
		scap_dialect_add_ports(dialect, SCAP_UDP_GTP, ranges->list[i].first,
				       ranges->list[i].last);
}

_Static_assert(3 + SCAP_MAX_PORT_RANGES <= SCAP_MAX_TUNNEL_PORTS, "GTP's ports must fit");

struct scap_dialect scap_snort_conf_dialect(const struct scap_snort_conf *conf)
{
	struct scap_dialect dialect = {
		/* Only its session table leaves the outer VLANs out. */
		.omits =
			SCAP_OMIT_FIRST_TUNNEL | (conf->tcp_timeout_ms ? SCAP_OMIT_OUTER_VLANS : 0),
		.quirks = SCAP_QUIRK_UNSEQUENCED_ERSPAN | SCAP_QUIRK_LONG_ERSPAN |
			  (conf->opens_esp ? SCAP_QUIRK_NULL_ESP : 0),
	};

	/* Snort matches these as plain UDP, but would lose every head if one were cut whole. */
	scap_dialect_add_ports(&dialect, SCAP_UDP_VXLAN, SCAP_PORT_VXLAN, SCAP_PORT_VXLAN);
	scap_dialect_add_ports(&dialect, SCAP_UDP_GENEVE, SCAP_PORT_GENEVE, SCAP_PORT_GENEVE);
	if (conf->opens_teredo_anywhere)
		scap_dialect_add_ports(&dialect, SCAP_UDP_TEREDO, 0, UINT16_MAX);
	else
		scap_dialect_add_ports(&dialect, SCAP_UDP_TEREDO, SCAP_PORT_TEREDO,
				       SCAP_PORT_TEREDO);
	if (conf->opens_gtp)
		add_gtp_ports(&dialect, &conf->gtp_ports.included);
	return dialect;
}
