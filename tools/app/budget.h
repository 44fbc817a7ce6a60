/* SPDX-License-Identifier: GPL-2.0-only */
/* Heap memory for the state of streams, under one limit, because traffic decides how much. */
#ifndef SCAP_TOOLS_BUDGET_H
#define SCAP_TOOLS_BUDGET_H

#include "core/port.h"

void budget_set_limit(uint64_t bytes);

/* As calloc and realloc: NULL past the limit, with the old block left as it was. */
void *budget_alloc(size_t size);
void *budget_resize(void *block, size_t size);
void budget_free(void *block);

uint64_t budget_refusals(void);

#endif
