/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/lines.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define MARK_LEN (sizeof(BYTE_ORDER_MARK) - 1)

int scap_lines_open(struct scap_lines *lines, const char *path)
{
	char start[16];
	size_t len, mark;

	*lines = (struct scap_lines){ .file = fopen(path, "re") };
	if (!lines->file)
		return errno;
	/* Archives and UTF-16 have a zero this early. One message serves better than thousands. */
	len = fread(start, 1, sizeof(start), lines->file);
	mark = len >= MARK_LEN && memcmp(start, BYTE_ORDER_MARK, MARK_LEN) == 0 ? MARK_LEN : 0;
	if (memchr(start, 0, len) || fseek(lines->file, (long)mark, SEEK_SET) != 0) {
		fclose(lines->file);
		return EILSEQ;
	}
	return 0;
}

static bool is_endless(const struct scap_lines *lines)
{
	return lines->line_len > SCAP_LONGEST_LINE;
}

int scap_lines_close(struct scap_lines *lines)
{
	int failure = ferror(lines->file) ? EIO : 0;

	fclose(lines->file);
	return is_endless(lines) ? EMSGSIZE : failure;
}

int scap_lines_next_byte(struct scap_lines *lines)
{
	int byte = getc_unlocked(lines->file);
	uint32_t returns = 0;

	for (; byte == '\r'; returns++)
		byte = getc_unlocked(lines->file);
	if (!returns || byte == '\n')
		return byte;
	ungetc(byte, lines->file);
	lines->count += returns - 1; /* empty lines */
	return '\n';
}

/* A semicolon does for Snort, but for Suricata it may end the option on the line before. */
static bool begins_comment(int byte, const char *earlier, size_t len)
{
	if (byte != ';')
		return byte == '#';
	while (len && isspace((unsigned char)earlier[len - 1]))
		len--;
	return !len || earlier[len - 1] == ';' || earlier[len - 1] == '(';
}

/* Appends a line to the first len bytes, unless it is a comment. Returns the new length. */
static size_t append_line(struct scap_lines *lines, struct scap_statement *statement, size_t len)
{
	bool indented = false, comment = false;
	char *text = statement->text;
	size_t start = len;
	int byte;

	lines->line_len = 0;
	while ((byte = scap_lines_next_byte(lines)) != EOF && byte != '\n' &&
	       ++lines->line_len <= SCAP_LONGEST_LINE) {
		comment |= len == start && begins_comment(byte, text, len);
		if (comment)
			continue;
		if (len == start && isspace(byte)) {
			indented = true;
		} else if (!byte) {
			statement->problem = "it holds a zero byte";
		} else if (len >= SCAP_MAX_STATEMENT - 2) {
			statement->problem = "it is longer than 64 KiB";
			text[len - 1] =
				isspace(byte) ? text[len - 1] : (char)byte; /* may continue */
		} else {
			/* Suricata keeps the indent, and Snort does not. */
			if (len == start && start && indented)
				text[len++] = '\n';
			text[len++] = (char)byte;
		}
	}
	while (len > start && isspace((unsigned char)text[len - 1]))
		len--;
	return len;
}

bool scap_lines_next(struct scap_lines *lines, struct scap_statement *statement)
{
	size_t len = 0;

	statement->problem = NULL;
	while (!feof(lines->file) && !ferror(lines->file)) {
		size_t before = len;

		lines->count++;
		if (!len)
			statement->line = lines->count;
		len = append_line(lines, statement, len);
		if (is_endless(lines))
			return false;
		if (!lines->are_rows && len && statement->text[len - 1] == '\\' &&
		    (len > before || statement->problem))
			len--;
		else if (len > before || statement->problem)
			break;
	}
	statement->text[len] = '\0';
	return len || statement->problem;
}
