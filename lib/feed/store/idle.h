/* SPDX-License-Identifier: GPL-2.0-only */
/* Lists the flows whose cold records no packet needs, by what taking one away would cost. */
#ifndef SCAP_FEED_STORE_IDLE_H
#define SCAP_FEED_STORE_IDLE_H

#include "lib/feed/store/store.h"

/* Lists the flow anew, as the latest of its kind, if it is idle. */
void scap_idle_note(struct scap_store *store, struct scap_feed_flow *flow);

/* Takes a flow with a cold record off its list, if it is on one. */
void scap_idle_remove(struct scap_store *store, struct scap_feed_flow *flow);

#endif
