/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/snort3_lines.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define BLOCK_BEGINS "begin"
#define BLOCK_ENDS "#end"

struct lexer {
	struct scap_lines *lines;
	struct scap_statement *statement;
	size_t len;
	int byte; /* the next, which has been read from the file; or EOF */
};

static void advance(struct lexer *lexer)
{
	struct scap_lines *lines = lexer->lines;

	if (lexer->byte == '\n') {
		lines->count++;
		lines->line_len = 0;
	}
	lexer->byte = ++lines->line_len > SCAP_LONGEST_LINE ? EOF : scap_lines_next_byte(lines);
}

static void put(struct lexer *lexer, int byte)
{
	if (!byte)
		lexer->statement->problem = "it holds a zero byte";
	else if (lexer->len == SCAP_MAX_STATEMENT - 1)
		lexer->statement->problem = "it is longer than 64 KiB";
	else
		lexer->statement->text[lexer->len++] = (char)byte;
}

static void take(struct lexer *lexer)
{
	if (lexer->byte != EOF)
		put(lexer, lexer->byte == '\n' ? '\r' : lexer->byte);
	advance(lexer);
}

static bool is_at(const struct lexer *lexer, const char *bytes)
{
	return lexer->byte > 0 && strchr(bytes, lexer->byte);
}

static int peek(const struct lexer *lexer)
{
	return ungetc(getc_unlocked(lexer->lines->file), lexer->lines->file);
}

/* Moves to the end of the line, and returns whether the line went on with these letters. */
static bool skip_line(struct lexer *lexer, const char *start)
{
	for (; *start && tolower(lexer->byte) == *start; start++)
		advance(lexer);
	while (lexer->byte != EOF && lexer->byte != '\n')
		advance(lexer);
	return !*start;
}

static void skip_line_comment(struct lexer *lexer)
{
	bool is_first = lexer->lines->line_len == 1;

	advance(lexer);
	if (skip_line(lexer, BLOCK_BEGINS) && is_first)
		do
			advance(lexer);
		while (!skip_line(lexer, BLOCK_ENDS) && lexer->byte != EOF);
}

/* For Snort, the first slash after a star ends it, however far apart. A quoted star is none. */
static void skip_c_comment(struct lexer *lexer)
{
	bool is_quoted = false;

	advance(lexer);
	for (advance(lexer); lexer->byte != EOF && (is_quoted || lexer->byte != '*');
	     advance(lexer))
		is_quoted = lexer->byte != '\n' && is_quoted != (lexer->byte == '"');
	while (lexer->byte != EOF && lexer->byte != '/')
		advance(lexer);
	if (lexer->byte == EOF && !lexer->len)
		lexer->statement->problem = "a comment has no end";
	advance(lexer);
}

/* A comment begins only where a word could. Returns whether it has moved. */
static bool skip_space(struct lexer *lexer)
{
	for (bool has_moved = false;; has_moved = true) {
		if (!lexer->len && !lexer->statement->problem)
			lexer->statement->line = lexer->lines->count + 1;
		if (lexer->byte == '#')
			skip_line_comment(lexer);
		else if (lexer->byte == '/' && peek(lexer) == '*')
			skip_c_comment(lexer);
		else if (is_at(lexer, SCAP_SPACE "\\"))
			advance(lexer);
		else
			return has_moved;
	}
}

static void take_until(struct lexer *lexer, const char *ends)
{
	while (lexer->byte != EOF && !is_at(lexer, ends)) {
		if (lexer->byte == '\\')
			take(lexer);
		take(lexer);
	}
}

static void take_list(struct lexer *lexer)
{
	size_t depth = 0;

	do {
		depth += (size_t)(lexer->byte == '[') - (size_t)(lexer->byte == ']');
		take(lexer);
	} while (depth && lexer->byte != EOF);
}

/* Takes a list, a string or a word. The expression of pcre may have bare quotes in it. */
static void take_token(struct lexer *lexer, const char *word_ends, bool is_pcre)
{
	if (lexer->byte == '!' && peek(lexer) == '"')
		take(lexer);
	if (lexer->byte == '[') {
		take_list(lexer);
	} else if (lexer->byte == '"') {
		take(lexer);
		take_until(lexer, is_pcre ? ";" : "\"");
		if (!is_pcre)
			take(lexer);
	} else {
		take(lexer);
		take_until(lexer, word_ends);
	}
}

static bool has_word(const struct lexer *lexer, size_t start, const char *word)
{
	return lexer->len - start == strlen(word) &&
	       memcmp(lexer->statement->text + start, word, strlen(word)) == 0;
}

/* Stops at what ends the option. */
static void take_option(struct lexer *lexer)
{
	size_t start = lexer->len, words = 0;
	bool is_content, is_pcre, is_prose;

	take_token(lexer, SCAP_SPACE "(:,;)", false);
	is_content = has_word(lexer, start, "content");
	is_pcre = has_word(lexer, start, "pcre");
	is_prose = has_word(lexer, start, "reference") || has_word(lexer, start, "metadata");
	for (;;) {
		bool is_apart = skip_space(lexer);

		if (lexer->byte == EOF || is_at(lexer, is_prose ? ";" : ";)"))
			return;
		if (is_content && lexer->byte == ',') {
			put(lexer, '\n');
			advance(lexer);
			words = 1;
		} else if (is_at(lexer, "(:,") && !is_prose) {
			take(lexer);
		} else {
			words += words != 0;
			if (is_apart || words == 3)
				put(lexer, words == 3 ? ':' : ' ');
			take_token(lexer, is_prose ? SCAP_SPACE ";" : SCAP_SPACE "(:,;)", is_pcre);
		}
	}
}

static void take_options(struct lexer *lexer)
{
	take(lexer);
	for (skip_space(lexer); lexer->byte != EOF && lexer->byte != ')'; skip_space(lexer)) {
		if (lexer->byte == ';') {
			put(lexer, '\n');
			advance(lexer);
		} else {
			take_option(lexer);
		}
	}
	if (lexer->byte == EOF)
		lexer->statement->problem = "it has no closing parenthesis, or a string has no end";
	put(lexer, '\n');
	take(lexer);
}

/* Returns false for the word that makes Snort leave the rest of a file unread. */
static bool take_statement(struct lexer *lexer)
{
	take_token(lexer, SCAP_SPACE "(", false);
	if (has_word(lexer, 0, "END"))
		return false;
	if (has_word(lexer, 0, "include")) {
		skip_space(lexer);
		put(lexer, ' ');
		take_token(lexer, SCAP_SPACE, false);
		return true;
	}
	for (skip_space(lexer); lexer->byte != EOF && lexer->byte != '('; skip_space(lexer)) {
		put(lexer, ' ');
		take_token(lexer, SCAP_SPACE "(", false);
	}
	if (lexer->byte == EOF)
		lexer->statement->problem = "it has no options in parentheses";
	else
		take_options(lexer);
	return true;
}

bool scap_snort3_lines_next(struct scap_lines *lines, struct scap_statement *statement)
{
	struct lexer lexer = { lines, statement, 0, ' ' };
	bool is_wanted = true;

	statement->problem = NULL;
	skip_space(&lexer);
	if (lexer.byte != EOF)
		is_wanted = take_statement(&lexer);
	statement->text[lexer.len] = '\0';
	if (lexer.byte != EOF) {
		ungetc(lexer.byte, lines->file);
		lines->line_len--;
	}
	return is_wanted && lines->line_len <= SCAP_LONGEST_LINE &&
	       (lexer.len || statement->problem);
}
