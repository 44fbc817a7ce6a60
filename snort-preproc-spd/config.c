/* SPDX-License-Identifier: GPL-2.0-only */
#include "snort-preproc-spd/config.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/quantity.h"
#include "lib/spd/controller.h"

#define SPACES " \t\r\n"
#define DIVIDERS SPACES ","
#define ADAPTIVE_ALLOWANCE 1000
#define MOST_PACKETS 1000000000
#define LEAST_INTERVAL 100

enum option { LIMIT, ALLOWANCE, HIGH, LOW, INTERVAL, NEVER_CUT, STATS_FILE, TRIAGE, OPTIONS };

static const char *const names[OPTIONS] = { "limit",	"allowance", "high",	   "low",
					    "interval", "never_cut", "stats_file", "triage" };

/* A word, or what is between braces, brackets or quotes. It is empty if a comma comes first. */
static bool read_token(const char **text, char token[PATH_MAX], struct scap_error *error)
{
	static const char opening[] = "{[\"", closing[] = "}]\"";
	const char *at = *text + strspn(*text, SPACES);
	const char *bracket = *at ? strchr(opening, *at) : NULL;
	size_t len = strcspn(at, DIVIDERS "{[\"");

	*text = at + len;
	if (bracket) {
		const char *end = strchr(++at, closing[bracket - opening]);

		if (!end)
			return scap_fail(error, "%c is not closed", *bracket);
		len = (size_t)(end - at);
		*text = end + 1;
	}
	if (len >= PATH_MAX)
		return scap_fail(error, "\"%.20s...\" is too long", at);
	snprintf(token, PATH_MAX, "%.*s", (int)len, at);
	return true;
}

static bool set_packets(uint32_t *packets, uint32_t least, const char *name, const char *value,
			struct scap_error *error)
{
	uint64_t count;

	if (!scap_parse_count(value, &count) || count < least || count > MOST_PACKETS)
		return scap_fail(error, "bad value \"%.60s\" for %s: expected %u to %u packets",
				 value, name, least, MOST_PACKETS);
	*packets = (uint32_t)count;
	return true;
}

/* Not strtod, whose decimal point follows the host's locale. */
static bool set_share(double *share, const char *name, const char *value, struct scap_error *error)
{
	const char *at = value + (*value == '0');
	double weight = 0.1;

	*share = 0;
	if (*at == '.')
		for (at++; isdigit((unsigned char)*at); at++) {
			*share += weight * (*at - '0');
			weight /= 10;
		}
	if (*at || *share <= 0)
		return scap_fail(error,
				 "bad value \"%.60s\" for %s: expected a number between 0 and 1, "
				 "as in 0.9",
				 value, name);
	return true;
}

static bool set(struct spd_config *config, enum option option, const char *value,
		struct scap_error *error)
{
	const char *name = names[option];

	switch (option) {
	case LIMIT:
		return set_packets(&config->limit, 1, name, value, error);
	case ALLOWANCE:
		return set_packets(&config->allowance, 0, name, value, error);
	case INTERVAL:
		return set_packets(&config->interval, LEAST_INTERVAL, name, value, error);
	case HIGH:
		return set_share(&config->high, name, value, error);
	case LOW:
		return set_share(&config->low, name, value, error);
	case NEVER_CUT:
		return scap_endpoints_add(&config->never_cut, value, name, error);
	case TRIAGE:
		return scap_parse_switch(value, &config->triage) ||
		       scap_fail(error, "bad value \"%.60s\" for triage: expected yes or no",
				 value);
	default:
		snprintf(config->stats_file, sizeof(config->stats_file), "%s", value);
		return true;
	}
}

/* Snort's options have underscores and the feed's have hyphens, so either will do. */
static enum option find(char *name)
{
	enum option option = LIMIT;
	char *hyphen = strchr(name, '-');

	if (hyphen)
		*hyphen = '_';
	while (option < OPTIONS && strcmp(name, names[option]) != 0)
		option++;
	if (hyphen)
		*hyphen = '-';
	return option;
}

static bool settle(struct spd_config *config, const bool given[OPTIONS], struct scap_error *error)
{
	for (enum option option = HIGH; option <= INTERVAL; option++)
		if (config->limit && given[option])
			return scap_fail(error, "%s has no effect with a fixed limit",
					 names[option]);
	if (config->low >= config->high - 1e-9)
		return scap_fail(error, "low (%g) must be less than high (%g)", config->low,
				 config->high);
	if (!config->limit && !given[ALLOWANCE])
		config->allowance = ADAPTIVE_ALLOWANCE;
	if (!given[TRIAGE])
		config->triage = !config->limit;
	return true;
}

bool spd_config_parse(struct spd_config *config, const char *text, struct scap_error *error)
{
	bool given[OPTIONS] = { false };
	char token[PATH_MAX];

	*config = (struct spd_config){
		.high = SCAP_SPD_HIGH,
		.low = SCAP_SPD_LOW,
		.interval = SCAP_SPD_INTERVAL,
	};
	while (text && *(text += strspn(text, DIVIDERS))) {
		enum option option;

		if (!read_token(&text, token, error))
			return false;
		option = find(token);
		if (option == OPTIONS)
			return scap_fail(
				error,
				"unknown option \"%.60s\": expected limit, allowance, high, "
				"low, interval, never_cut { ... }, triage or stats_file",
				token);
		if (given[option] && option != NEVER_CUT)
			return scap_fail(error, "%s is given twice", names[option]);
		given[option] = true;
		if (!read_token(&text, token, error))
			return false;
		if (!token[strspn(token, DIVIDERS)])
			return scap_fail(error, "%s needs a value", names[option]);
		if (!set(config, option, token, error))
			return false;
	}
	return settle(config, given, error);
}
