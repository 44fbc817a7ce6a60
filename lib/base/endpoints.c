/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/base/endpoints.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/quantity.h"

#define DIVIDERS ", \t"

/* Ends text at the mark, and returns what follows it, or NULL. */
static const char *split(char *text, char mark)
{
	char *at = strchr(text, mark);

	if (at)
		*at++ = '\0';
	return at;
}

static bool parse_ports(char *text, struct scap_endpoint *endpoint)
{
	const char *rest = split(text, '-');
	uint64_t first, last;

	if (!scap_parse_count(text, &first) || !scap_parse_count(rest ? rest : text, &last) ||
	    !first || first > last || last > UINT16_MAX)
		return false;
	endpoint->first_port = (uint16_t)first;
	endpoint->last_port = (uint16_t)last;
	return true;
}

static bool parse_network(char *text, struct scap_endpoint *endpoint)
{
	const char *rest = split(text, '/');
	bool six = strchr(text, ':');
	uint64_t bits = six ? 128 : 32, prefix = bits;

	if (inet_pton(six ? AF_INET6 : AF_INET, text, endpoint->address) != 1 ||
	    (rest && !scap_parse_count(rest, &prefix)) || prefix > bits)
		return false;
	endpoint->ip_version = six ? 6 : 4;
	endpoint->prefix = (uint8_t)prefix;
	return true;
}

bool scap_endpoints_add(struct scap_endpoints *endpoints, const char *text, const char *what,
			struct scap_error *error)
{
	size_t len;

	for (; *(text += strspn(text, DIVIDERS)); text += len) {
		struct scap_endpoint endpoint = { 0 };
		char item[64];
		int shown;

		len = strcspn(text, DIVIDERS);
		shown = (int)(len < sizeof(item) ? len : sizeof(item));
		snprintf(item, sizeof(item), "%.*s", shown, text);
		if (len >= sizeof(item) ||
		    !(strpbrk(item, ".:") ? parse_network : parse_ports)(item, &endpoint))
			return scap_fail(
				error,
				"bad value \"%.*s\" for %s: expected a network, a port or a "
				"range of ports, as in 198.18.0.0/24, 22 or 8000-8080",
				shown, text, what);
		if (endpoints->count == SCAP_MAX_ENDPOINTS)
			return scap_fail(error, "%s has more than %d networks and ports", what,
					 SCAP_MAX_ENDPOINTS);
		endpoints->list[endpoints->count++] = endpoint;
	}
	return true;
}

static bool is_in_network(const struct scap_endpoint *network, const uint8_t *address)
{
	size_t whole = network->prefix / 8;
	int rest = network->prefix % 8;

	return memcmp(address, network->address, whole) == 0 &&
	       (!rest || !((address[whole] ^ network->address[whole]) >> (8 - rest)));
}

bool scap_endpoints_match(const struct scap_endpoints *endpoints, int ip_version,
			  const void *address, uint16_t port)
{
	for (size_t i = 0; i < endpoints->count; i++) {
		const struct scap_endpoint *endpoint = &endpoints->list[i];

		if (endpoint->ip_version ?
			    endpoint->ip_version == ip_version && is_in_network(endpoint, address) :
			    port >= endpoint->first_port && port <= endpoint->last_port)
			return true;
	}
	return false;
}
