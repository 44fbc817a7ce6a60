/* SPDX-License-Identifier: GPL-2.0-only */
/* What the engines' buffers and transforms do to the bytes on the wire. */
#ifndef SCAP_TRIAGE_BUFFERS_H
#define SCAP_TRIAGE_BUFFERS_H

#include <stdbool.h>
#include <stdint.h>

/* Those from SCAP_FORM_DECODED on have nothing in common with the payload. */
enum scap_form {
	SCAP_FORM_WIRE,
	SCAP_FORM_DNS_NAME,
	SCAP_FORM_HEADER_NAMES,
	SCAP_FORM_URI,
	SCAP_FORM_NORMALIZED,
	SCAP_FORM_COMPRESSED_DNS_NAME,
	SCAP_FORM_DISTINGUISHED_NAME,
	SCAP_FORM_UTF16,
	SCAP_FORM_BODY,
	SCAP_FORM_UNKNOWN,
	SCAP_FORM_DECODED,
	SCAP_FORM_PACKET_HEADER,
};

/* All zeros is the payload. */
struct scap_buffer {
	enum scap_form form;
	const char *landmark; /* in lower case: what the wire has beside it, or NULL */
	uint8_t direction;    /* the only one that has it, or 0 */
	uint8_t messages;     /* a bit for each kind of first message that holds it */
	uint8_t address_side; /* if it is an address, whose; or 0 */
	uint8_t fingerprint;  /* SCAP_JA3 or SCAP_JA4 if it is one; or 0 */
	bool is_excerpt;      /* it may begin and end anywhere in what the keyword names */
	bool is_file_name;
	bool folds_case;
	bool adds_dot;
};

enum scap_keyword_role {
	SCAP_KEYWORD_OTHER,
	SCAP_KEYWORD_MODIFIER, /* names the buffer of the content before it */
	SCAP_KEYWORD_STICKY,   /* names the buffer of the contents after it */
};

/* Sets the buffer for a keyword, in lower case, that names one. */
enum scap_keyword_role scap_buffer_find(const char *keyword, bool has_value,
					struct scap_buffer *buffer);

/* The same for Snort 3. Any unknown keyword without a value is taken for a buffer. */
bool scap_buffer_find_snort3(const char *keyword, bool has_value, struct scap_buffer *buffer);

/* False if the keyword is not a transform. */
bool scap_buffer_transform(const char *keyword, struct scap_buffer *buffer);

#endif
