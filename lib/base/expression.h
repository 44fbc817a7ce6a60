/* SPDX-License-Identifier: GPL-2.0-only */
/* Compiles a user's BPF expression for core/filter.h, where rejections can be counted. */
#ifndef SCAP_BASE_EXPRESSION_H
#define SCAP_BASE_EXPRESSION_H

#include "core/rules.h"
#include "lib/base/message.h"

/* Replaces filter, which is zeroed or compiled, unless it fails. what names it in the error. */
bool scap_expression_compile(struct scap_filter *filter, const char *what, const char *text,
			     int datalink, struct scap_error *error);
void scap_expression_free(struct scap_filter *filter);

/* The classes must have room for one more. */
bool scap_expression_add_class(struct scap_classes *classes, int value, const char *what,
			       const char *text, int datalink, struct scap_error *error);
void scap_expression_free_rules(struct scap_rules *rules);

#endif
