/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/ctl/selection.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/community_id.h"
#include "lib/base/system.h"
#include "tools/ctl/moment.h"

#define ID_DIGITS 27
#define MOST_EVENT_MIB 16

static bool add_endpoints(struct scap_endpoints *list, const char *text, bool are_hosts)
{
	size_t before = list->count;
	struct scap_error error;
	bool ok = scap_endpoints_add(list, text, "", &error) && list->count > before;

	for (size_t i = before; i < list->count; i++)
		ok &= (list->list[i].ip_version != 0) == are_hosts;
	return ok ||
	       ctl_say("bad value \"%.80s\" for %s: expected up to %d %s", text,
		       are_hosts ? "--host" : "--port", SCAP_MAX_ENDPOINTS,
		       are_hosts ? "addresses or networks, as in 198.18.0.7 or 2001:db8::/32" :
				   "ports or ranges, as in 443 or 8000-8080");
}

static bool set_moment(const char *text, const char *flag, double *moment)
{
	static double now;

	now = now ?: (double)scap_clock_ns(CLOCK_REALTIME) / SCAP_NS_PER_S;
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

bool selection_take(struct selection *selection, int option, const char *value)
{
	selection->has_from |= option == 'f';
	selection->has_until |= option == 'u';
	selection->has_alert |= option == 'a';
	if (option == 'h' || option == 'p')
		return add_endpoints(option == 'h' ? &selection->hosts : &selection->ports, value,
				     option == 'h');
	if (option == 'f')
		return set_moment(value, "--from", &selection->from);
	if (option == 'u')
		return set_moment(value, "--until", &selection->until);
	if (option == 'c')
		return set_community_id(value, &selection->community_id);
	if (option == 's')
		selection->source = value;
	return true;
}

static bool parse_alert(const char *text, size_t len, struct alert *alert)
{
	/* An editor may have put a byte-order mark first. */
	size_t start = strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
	json_error_t syntax;
	json_t *event;
	bool ok;

	if (len > (size_t)MOST_EVENT_MIB << 20)
		return ctl_say(
			"--alert: standard input has more than %d MiB; give it one EVE event",
			MOST_EVENT_MIB);
	if (!text[start + strspn(text + start, " \t\r\n")])
		return ctl_say("--alert: standard input is empty; give it one EVE event");
	event = json_loadb(text + start, len - start, JSON_ALLOW_NUL, &syntax);
	if (!event && json_error_code(&syntax) == json_error_end_of_input_expected)
		return ctl_say("--alert: standard input goes on after the event; give it only one");
	if (!event)
		return ctl_say("--alert: standard input is not JSON in UTF-8: %s", syntax.text);
	ok = alert_of_event(event, alert) && alert->tuple.ip_version;
	json_decref(event);
	return ok ||
	       ctl_say("--alert: this is no EVE event with a timestamp, src_ip and dest_ip, and no such alert of Snort 3");
}

static bool read_alert(struct alert *alert)
{
	size_t size = ((size_t)MOST_EVENT_MIB << 20) + 1;
	char *text = calloc(size, 1);
	bool ok = text ? parse_alert(text, fread(text, 1, size, stdin), alert) :
			 ctl_say("out of memory");

	free(text);
	return ok;
}

bool selection_check_times(const struct selection *selection)
{
	return !selection->has_from || !selection->has_until ||
	       selection->from <= selection->until || ctl_say("--from is later than --until");
}

bool selection_finish(struct selection *selection)
{
	if (!selection_check_times(selection))
		return false;
	if (selection->has_alert && isatty(STDIN_FILENO))
		ctl_say("paste the EVE event, and end it with Ctrl-D");
	return !selection->has_alert || read_alert(&selection->alert);
}

static bool has_end(const struct scap_endpoints *list, const union scap_flow_key *key)
{
	return !list->count ||
	       scap_endpoints_match(list, key->ip_version, key->address[0], key->port[0]) ||
	       scap_endpoints_match(list, key->ip_version, key->address[1], key->port[1]);
}

static bool is_tuple(const union scap_flow_key *tuple, const union scap_flow_key *key, int first)
{
	bool compares_ports = scap_protocol_has_ports(key->protocol) &&
			      (key->port[0] || key->port[1]) && (tuple->port[0] || tuple->port[1]);

	for (int side = 0; side < 2; side++)
		if (memcmp(tuple->address[side], key->address[side ^ first],
			   sizeof(key->address[0])) != 0 ||
		    (compares_ports && tuple->port[side] != key->port[side ^ first]))
			return false;
	return tuple->ip_version == key->ip_version &&
	       (!tuple->protocol || tuple->protocol == key->protocol);
}

bool selection_has_flow(const struct selection *selection, const union scap_flow_key *key)
{
	const union scap_flow_key *tuple = &selection->alert.tuple;

	return has_end(&selection->hosts, key) &&
	       (!selection->ports.count ||
		(scap_protocol_has_ports(key->protocol) && has_end(&selection->ports, key))) &&
	       (!selection->has_alert || is_tuple(tuple, key, 0) || is_tuple(tuple, key, 1));
}
