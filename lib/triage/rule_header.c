/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/rule_header.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "lib/triage/statements.h"

enum { ACTION, PROTOCOL, SOURCE, SOURCE_PORTS, ARROW, DESTINATION, DESTINATION_PORTS, FIELDS };

/* Whether the first word is in a list that spaces divide. Suricata may add a colon and a hook. */
static bool is_one_of(const char *text, const char *list)
{
	size_t len = strcspn(text, SCAP_SPACE ":");

	for (; *list; list += strspn(list, " ")) {
		size_t listed = strcspn(list, " ");

		if (listed == len && strncasecmp(text, list, len) == 0)
			return true;
		list += listed;
	}
	return false;
}

bool scap_rule_header_is_directive(const char *text)
{
	/* Suricata has an action called config. */
	if (is_one_of(text, "config"))
		return !strstr(text, "->");
	return strchr("{};", *text) ||
	       is_one_of(text, "var ipvar portvar include preprocessor output ruletype type "
			       "dynamicpreprocessor dynamicengine dynamicdetection dynamicoutput "
			       "dynamicsidechannel sidechannel threshold suppress event_filter "
			       "rate_filter attribute_table rule_state file");
}

/* Ends the field at *at, where spaces may stand in brackets, and moves to the next. */
static char *cut_field(char **at)
{
	char *field = *at, *end = field;
	int depth = 0;

	for (; *end && (depth > 0 || !isspace((unsigned char)*end) || end[-1] == '!'); end++)
		depth += (*end == '[') - (*end == ']');
	*at = end + strspn(end, SCAP_SPACE);
	*end = '\0';
	return field;
}

/* The parenthesis of $(NAME) does not count. */
static char *cut_options(char *text)
{
	for (char *at = text; (at = strchr(at, '(')); at++) {
		if (at == text || at[-1] != '$') {
			*at = '\0';
			return at + 1;
		}
	}
	return NULL;
}

static uint8_t protocols_of(const char *name)
{
	if (is_one_of(name,
		      "tcp tcp-pkt tcp-stream http http1 http2 tls ssl ssh smtp imap pop3 ftp "
		      "ftp-data smb rdp rfb mqtt telnet websocket pgsql modbus"))
		return SCAP_OVER_TCP;
	if (is_one_of(name, "udp quic ntp dhcp tftp snmp ike mdns"))
		return SCAP_OVER_UDP;
	if (is_one_of(name, "icmp icmpv4 icmpv6 sctp"))
		return SCAP_OVER_OTHER;
	if (is_one_of(name, "dns dcerpc krb5 sip nfs ldap enip dnp3"))
		return SCAP_OVER_TCP | SCAP_OVER_UDP;
	return SCAP_OVER_ANY;
}

/* HTTP and TLS are at home anywhere. */
static const char *usual_ports_of(const char *name)
{
	static const char *const ports[][2] = {
		{ "ftp", "21" },   { "ssh", "22" },   { "smtp", "25,587" }, { "dns", "53" },
		{ "pop3", "110" }, { "imap", "143" }, { "smb", "139,445" },
	};

	for (size_t i = 0; i < sizeof(ports) / sizeof(*ports); i++)
		if (is_one_of(name, ports[i][0]))
			return ports[i][1];
	return "any";
}

const char *scap_rule_header_parse(char *text, struct scap_rule_header *header)
{
	struct scap_scope *scope = &header->scope;
	char *fields[FIELDS];
	int count = 0;

	*header = (struct scap_rule_header){
		.scope = { .protocols = SCAP_OVER_ANY, .directions = SCAP_TO_EITHER },
		.options = cut_options(text),
	};
	text += strspn(text, SCAP_SPACE);
	while (*text && count < FIELDS)
		fields[count++] = cut_field(&text);
	/* Any word may be an action, since Snort's ruletype makes new ones. */
	if (!count || !isalpha((unsigned char)*fields[ACTION]))
		return "it does not begin with an action such as alert";
	header->passes = is_one_of(fields[ACTION], "pass accept config");
	header->only_alerts = is_one_of(fields[ACTION], "alert");
	/* The rules of Snort's decoder and preprocessors have an action alone. */
	if (count == 1 && header->options)
		return NULL;
	if (count < FIELDS || *text)
		return "expected action, protocol, address, port, direction, address and port";
	if (!is_one_of(fields[ARROW], "-> <> =>"))
		return "the direction must be ->, <> or =>";
	if (!scap_ports_parse(fields[SOURCE_PORTS], &scope->source) ||
	    !scap_ports_parse(fields[DESTINATION_PORTS], &scope->destination))
		return "a port is not a number up to 65535, a range, a list or a variable";
	scope->protocols = protocols_of(fields[PROTOCOL]);
	scap_ports_parse(usual_ports_of(fields[PROTOCOL]), &header->usual_ports);
	scope->reversible = *fields[ARROW] != '-';
	header->spans_directions = *fields[ARROW] == '=';
	header->is_encoded = is_one_of(fields[PROTOCOL], "http2 doh2 quic");
	return NULL;
}
