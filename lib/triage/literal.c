/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/literal.h"

#include <string.h>

#include "core/port.h"
#include "lib/triage/surprise.h"

unsigned int scap_literal_choose(const struct scap_content *content, size_t offset, size_t len,
				 struct scap_literal *literal)
{
	size_t end = SCAP_MIN(offset + len, content->len), start = offset, best_start = 0;
	uint8_t surprise[SCAP_MAX_CONTENT];
	unsigned int sum = 0, best = 0;

	*literal = (struct scap_literal){ 0 };
	scap_surprise_estimate(content->bytes, content->len, surprise);
	for (size_t i = offset; i < end; i++) {
		if (content->uncertain[i]) {
			start = i + 1;
			sum = 0;
			continue;
		}
		sum += surprise[i];
		if (i - start == SCAP_MAX_LITERAL)
			sum -= surprise[start++];
		if (i + 1 - start >= SCAP_MIN_LITERAL && sum > best) {
			best = sum;
			best_start = start;
			literal->len = (uint8_t)(i + 1 - start);
		}
	}
	for (size_t i = 0; i < literal->len; i++) {
		uint8_t byte = content->bytes[best_start + i];

		literal->bytes[i] = content->nocase ? scap_fold(byte) : byte;
		literal->nocase |= content->nocase && scap_is_letter(byte);
	}
	return best / SCAP_SURPRISE_PER_BIT;
}

static bool is_at(const struct scap_literal *literal, const uint8_t *data)
{
	for (size_t i = 0; i < literal->len; i++)
		if (scap_fold(data[i]) != literal->bytes[i])
			return false;
	return true;
}

bool scap_literal_occurs(const struct scap_literal *literal, const uint8_t *data, size_t len)
{
	const uint32_t case_bits = 0x20202020;
	uint32_t wanted, found;

	_Static_assert(SCAP_MIN_LITERAL >= sizeof(wanted), "a literal fills a word");
	if (!literal->nocase)
		return memmem(data, len, literal->bytes, literal->len);
	memcpy(&wanted, literal->bytes, sizeof(wanted));
	for (size_t start = 0; start + literal->len <= len; start++) {
		memcpy(&found, data + start, sizeof(found));
		if (!((found ^ wanted) & ~case_bits) && is_at(literal, data + start))
			return true;
	}
	return false;
}
