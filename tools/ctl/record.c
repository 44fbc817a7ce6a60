/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/ctl/record.h"

#include <netinet/in.h>
#include <stdio.h>
#include <string.h>

const char *record_text(const json_t *record, const char *key)
{
	const char *text = json_string_value(json_object_get(record, key));

	return text ? text : "";
}

unsigned long long record_count(const json_t *record, const char *key)
{
	json_int_t value = json_integer_value(json_object_get(record, key));

	return value > 0 ? (unsigned long long)value : 0;
}

double record_seconds(const json_t *record, const char *key)
{
	return json_number_value(json_object_get(record, key));
}

bool record_flag(const json_t *record, const char *key)
{
	return json_is_true(json_object_get(record, key));
}

json_t *record_string(const char *text)
{
	json_t *string = json_string(text);
	struct scap_error ascii;

	if (string)
		return string;
	scap_fail(&ascii, "%s", text);
	for (char *at = ascii.text; *at; at++)
		*at = (char)(*at & 0x80 ? '?' : *at);
	return json_string(ascii.text);
}

bool record_check_version(const json_t *record, struct scap_error *error)
{
	unsigned long long version = record_count(record, "version");

	if (!version)
		return scap_fail(error, "it has no \"version\", so Scap did not write it");
	return version == CTL_FORMAT_VERSION ||
	       scap_fail(error, "it has format version %llu; use the scapctl of that release",
			 version);
}

static struct ctl_word endpoint(const json_t *record, const char *address_key, const char *port_key)
{
	const char *address = record_text(record, address_key);
	unsigned long long port = record_count(record, port_key);
	bool brackets = port && strchr(address, ':');
	struct ctl_word word;

	snprintf(word.text, sizeof(word.text), "%s%.46s%s%.0llu", brackets ? "[" : "", address,
		 brackets ? "]:" :
		 port	  ? ":" :
			    "",
		 port);
	return word;
}

static struct ctl_word protocol(const json_t *record)
{
	unsigned long long number = record_count(record, "proto");
	struct ctl_word word;

	if (number == IPPROTO_TCP || number == IPPROTO_UDP)
		snprintf(word.text, sizeof(word.text), "%s", number == IPPROTO_TCP ? "tcp" : "udp");
	else
		snprintf(word.text, sizeof(word.text), "proto %llu", number);
	return word;
}

struct scap_error record_name_flow(const json_t *record)
{
	const json_t *tags = json_object_get(record, "vlan");
	struct scap_error name, shorter;

	if (json_object_get(record, "dst_ip"))
		scap_fail(&name, "%s %s > %s", protocol(record).text,
			  endpoint(record, "src_ip", "src_port").text,
			  endpoint(record, "dst_ip", "dst_port").text);
	else
		scap_fail(&name, "%.46s", record_text(record, "src_ip"));
	for (size_t i = 0; i < json_array_size(tags) && i < 3; i++) {
		shorter = name;
		scap_fail(&name, "%s%s%lld", shorter.text, i ? "." : " vlan ",
			  json_integer_value(json_array_get(tags, i)));
	}
	shorter = name;
	if (json_object_get(record, "tunnel_id"))
		scap_fail(&name, "%s tunnel %llu", shorter.text, record_count(record, "tunnel_id"));
	return name;
}

struct scap_error record_name_service(const json_t *record)
{
	unsigned long long port = record_count(record, "dst_port");
	struct scap_error name;

	scap_fail(&name, "%s%s%.0llu", protocol(record).text, port ? "/" : "", port);
	return name;
}

void record_put(const json_t *record)
{
	json_dumpf(record, stdout, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(16));
	putchar('\n');
}

void record_put_new(json_t *record)
{
	record_put(record);
	json_decref(record);
}
