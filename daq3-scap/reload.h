/* SPDX-License-Identifier: GPL-2.0-only */
/* Has triage follow Snort's reloads. Finding the rules takes time, so a thread of its own does it.
 */
#ifndef SCAP_DAQ3_RELOAD_H
#define SCAP_DAQ3_RELOAD_H

/* A packet thread has this configuration now. Returns at once, and acts once on each new one. */
void scap_daq3_reload_note(unsigned int reload_id);

/* Waits for the thread, if there is one. No packet thread may be left. */
void scap_daq3_reload_finish(void);

#endif
