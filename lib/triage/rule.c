/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/rule.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/base/quantity.h"
#include "lib/triage/choice.h"
#include "lib/triage/rule_header.h"
#include "lib/triage/snort3_options.h"
#include "lib/triage/surprise.h"

struct parser {
	struct scap_rule *rule;
	struct scap_rule_header header;
	struct scap_buffer sticky;
	struct scap_content content; /* the latest, which later options may still modify */
	struct scap_choice choice;
	bool moved_on; /* the cursor may no longer be at that content's end */
	bool silent, sets_state;
	bool is_snort3;
	struct scap_snort3_options snort3;
};

/* The buffer as the rule's protocol puts it on the wire. */
static struct scap_buffer as_sent(const struct parser *parser, struct scap_buffer buffer)
{
	if (parser->header.is_encoded && buffer.form != SCAP_FORM_BODY)
		buffer.form = SCAP_FORM_DECODED;
	if (buffer.is_file_name && buffer.form == SCAP_FORM_NORMALIZED &&
	    scap_is_one_of(parser->header.protocol, "smb"))
		buffer.form = SCAP_FORM_UTF16;
	return buffer;
}

/* The scanner spells a hello's fingerprints out, and seeks their literals in that text. */
static void note_fingerprint(struct scap_rule *rule, struct scap_content content)
{
	struct scap_choice choice = { 0 };

	content.buffer.form = SCAP_FORM_WIRE;
	content.nocase = true;
	scap_choice_offer(&choice, &content);
	if (scap_choice_is_selective(&choice)) {
		rule->fingerprint = choice.literal;
		rule->fingerprint_kind = content.buffer.fingerprint;
	}
}

static void finish_content(struct parser *parser)
{
	struct scap_content *content = &parser->content;

	if (!content->len)
		return;
	if (parser->is_snort3)
		scap_snort3_options_finish_content(&parser->snort3, content);
	scap_demands_note_buffer(&parser->rule->demands, &content->buffer);
	if (content->buffer.fingerprint)
		note_fingerprint(parser->rule, *content);
	content->buffer = as_sent(parser, content->buffer);
	scap_choice_offer(&parser->choice, content);
}

static const char *read_content(struct parser *parser, char *value)
{
	finish_content(parser);
	parser->content.buffer = parser->sticky;
	parser->moved_on = false;
	return parser->is_snort3 ? scap_content_parse_snort3(value, &parser->content) :
				   scap_content_parse(value, &parser->content);
}

static const char *read_uricontent(struct parser *parser, char *value)
{
	const char *problem = read_content(parser, value);

	scap_buffer_find("http_uri", false, &parser->content.buffer);
	parser->content.buffer.messages = SCAP_MESSAGE_BIT(HTTP_HEADER);
	return problem;
}

/* Its modifiers must not fall to the content before it. */
static const char *read_protected_content(struct parser *parser, char *value)
{
	const char *problem = read_content(parser, value);

	parser->content.negated = true;
	scap_choice_refuse(&parser->choice, SCAP_REASON_DECODED);
	return problem;
}

static const char *read_fast_pattern(struct parser *parser, char *value)
{
	char *comma = strchr(value, ',');
	uint64_t offset = 0, len = SCAP_MAX_CONTENT;

	if (comma)
		*comma = '\0';
	if (comma ? !scap_parse_count(scap_trim(value), &offset) ||
			    !scap_parse_count(scap_trim(comma + 1), &len) ||
			    (offset | len) > UINT16_MAX :
		    *value && strcasecmp(value, "only") != 0)
		return "fast_pattern takes nothing, only, or an offset and a length";
	/* Snort then leaves the content to its pattern matcher, which ignores case. */
	parser->content.nocase |= !comma && *value;
	parser->content.fast_offset = offset;
	parser->content.fast_len = len;
	return NULL;
}

static const char *read_isdataat(struct parser *parser, char *value)
{
	char *rest;

	if (!parser->moved_on && *value == '!' && strtoul(value + 1, &rest, 10) == 1 &&
	    strstr(rest, "relative"))
		parser->content.ends_buffer = true;
	return NULL;
}

static const char *read_pcre(struct parser *parser, char *value)
{
	parser->moved_on = true;
	/* It may capture into a variable of the flow. */
	parser->sets_state |= strstr(value, "flow:") || strstr(value, "<flow_");
	scap_choice_refuse(&parser->choice, *value == '!' ? SCAP_REASON_NEGATED : SCAP_REASON_PCRE);
	return NULL;
}

static const char *read_hash(struct parser *parser, char *value)
{
	(void)value;
	scap_choice_refuse(&parser->choice, SCAP_REASON_DECODED);
	return NULL;
}

static const char *read_flow(struct parser *parser, char *value)
{
	if (strcasestr(value, "to_server") || strcasestr(value, "from_client"))
		parser->header.scope.directions = SCAP_TO_SERVER;
	else if (strcasestr(value, "to_client") || strcasestr(value, "from_server"))
		parser->header.scope.directions = SCAP_TO_CLIENT;
	return NULL;
}

static const char *read_bits(struct parser *parser, char *value)
{
	if (strcasecmp(value, "noalert") == 0)
		parser->silent = true;
	else if (strncasecmp(value, "is", 2) != 0)
		parser->sets_state = true;
	return NULL;
}

static const char *read_iprep(struct parser *parser, char *value)
{
	if (!parser->rule->iprep && !strstr(value, "isnotset"))
		parser->rule->iprep = value;
	return NULL;
}

static void note_set(struct parser *parser, char *value, bool has_reputation)
{
	struct scap_rule *rule = parser->rule;

	if (rule->set_count < SCAP_MAX_SET_OPTIONS)
		rule->sets[rule->set_count++] =
			(struct scap_set_option){ value, as_sent(parser, parser->sticky),
						  has_reputation };
}

static const char *read_dataset(struct parser *parser, char *value)
{
	parser->sets_state |= strncasecmp(value, "is", 2) != 0;
	note_set(parser, value, false);
	return NULL;
}

static const char *read_datarep(struct parser *parser, char *value)
{
	note_set(parser, value, true);
	return NULL;
}

static const char *read_message(struct parser *parser, char *value)
{
	size_t len = strlen(value);
	char *to = value;

	parser->rule->message = value;
	if (len >= 2 && *value == '"' && value[len - 1] == '"') {
		value[len - 1] = '\0';
		value++;
	}
	for (; *value; value++) {
		value += *value == '\\' && value[1];
		*to++ = (char)(*value == '\n' || *value == '\r' ? ' ' : *value);
	}
	*to = '\0';
	return NULL;
}

static const char *read_id(char *value, uint32_t *id)
{
	uint64_t number;

	/* Suricata allows quotes. */
	value += *value == '"';
	value[strcspn(value, "\"")] = '\0';
	if (!scap_parse_count(value, &number) || number > UINT32_MAX)
		return "sid and gid must be numbers, with a semicolon after them";
	*id = (uint32_t)number;
	return NULL;
}

static const char *read_sid(struct parser *parser, char *value)
{
	return read_id(value, &parser->rule->sid);
}

static const char *read_gid(struct parser *parser, char *value)
{
	return read_id(value, &parser->rule->gid);
}

static const struct {
	const char *keyword;
	const char *(*read)(struct parser *parser, char *value);
} readers[] = {
	{ "content", read_content },
	{ "uricontent", read_uricontent },
	{ "protected_content", read_protected_content },
	{ "fast_pattern", read_fast_pattern },
	{ "isdataat", read_isdataat },
	{ "pcre", read_pcre },
	{ "regex", read_pcre },
	{ "sd_pattern", read_pcre },
	{ "md5", read_hash },
	{ "sha256", read_hash },
	{ "sha512", read_hash },
	{ "flow", read_flow },
	{ "flowbits", read_bits },
	{ "xbits", read_bits },
	{ "hostbits", read_bits },
	{ "iprep", read_iprep },
	{ "dataset", read_dataset },
	{ "datarep", read_datarep },
	{ "msg", read_message },
	{ "sid", read_sid },
	{ "gid", read_gid },
};

/* In a rule for both directions, Suricata lets a sticky buffer name one. */
static bool is_direction(const char *value)
{
	return strcmp(value, "to_client") == 0 || strcmp(value, "to_server") == 0;
}

/* Keywords that do not bear on the literal are the engine's to judge. */
static const char *read_option(struct parser *parser, const char *keyword, char *value)
{
	struct scap_content *content = &parser->content;
	struct scap_buffer buffer;

	scap_demands_note_option(&parser->rule->demands, keyword, value, &parser->sticky);
	for (size_t i = 0; i < sizeof(readers) / sizeof(*readers); i++)
		if (strcmp(keyword, readers[i].keyword) == 0)
			return readers[i].read(parser, value);
	if (strcmp(keyword, "nocase") == 0) {
		content->nocase = true;
		return content->len ? NULL : "nocase has no content before it";
	}
	if (parser->is_snort3)
		return scap_snort3_options_read(&parser->snort3, keyword, value, content,
						&parser->sticky);
	content->ends_buffer |= strcmp(keyword, "endswith") == 0;
	parser->moved_on |= strncmp(keyword, "byte_", 5) == 0;
	parser->silent |= strcmp(keyword, "noalert") == 0;
	if (strcmp(keyword, "alert") == 0)
		parser->silent = false;
	parser->sets_state |= scap_is_one_of(keyword, "flowint tag filestore bypass lua luajit");
	if (scap_buffer_transform(keyword, &parser->sticky))
		return NULL;
	switch (scap_buffer_find(keyword, *value && !is_direction(value), &buffer)) {
	case SCAP_KEYWORD_MODIFIER:
		content->buffer = buffer;
		content->buffer.messages = scap_demands_messages(keyword);
		return content->len ? NULL : "a content modifier has no content before it";
	case SCAP_KEYWORD_STICKY:
		parser->sticky = buffer;
		parser->sticky.messages = scap_demands_messages(keyword);
		return NULL;
	default:
		return NULL;
	}
}

static const char *split_option(struct parser *parser, char *text)
{
	char *value = text + strcspn(text, ":");

	if (*value)
		*value++ = '\0';
	text = scap_trim(text);
	for (char *at = text; *at; at++) {
		if (!isalnum((unsigned char)*at) && !strchr("_.-", *at))
			return "an option has no keyword; a semicolon may be missing, or need a "
			       "backslash before it";
		*at = (char)scap_fold((uint8_t)*at);
	}
	return *text ? read_option(parser, text, scap_trim(value)) : NULL;
}

/* As in both engines, quotes do not protect a semicolon. */
static char *find_semicolon(char *text)
{
	char *at = strchr(text, ';');

	while (at && at > text && at[-1] == '\\')
		at = strchr(at + 1, ';');
	return at;
}

static const char *read_options(struct parser *parser, char *text)
{
	const char *problem = NULL;
	bool closed = false;

	while (!problem && !closed) {
		char *end;

		text += strspn(text, SCAP_SPACE);
		end = *text == ')' ? text : find_semicolon(text);
		if (!end && !(end = strrchr(text, ')')))
			return "it has no closing parenthesis; a continued line ends in a backslash";
		closed = *end == ')';
		*end = '\0';
		problem = split_option(parser, text);
		text = end + 1;
	}
	text += strspn(text, SCAP_SPACE ";");
	return problem || !*text || *text == '#' ? problem : "text follows the closing parenthesis";
}

static const char *read_snort3_options(struct parser *parser, char *text)
{
	const char *problem = NULL;

	parser->sticky = scap_snort3_options_begin(&parser->snort3, &parser->header);
	for (char *end; !problem && (end = strchr(text, '\n')); text = end + 1) {
		*end = '\0';
		problem = split_option(parser, text);
	}
	return problem;
}

static void conclude(struct parser *parser)
{
	struct scap_rule *rule = parser->rule;

	finish_content(parser);
	if (parser->snort3.is_stub)
		parser->choice = (struct scap_choice){ 0 };
	if (parser->is_snort3 && parser->choice.literal.len)
		scap_snort3_options_free_ports(&parser->snort3, &parser->header);
	rule->condition.scope = parser->header.scope;
	if (parser->header.spans_directions)
		rule->condition.scope.directions = SCAP_TO_EITHER;
	if (parser->choice.buffer.direction)
		rule->condition.scope.directions = parser->choice.buffer.direction;
	scap_demands_conclude(&rule->demands, parser->header.protocol);
	rule->source = parser->header.source;
	rule->destination = parser->header.destination;
	rule->service_ports = parser->header.service_ports;
	/* A pass rule counts like any other: without its match, the engine raises false alerts. */
	if (parser->silent && !parser->sets_state && parser->header.only_alerts) {
		rule->reason = SCAP_REASON_SILENT;
	} else {
		rule->reason = scap_choice_reason(&parser->choice);
		rule->literal = parser->choice.literal;
		if (rule->literal.len)
			rule->condition.companion = scap_choice_companion(&parser->choice);
		if (!scap_choice_is_selective(&parser->choice))
			rule->condition.usual_ports = parser->header.usual_ports;
	}
}

bool scap_rule_parse(const struct scap_statement *statement, struct scap_rule *rule)
{
	struct parser parser = { .rule = rule, .is_snort3 = statement->is_snort3 };

	if (!parser.is_snort3 && *statement->text && scap_rule_header_is_directive(statement->text))
		return false;
	*rule = (struct scap_rule){ .gid = 1, .message = "", .problem = statement->problem };
	if (!rule->problem)
		rule->problem =
			scap_rule_header_parse(statement->text, parser.is_snort3, &parser.header);
	if (!rule->problem && parser.header.options)
		rule->problem = parser.is_snort3 ?
					read_snort3_options(&parser, parser.header.options) :
					read_options(&parser, parser.header.options);
	if (!rule->problem && parser.snort3.is_state)
		return false;
	if (rule->problem)
		rule->reason = SCAP_REASON_SYNTAX;
	else
		conclude(&parser);
	return true;
}
