/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/network.h"

#include <arpa/inet.h>

#include "lib/base/quantity.h"

/* Returns the address's width in bits, or 0. */
static unsigned int parse_address(const char *text, scap_address_number *address)
{
	bool is_ipv6 = strchr(text, ':');
	uint8_t bytes[16];

	if (inet_pton(is_ipv6 ? AF_INET6 : AF_INET, text, bytes) != 1)
		return 0;
	*address = scap_address_number_of(is_ipv6 ? 6 : 4, bytes);
	return is_ipv6 ? 128 : 32;
}

static bool parse_host_mask(const char *text, unsigned int width, scap_address_number *mask)
{
	uint64_t bits;

	if (scap_parse_count(text, &bits) && bits <= width) {
		*mask = scap_host_mask(width - (unsigned int)bits);
		return true;
	}
	if (parse_address(text, mask) != width)
		return false;
	*mask = ~*mask & scap_host_mask(width);
	return true;
}

bool scap_address_range_parse(const char *text, size_t len, struct scap_address_range *range)
{
	char copy[2 * INET6_ADDRSTRLEN], *rest, divider;
	scap_address_number mask = 0;
	unsigned int width;

	if (len >= sizeof(copy))
		return false;
	memcpy(copy, text, len);
	copy[len] = '\0';
	rest = copy + strcspn(copy, "/-");
	divider = *rest;
	*rest++ = '\0';
	width = parse_address(copy, &range->first);
	if (!width)
		return false;
	if (divider == '-')
		return parse_address(rest, &range->last) == width && range->first <= range->last;
	if (divider && !parse_host_mask(rest, width, &mask))
		return false;
	range->first &= ~mask;
	range->last = range->first | mask;
	return true;
}
