/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/ctl/moment.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "lib/base/quantity.h"

#define DIGITS "0123456789"
#define AGO " ago"

/* The year 2255, whose nanoseconds a signed integer can still hold. */
#define LATEST_SECONDS 9e9

/* 20261226 is no time in 1970, and thirteen digits are milliseconds. */
#define LEAST_EPOCH_DIGITS 9
#define MOST_EPOCH_DIGITS 10

static const char *take_fraction(const char *at, double *seconds)
{
	double scale = 1;

	if ((*at != '.' && *at != ',') || !isdigit((unsigned char)at[1]))
		return at;
	for (at++; isdigit((unsigned char)*at); at++) {
		scale /= 10;
		*seconds += (*at - '0') * scale;
	}
	return at;
}

static bool parse_date(const char *text, double *moment)
{
	const char *at, *rest;
	struct tm parts = { .tm_isdst = -1 }, checked;
	double fraction = 0;
	long offset;

	at = strspn(text, DIGITS) == 4 ? strptime(text, "%Y-%m-%d", &parts) : NULL;
	if (at && (*at == 'T' || *at == ' ') && isdigit((unsigned char)at[1]))
		at = strptime(at + 1, "%H:%M", &parts);
	if (at && *at == ':' && (at = strptime(at, ":%S", &parts)))
		at = take_fraction(at, &fraction);
	checked = parts;
	/* The 31st of a short month. */
	if (!at || timegm(&checked) < 0 || checked.tm_mday != parts.tm_mday)
		return false;
	if (!*at) {
		*moment = (double)mktime(&parts) + fraction;
		return true;
	}
	at += strspn(at, " ");
	rest = strcmp(at, "UTC") == 0 ? "" : strptime(at, "%z", &parts);
	offset = parts.tm_gmtoff;
	*moment = (double)(timegm(&parts) - offset) + fraction;
	return rest && !*rest;
}

bool moment_parse(const char *text, double now, double *moment)
{
	size_t len = strlen(text), digits = strspn(text, DIGITS);
	char duration[32];
	uint64_t ms;

	if (strcmp(text, "now") == 0) {
		*moment = now;
		return true;
	}
	if (digits >= LEAST_EPOCH_DIGITS && digits <= MOST_EPOCH_DIGITS) {
		*moment = (double)strtoull(text, NULL, 10);
		return !*take_fraction(text + digits, moment);
	}
	if (len <= strlen(AGO) || len >= sizeof(duration) ||
	    strcmp(text + len - strlen(AGO), AGO) != 0)
		return parse_date(text, moment);
	snprintf(duration, sizeof(duration), "%.*s", (int)(len - strlen(AGO)), text);
	if (!scap_parse_duration(duration, &ms))
		return false;
	*moment = now - (double)ms / 1000;
	return true;
}

uint64_t moment_ns(double moment)
{
	return (uint64_t)(SCAP_MIN(SCAP_MAX(moment, 0), LATEST_SECONDS) * 1e6 + 0.5) * 1000;
}
