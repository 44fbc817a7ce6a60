/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/rule_header.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "lib/triage/statements.h"

enum { ACTION, PROTOCOL, SOURCE, SOURCE_PORTS, ARROW, DESTINATION, DESTINATION_PORTS, FIELDS };

bool scap_rule_header_is_directive(const char *text)
{
	/* Suricata has an action called config. */
	if (scap_is_one_of(text, "config"))
		return !strstr(text, "->");
	return strchr("{};", *text) ||
	       scap_is_one_of(text,
			      "var ipvar portvar include preprocessor output ruletype type "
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
	if (scap_is_one_of(name,
			   "tcp tcp-pkt tcp-stream http http1 http2 tls ssl ssh smtp imap pop3 ftp "
			   "ftp-data smb rdp rfb mqtt telnet websocket pgsql modbus netbios-ssn"))
		return SCAP_OVER_TCP;
	if (scap_is_one_of(name, "udp quic ntp dhcp tftp snmp ike mdns"))
		return SCAP_OVER_UDP;
	if (scap_is_one_of(name, "icmp icmpv4 icmpv6 sctp"))
		return SCAP_OVER_OTHER;
	if (scap_is_one_of(name, "dns dcerpc krb5 sip nfs ldap enip dnp3"))
		return SCAP_OVER_TCP | SCAP_OVER_UDP;
	return SCAP_OVER_ANY;
}

/* HTTP and TLS are at home anywhere. */
static void find_ports_of_protocol(struct scap_rule_header *header)
{
	static const struct {
		const char *protocol, *ports;
		bool is_usual; /* a literal is worth less on another port */
	} services[] = {
		{ "ftp", "21", true },	       { "ssh", "22", true },
		{ "smtp", "25,587", true },    { "dns", "53", true },
		{ "pop3", "110", true },       { "imap", "143", true },
		{ "smb", "139,445", true },    { "dcerpc", "135,139,445", false },
		{ "krb5", "88", false },       { "ldap", "389,3268", false },
		{ "nfs", "2049", false },      { "rdp", "3389", false },
		{ "rfb", "5900:5903", false }, { "telnet", "23", false },
		{ "sip", "5060", false },      { "snmp", "161,162", false },
		{ "ntp", "123", false },       { "dhcp", "67,68", false },
		{ "tftp", "69", false },       { "ike", "500,4500", false },
		{ "mqtt", "1883", false },     { "pgsql", "5432", false },
		{ "modbus", "502", false },    { "dnp3", "20000", false },
		{ "enip", "44818", false },
	};

	for (size_t i = 0; i < sizeof(services) / sizeof(*services); i++) {
		if (!scap_is_one_of(header->protocol, services[i].protocol))
			continue;
		scap_ports_parse(services[i].ports, &header->service_ports);
		if (services[i].is_usual)
			header->usual_ports = header->service_ports;
	}
}

void scap_rule_header_add_service(struct scap_rule_header *header, const char *service)
{
	header->scope.protocols |= protocols_of(service) & ~SCAP_OVER_OTHER;
}

/* Snort 3 needs nothing but the protocol, and neither port. Returns the new count. */
static int fill_in(char **fields, int count)
{
	static char any[] = "any", arrow[] = "->";

	if (count == SOURCE) {
		fields[count++] = any;
		fields[count++] = arrow;
		fields[count++] = any;
	}
	if (count > SOURCE_PORTS && count < FIELDS &&
	    scap_is_one_of(fields[SOURCE_PORTS], "-> <>")) {
		memmove(fields + ARROW, fields + SOURCE_PORTS,
			(size_t)(count++ - SOURCE_PORTS) * sizeof(*fields));
		fields[SOURCE_PORTS] = any;
	}
	if (count == DESTINATION_PORTS)
		fields[count++] = any;
	return count;
}

const char *scap_rule_header_parse(char *text, bool is_snort3, struct scap_rule_header *header)
{
	struct scap_scope *scope = &header->scope;
	char *fields[FIELDS];
	int count = 0;

	*header = (struct scap_rule_header){
		.scope = { .protocols = SCAP_OVER_ANY, .directions = SCAP_TO_EITHER },
		.protocol = "",
		.source = "any",
		.destination = "any",
		.options = cut_options(text),
	};
	text += strspn(text, SCAP_SPACE);
	while (*text && count < FIELDS)
		fields[count++] = cut_field(&text);
	/* Any word may be an action, since Snort's ruletype makes new ones. */
	if (!count || !isalpha((unsigned char)*fields[ACTION]))
		return "it does not begin with an action such as alert";
	header->only_alerts = scap_is_one_of(fields[ACTION], "alert");
	/* The rules of Snort's decoder and preprocessors have an action alone. */
	if (count == 1 && header->options)
		return NULL;
	if (is_snort3)
		count = fill_in(fields, count);
	if (count < FIELDS || *text)
		return "expected action, protocol, address, port, direction, address and port";
	if (!scap_is_one_of(fields[ARROW], "-> <> =>"))
		return "the direction must be ->, <> or =>";
	if (!scap_ports_parse(fields[SOURCE_PORTS], &scope->source) ||
	    !scap_ports_parse(fields[DESTINATION_PORTS], &scope->destination))
		return "a port is not a number up to 65535, a range, a list or a variable";
	scope->protocols = protocols_of(fields[PROTOCOL]);
	header->protocol = fields[PROTOCOL];
	header->source = fields[SOURCE];
	header->destination = fields[DESTINATION];
	find_ports_of_protocol(header);
	scope->reversible = *fields[ARROW] != '-';
	header->spans_directions = *fields[ARROW] == '=';
	header->is_encoded = scap_is_one_of(fields[PROTOCOL], "http2 doh2 quic");
	return NULL;
}
