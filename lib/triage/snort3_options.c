/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/snort3_options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/port.h"
#include "lib/triage/demands.h"
#include "lib/triage/words.h"

#define MOST_SURVEYED 512 /* bytes of an option */

/* Snort gives a rule the service whose inspector one of its options needs. */
static const char *implied_service(const char *keyword)
{
	static const struct {
		const char *beginning, *service;
	} families[] = {
		{ "http_", "http" },   { "http2_", "http" },	{ "file_data", "http" },
		{ "js_data", "http" }, { "vba_data", "http" },	{ "ssl_", "ssl" },
		{ "dce_", "dcerpc" },  { "sip_", "sip" },	{ "gtp_", "gtp" },
		{ "dnp3_", "dnp3" },   { "cip_", "cip" },	{ "enip_", "cip" },
		{ "mms_", "mms" },     { "modbus_", "modbus" }, { "s7commplus_", "s7commplus" },
		{ "socks_", "socks" },
	};

	for (size_t i = 0; i < SCAP_COUNT_OF(families); i++)
		if (strncmp(keyword, families[i].beginning, strlen(families[i].beginning)) == 0)
			return families[i].service;
	return NULL;
}

static void add_service(struct scap_snort3_options *options, struct scap_rule_header *header,
			const char *service)
{
	options->has_service = true;
	options->is_http |= scap_is_one_of(service, "http http2 http3 file");
	scap_rule_header_add_service(header, service);
}

/* Of a flow of HTTP, the packet's data is only the bodies, and those unpacked. */
static struct scap_buffer packet_data(const struct scap_snort3_options *options)
{
	return (struct scap_buffer){ .form = options->is_http ? SCAP_FORM_BODY : SCAP_FORM_WIRE };
}

static void survey(struct scap_snort3_options *options, struct scap_rule_header *header,
		   char *option)
{
	const char *implied = implied_service(option);

	options->is_state |= scap_is_one_of(option, "enable");
	options->is_stub |= scap_is_one_of(option, "soid");
	if (implied)
		add_service(options, header, implied);
	if (!scap_is_one_of(option, "service"))
		return;
	option += strlen("service");
	for (option += strspn(option, SCAP_SPACE ":"); *option;)
		add_service(options, header, scap_next_field(&option));
}

struct scap_buffer scap_snort3_options_begin(struct scap_snort3_options *options,
					     struct scap_rule_header *header)
{
	*options = (struct scap_snort3_options){ 0 };
	if (*header->protocol && !scap_is_one_of(header->protocol, "ip icmp tcp udp"))
		add_service(options, header, header->protocol);
	for (const char *at = header->options, *end; (end = strchr(at, '\n')); at = end + 1) {
		char option[MOST_SURVEYED];

		snprintf(option, sizeof(option), "%.*s", (int)(end - at), at);
		survey(options, header, option);
	}
	return packet_data(options);
}

static bool has_field(char *list, const char *field)
{
	while (*list)
		if (strcmp(scap_next_field(&list), field) == 0)
			return true;
	return false;
}

static const char *read_width(struct scap_snort3_options *options, const char *value)
{
	if (!scap_is_one_of(value, "8 16 32"))
		return "a content's width must be 8, 16 or 32";
	options->width = strtoul(value, NULL, 10) / 8;
	return NULL;
}

const char *scap_snort3_options_read(struct scap_snort3_options *options, const char *keyword,
				     char *value, struct scap_content *content,
				     struct scap_buffer *sticky)
{
	size_t number = SCAP_MIN(strtoul(value, NULL, 0), SCAP_MAX_CONTENT);

	if (scap_is_one_of(keyword, "pkt_data raw_data")) {
		*sticky = packet_data(options);
	} else if (strcmp(keyword, "width") == 0) {
		return read_width(options, value);
	} else if (strcmp(keyword, "endian") == 0) {
		options->is_little_endian = strcmp(value, "little") == 0;
	} else if (strcmp(keyword, "fast_pattern_offset") == 0) {
		content->fast_offset = number;
		content->fast_len = content->fast_len ?: SCAP_MAX_CONTENT;
	} else if (strcmp(keyword, "fast_pattern_length") == 0) {
		content->fast_len = number;
	} else if (scap_buffer_find_snort3(keyword, *value, sticky)) {
		sticky->messages = scap_demands_messages(keyword);
		/* A rule about a response may look back at its request. */
		if (has_field(value, "request"))
			sticky->direction = SCAP_TO_SERVER;
	}
	return NULL;
}

void scap_snort3_options_finish_content(struct scap_snort3_options *options,
					struct scap_content *content)
{
	if (options->width > 1)
		scap_content_widen(content, options->width, options->is_little_endian);
	options->width = 0;
	options->is_little_endian = false;
}

void scap_snort3_options_free_ports(const struct scap_snort3_options *options,
				    struct scap_rule_header *header)
{
	struct scap_scope *scope = &header->scope;

	if (!options->has_service)
		return;
	if (scope->destination.included.count || scope->source.included.count)
		header->usual_ports =
			scope->destination.included.count ? scope->destination : scope->source;
	scope->source = scope->destination = (struct scap_ports){ 0 };
}
