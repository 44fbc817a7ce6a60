/* SPDX-License-Identifier: GPL-2.0-only */
/* The broker's certificate signs itself, since every member's credentials carry a copy. */
#ifndef SCAP_TOOLS_AUTHORITY_CERTIFICATE_H
#define SCAP_TOOLS_AUTHORITY_CERTIFICATE_H

#include <jansson.h>
#include <stdbool.h>

/* Sets "certificate" and "certificate_key" in an object, as PEM. Fails only if OpenSSL does. */
bool certificate_create(json_t *into, const char *host);

#endif
