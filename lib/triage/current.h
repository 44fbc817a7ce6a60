/* SPDX-License-Identifier: GPL-2.0-only */
/* How a scanner follows reloads. */
#ifndef SCAP_TRIAGE_CURRENT_H
#define SCAP_TRIAGE_CURRENT_H

#include "lib/triage/workspace.h"

/* Offers a workspace for the current set now, and one after each reload. False without memory. */
bool scap_triage_subscribe(struct scap_triage *triage, struct scap_mailbox *mailbox);

void scap_triage_unsubscribe(struct scap_triage *triage, struct scap_mailbox *mailbox);

#endif
