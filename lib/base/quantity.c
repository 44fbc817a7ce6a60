/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/base/quantity.h"

#include <ctype.h>
#include <strings.h>

#define MAX_FRACTION_SCALE 1000000

struct unit {
	const char *name;
	uint64_t factor;
};

/* Not strtod, whose decimal point follows the host's locale. */
static bool parse_scaled(const char *text, const struct unit *unit, uint64_t *value)
{
	uint64_t whole = 0, fraction = 0, scale = 1;

	if (!isdigit((unsigned char)*text))
		return false;
	for (; isdigit((unsigned char)*text); text++)
		if (__builtin_mul_overflow(whole, 10, &whole) ||
		    __builtin_add_overflow(whole, *text - '0', &whole))
			return false;
	if (*text == '.')
		for (text++; isdigit((unsigned char)*text) && scale < MAX_FRACTION_SCALE; text++) {
			fraction = fraction * 10 + (uint64_t)(*text - '0');
			scale *= 10;
		}
	while (*text == ' ')
		text++;
	while (unit->name && strcasecmp(text, unit->name) != 0)
		unit++;
	/* "16.384" may be a thousands separator, so the smallest unit takes no fraction. */
	if (!unit->name || (unit->factor == 1 && scale > 1))
		return false;
	return !__builtin_mul_overflow(whole, unit->factor, value) &&
	       !__builtin_add_overflow(*value, fraction * unit->factor / scale, value);
}

bool scap_parse_count(const char *text, uint64_t *count)
{
	static const struct unit units[] = { { "", 1 }, { NULL, 0 } };

	return parse_scaled(text, units, count);
}

bool scap_parse_size(const char *text, uint64_t *bytes)
{
#define SPELLINGS(letter, bits)                                     \
	{ letter, 1ULL << (bits) }, { letter "b", 1ULL << (bits) }, \
	{                                                           \
		letter "ib", 1ULL << (bits)                         \
	}
	static const struct unit units[] = {
		{ "", 1 },	    { "b", 1 },		SPELLINGS("k", 10), SPELLINGS("m", 20),
		SPELLINGS("g", 30), SPELLINGS("t", 40), { NULL, 0 },
	};

	return parse_scaled(text, units, bytes);
}

bool scap_parse_duration(const char *text, uint64_t *ms)
{
	static const struct unit units[] = {
		{ "ms", 1 },	  { "", 1000 },	    { "s", 1000 }, { "m", 60000 },
		{ "min", 60000 }, { "h", 3600000 }, { NULL, 0 },
	};

	return parse_scaled(text, units, ms);
}

bool scap_parse_microseconds(const char *text, uint64_t *us)
{
	static const struct unit units[] = {
		{ "us", 1 }, { "ms", 1000 }, { "s", 1000000 }, { NULL, 0 }
	};

	return parse_scaled(text, units, us);
}

bool scap_parse_switch(const char *text, bool *on)
{
	static const char *const words[] = { "no", "yes", "false", "true", "off", "on", "0", "1" };

	for (size_t i = 0; i < SCAP_COUNT_OF(words); i++)
		if (strcasecmp(text, words[i]) == 0) {
			*on = i % 2;
			return true;
		}
	return false;
}
