/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/broker/request.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <string.h>

static json_t *text_of(const struct scap_endpoint *endpoint)
{
	char address[INET6_ADDRSTRLEN];

	if (!endpoint->ip_version)
		return json_sprintf("%u-%u", endpoint->first_port, endpoint->last_port);
	inet_ntop(endpoint->ip_version == 4 ? AF_INET : AF_INET6, endpoint->address, address,
		  sizeof(address));
	return json_sprintf("%s/%u", address, endpoint->prefix);
}

static json_t *list_of(const struct scap_endpoints *endpoints)
{
	json_t *list = json_array();

	for (size_t i = 0; i < endpoints->count; i++)
		json_array_append_new(list, text_of(&endpoints->list[i]));
	return list;
}

static json_t *record_of_alert(const struct alert *alert)
{
	json_t *record = tuple_to_record(&alert->tuple);

	json_object_update_new(record,
			       json_pack("{sI,sI,sb}", "time_ns", (json_int_t)alert->time_ns,
					 "flow_start_ns", (json_int_t)alert->flow_start_ns,
					 "zone_unknown", alert->is_fast));
	return record;
}

static json_t *moment_text(bool is_given, double moment)
{
	return is_given ? json_sprintf("%.6f", moment) : NULL;
}

json_t *request_of_selection(const struct selection *selection)
{
	return json_pack("{so,so,ss*,so*,so*,so*}", "hosts", list_of(&selection->hosts), "ports",
			 list_of(&selection->ports), "community_id", selection->community_id,
			 "from", moment_text(selection->has_from, selection->from), "until",
			 moment_text(selection->has_until, selection->until), "alert",
			 selection->has_alert ? record_of_alert(&selection->alert) : NULL);
}

/* A value is read just as that of the option on a command line. */
static bool take_value(struct selection *selection, int option, const json_t *value)
{
	if (!value)
		return true;
	return json_is_string(value) ?
		       selection_take(selection, option, json_string_value(value)) :
		       ctl_say("bad request: a value of its selection is no string");
}

static bool take_list(struct selection *selection, int option, const json_t *list)
{
	for (size_t i = 0; i < json_array_size(list); i++)
		if (!take_value(selection, option, json_array_get(list, i)))
			return false;
	return !list || json_is_array(list) || ctl_say("bad request: hosts and ports are arrays");
}

static bool take_alert(struct selection *selection, const json_t *record)
{
	if (!record)
		return true;
	selection->has_alert = true;
	selection->alert.time_ns = record_count(record, "time_ns");
	selection->alert.flow_start_ns = record_count(record, "flow_start_ns");
	selection->alert.is_fast = record_flag(record, "zone_unknown");
	return tuple_of_record(record, &selection->alert.tuple) ||
	       ctl_say("bad request: its alert has no addresses");
}

bool request_read_selection(const json_t *request, struct selection *selection)
{
	json_t *hosts = NULL, *ports = NULL, *id = NULL, *from = NULL, *until = NULL, *alert = NULL;
	json_error_t error;

	*selection = (struct selection){ 0 };
	/* A field that was passed over would make the question a wider one. */
	if (json_unpack_ex(json_object_get(request, "selection"), &error, JSON_STRICT,
			   "{s?o,s?o,s?o,s?o,s?o,s?o}", "hosts", &hosts, "ports", &ports,
			   "community_id", &id, "from", &from, "until", &until, "alert",
			   &alert) != 0)
		return ctl_say("bad request: its selection is not understood: %s", error.text);
	return take_list(selection, 'h', hosts) && take_list(selection, 'p', ports) &&
	       take_value(selection, 'c', id) && take_value(selection, 'f', from) &&
	       take_value(selection, 'u', until) && take_alert(selection, alert) &&
	       selection_check_times(selection);
}

bool request_read_number(const json_t *request, const char *key, uint64_t least, uint64_t most,
			 uint64_t *value)
{
	const json_t *field = json_object_get(request, key);

	if (!field)
		return true;
	*value = (uint64_t)json_integer_value(field);
	return (json_is_integer(field) && *value >= least && *value <= most) ||
	       ctl_say("bad request: %s must be a whole number from %" PRIu64 " to %" PRIu64, key,
		       least, most);
}

bool request_read_text(const json_t *request, const char *key, const char **value)
{
	const json_t *field = json_object_get(request, key);

	*value = json_string_value(field) ?: *value;
	return !field || json_is_string(field) || ctl_say("bad request: %s must be a string", key);
}
