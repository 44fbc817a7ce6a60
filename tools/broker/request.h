/* SPDX-License-Identifier: GPL-2.0-only */
/* The fields of a request. A reader trusts none of them, and says what is wrong. */
#ifndef SCAP_TOOLS_BROKER_REQUEST_H
#define SCAP_TOOLS_BROKER_REQUEST_H

#include "tools/ctl/selection.h"

json_t *request_of_selection(const struct selection *selection);

/* The selection points into the request. */
bool request_read_selection(const json_t *request, struct selection *selection);

/* Each leaves the value alone if the field is absent. */
bool request_read_number(const json_t *request, const char *key, uint64_t least, uint64_t most,
			 uint64_t *value);
bool request_read_text(const json_t *request, const char *key, const char **value);

#endif
