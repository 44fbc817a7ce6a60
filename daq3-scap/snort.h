/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the module needs of Snort 3 and libdaq does not pass on: its alerts, its reloads and its
 * exit status. The first two are found through the symbols that Snort exports to its plugins. That
 * needs no plugin in its configuration, and no new build when Snort is upgraded.
 */
#ifndef SCAP_DAQ3_SNORT_H
#define SCAP_DAQ3_SNORT_H

#include <stdbool.h>
#include <stdint.h>

/* False in any other program that uses libdaq. */
bool scap_snort_is_host(void);

/* Returns the calling packet thread's count of alerts, or NULL. Snort may reset it at any time. */
const uint64_t *scap_snort_alert_count(void);

bool scap_snort_shows_reloads(void);

/* Rises when the calling packet thread takes a new configuration. Is 0 if Snort does not show it.
 */
unsigned int scap_snort_reload_id(void);

/* Snort exits with 0 whatever has become of its capture, which would hide a failure. */
void scap_snort_exit_with_failure(void);

/* Asks Snort to stop, since it would go on with the interfaces that it has left. */
void scap_snort_stop(void);

#endif
