/* SPDX-License-Identifier: GPL-2.0-only */
/* How a scanner follows reloads. */
#ifndef SCAP_TRIAGE_CURRENT_H
#define SCAP_TRIAGE_CURRENT_H

#include "lib/triage/literal_set.h"

/* Takes no lock. The caller holds the set, so its address cannot have been reused. */
bool scap_triage_is_current(const struct scap_triage *triage, const struct scap_literal_set *set);

/* The current set, with a reference for the caller. */
struct scap_literal_set *scap_triage_get(struct scap_triage *triage);

#endif
