/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/scope.h"

#include <ctype.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "core/port.h"
#include "lib/triage/statements.h"

#define MAX_NESTING 16

static bool read_port(const char **at, uint16_t *port)
{
	unsigned long value;
	char *end;

	if (!isdigit((unsigned char)**at))
		return true;
	value = strtoul(*at, &end, 10);
	*at = end;
	*port = (uint16_t)value;
	return value <= UINT16_MAX;
}

static bool read_range(const char **at, uint16_t *first, uint16_t *last)
{
	const char *start = *at;

	*first = 0;
	if (!read_port(at, first))
		return false;
	*last = *first;
	if (**at != ':')
		return *at > start;
	++*at;
	*last = UINT16_MAX;
	return read_port(at, last) && *first <= *last;
}

static void add_range(struct scap_ports *ports, bool excluded, uint16_t first, uint16_t last)
{
	struct scap_port_ranges *ranges = excluded ? &ports->excluded : &ports->included;

	if (ranges->count < SCAP_MAX_PORT_RANGES) {
		ranges->list[ranges->count].first = first;
		ranges->list[ranges->count++].last = last;
	} else if (!excluded) {
		ranges->list[0].first = SCAP_MIN(ranges->list[0].first, first);
		ranges->list[0].last = SCAP_MAX(ranges->list[0].last, last);
	}
}

bool scap_ports_parse(const char *text, struct scap_ports *ports)
{
	int negations[MAX_NESTING] = { 0 }, depth = 0, pending = 0;
	bool unbounded = false, negated_twice = false;

	*ports = (struct scap_ports){ 0 };
	while (*(text += strspn(text, SCAP_SPACE ","))) {
		int negated = negations[depth] + pending;
		uint16_t first, last;

		pending = 0;
		negated_twice |= negated > 1;
		if (*text == '!') {
			pending = negated - negations[depth] + 1;
			text++;
		} else if (*text == '[' && depth < MAX_NESTING - 1) {
			negations[++depth] = negated;
			text++;
		} else if (*text == ']' && depth) {
			depth--;
			text++;
		} else if (*text == '$' || strncasecmp(text, "any", 3) == 0) {
			unbounded |= !negated;
			text += strcspn(text, SCAP_SPACE ",]");
		} else if (read_range(&text, &first, &last)) {
			add_range(ports, negated, first, last);
		} else {
			return false;
		}
	}
	if (unbounded || negated_twice)
		ports->included = (struct scap_port_ranges){ 0 };
	if (negated_twice)
		ports->excluded = (struct scap_port_ranges){ 0 };
	return !depth && !pending;
}

static bool is_in(const struct scap_port_ranges *ranges, uint16_t port)
{
	for (int i = 0; i < ranges->count; i++)
		if (port >= ranges->list[i].first && port <= ranges->list[i].last)
			return true;
	return false;
}

bool scap_ports_allow(const struct scap_ports *ports, uint16_t port)
{
	return (!ports->included.count || is_in(&ports->included, port)) &&
	       !is_in(&ports->excluded, port);
}

bool scap_scope_fits(const struct scap_scope *scope, const struct scap_subject *subject)
{
	uint16_t from = subject->source_port, to = subject->destination_port;
	int protocol = subject->protocol == IPPROTO_TCP ? SCAP_OVER_TCP :
		       subject->protocol == IPPROTO_UDP ? SCAP_OVER_UDP :
							  SCAP_OVER_OTHER;

	if (!(scope->protocols & protocol) ||
	    (subject->client_is_known &&
	     !(scope->directions & (subject->from_client ? SCAP_TO_SERVER : SCAP_TO_CLIENT))))
		return false;
	return protocol == SCAP_OVER_OTHER ||
	       (scap_ports_allow(&scope->source, from) &&
		scap_ports_allow(&scope->destination, to)) ||
	       (scope->reversible && scap_ports_allow(&scope->source, to) &&
		scap_ports_allow(&scope->destination, from));
}
