/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells Snort 3's rules from those of Snort 2 and Suricata, for a reader that has no engine. */
#ifndef SCAP_TRIAGE_SYNTAX_H
#define SCAP_TRIAGE_SYNTAX_H

#include <stdbool.h>

/* Goes by the majority of the file's first rules. If they show nothing, it returns the fallback. */
bool scap_syntax_looks_like_snort3(const char *path, bool fallback);

#endif
