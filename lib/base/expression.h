/* SPDX-License-Identifier: GPL-2.0-only */
/* A user's BPF expression. It runs in user space, where rejections can be counted. */
#ifndef SCAP_BASE_EXPRESSION_H
#define SCAP_BASE_EXPRESSION_H

#include "core/frame.h"
#include "core/packet.h"
#include "lib/base/message.h"

struct scap_expression;

/* what names the expression in the error. Returns NULL on failure. */
struct scap_expression *scap_expression_compile(const char *what, const char *text, int datalink,
						struct scap_error *error);
void scap_expression_free(struct scap_expression *expression);

/* As with stock live capture, an expression that does not mention vlan ignores the outer tag. */
bool scap_expression_matches(const struct scap_expression *expression,
			     const struct scap_frame *frame);

/* Whether the packet matches, or would with its addresses and ports exchanged. */
bool scap_expression_matches_flow(const struct scap_expression *expression,
				  const struct scap_frame *frame, const struct scap_packet *packet);

#endif
