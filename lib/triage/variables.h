/* SPDX-License-Identifier: GPL-2.0-only */
/* The variables of a Snort configuration, as far as the names of included files need them. */
#ifndef SCAP_TRIAGE_VARIABLES_H
#define SCAP_TRIAGE_VARIABLES_H

#include <stddef.h>

#define SCAP_MAX_VARIABLES 512

/* All zeros is none. */
struct scap_variables {
	struct scap_variable {
		char name[64], value[1024];
	} list[SCAP_MAX_VARIABLES];
	size_t count;
	size_t fixed; /* how many at the start keep their values */
};

/* The value is expanded first. */
void scap_variables_set(struct scap_variables *variables, const char *name, const char *value);

/* Takes NAME=VALUE, before any is set. Nothing replaces it later. */
void scap_variables_fix(struct scap_variables *variables, const char *definition);

/* Returns NULL if there is none. */
const char *scap_variables_get(const struct scap_variables *variables, const char *name);

/*
 * Replaces $NAME, $(NAME), $(NAME:-default) and $(NAME:?message). An unknown name stays, and
 * what does not fit is cut off, so that the result names no file.
 */
void scap_variables_expand(const struct scap_variables *variables, const char *text, char *to,
			   size_t size);

#endif
