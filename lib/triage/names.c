/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/names.h"

#include "core/port.h"
#include "lib/triage/choice.h"

#define ENDING sizeof(uint64_t)
#define MAX_ALIKE 4
#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

static void append(struct scap_content *content, const void *bytes, size_t len)
{
	memcpy(content->bytes + content->len, bytes, len);
	memset(content->uncertain + content->len, false, len);
	content->len += len;
}

/*
 * A set holds whole names or their endings, so on the wire each has the length of its first label
 * before it and the root's empty label after it. A dot stands for both.
 */
static void spell(struct scap_content *content, const uint8_t *name, size_t len)
{
	const size_t longest = SCAP_MAX_CONTENT - 2;
	bool has_labels = content->buffer.form == SCAP_FORM_DNS_NAME &&
			  !content->buffer.is_excerpt && len <= longest;

	if (has_labels && *name != '.')
		append(content, ".", 1);
	append(content, name, SCAP_MIN(len, longest));
	if (has_labels)
		append(content, ".", 1);
	content->ends_buffer = has_labels;
	/* With "match subdomain", as with dotprefix, .example.com stands for example.com too. */
	content->buffer.adds_dot = true;
}

/*
 * Hyperscan sorts literals by their last eight bytes, and the work of compiling those that end
 * alike grows with the square of their number. Names do end alike, so they are cut until they
 * differ.
 */
static void vary_ending(struct scap_endings *endings, struct scap_literal *literal)
{
	for (; literal->len > ENDING; literal->bytes[--literal->len] = 0) {
		uint64_t ending;
		uint8_t *count;

		memcpy(&ending, literal->bytes + literal->len - ENDING, ENDING);
		count = &endings->counts[ending * GOLDEN_RATIO >> (64 - SCAP_ENDINGS_LOG)];
		if (*count < MAX_ALIKE) {
			++*count;
			return;
		}
	}
}

enum scap_row scap_names_take(const uint8_t *name, size_t len, void *context)
{
	struct scap_names *names = context;
	struct scap_condition condition = { .scope = names->rule->condition.scope };
	struct scap_content content = { .buffer = names->buffer };
	struct scap_choice choice = { 0 };

	if (!names->room)
		return SCAP_ROW_TOO_MANY;
	names->room--;
	spell(&content, name, len);
	scap_choice_offer(&choice, &content);
	names->has_gaps |= scap_choice_reason(&choice) != SCAP_REASON_ON_WIRE;
	if (!choice.literal.len)
		return SCAP_ROW_TAKEN;
	if (names->buffer.direction)
		condition.scope.directions = names->buffer.direction;
	condition.companion = scap_choice_companion(&choice);
	if (!scap_choice_is_selective(&choice))
		condition.usual_ports = names->rule->service_ports;
	vary_ending(names->endings, &choice.literal);
	scap_literal_uses_add(names->uses, &choice.literal, &condition);
	return SCAP_ROW_TAKEN;
}
