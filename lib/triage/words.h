/* SPDX-License-Identifier: GPL-2.0-only */
/* The small steps of taking a rule's text apart. */
#ifndef SCAP_TRIAGE_WORDS_H
#define SCAP_TRIAGE_WORDS_H

#include <stdbool.h>

#define SCAP_SPACE " \t\r\n\v\f"

/* Whether the first word is in a list that spaces divide. Suricata may add a colon and a hook. */
bool scap_is_one_of(const char *text, const char *list);

/* Cuts the spaces off both ends. */
char *scap_trim(char *text);

/* Cuts the text at its first comma and moves past that. Returns the field trimmed; "" at the end.
 */
char *scap_next_field(char **text);

#endif
