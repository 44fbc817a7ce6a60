/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads the numbers that people write in options. Each returns false on anything else. */
#ifndef SCAP_BASE_QUANTITY_H
#define SCAP_BASE_QUANTITY_H

#include "core/port.h"

bool scap_parse_count(const char *text, uint64_t *count);

/* Bytes, or with K, M, G or T (also KB, KiB and so on, in any case): powers of 1024. */
bool scap_parse_size(const char *text, uint64_t *bytes);

/* Seconds, or with ms, s, min or h. */
bool scap_parse_duration(const char *text, uint64_t *ms);

/* With us, ms or s; a bare number could be meant as any of them. */
bool scap_parse_microseconds(const char *text, uint64_t *us);

bool scap_parse_switch(const char *text, bool *on);

#endif
