/* SPDX-License-Identifier: GPL-2.0-only */
#include "snort-preproc-spd/hooks.h"

static int (*add_session_alert)(void *session, SFSnortPacket *packet, uint32_t gid, uint32_t sid);
static void (*check_session_closed)(SFSnortPacket *packet);
static spd_finished_fn *report;
static const SFSnortPacket *matched;

/* Snort calls this for each rule that matches a packet with a session, of any protocol. */
static int note_match(void *session, SFSnortPacket *packet, uint32_t gid, uint32_t sid)
{
	matched = packet;
	return add_session_alert(session, packet, gid, sid);
}

/* And this for each packet, once it has logged the events. */
static void note_end(SFSnortPacket *packet)
{
	bool alerted = packet == matched && !(packet->flags & FLAG_PASS_RULE);

	if (packet == matched)
		matched = NULL;
	report(packet, alerted);
	check_session_closed(packet);
}

void spd_hooks_install(spd_finished_fn *finished)
{
	report = finished;
	add_session_alert = _dpd.streamAPI->add_session_alert;
	check_session_closed = _dpd.sessionAPI->check_session_closed;
	/* A reload installs them from its own thread, while packets go on. */
	__atomic_store_n(&_dpd.sessionAPI->check_session_closed, note_end, __ATOMIC_RELEASE);
	__atomic_store_n(&_dpd.streamAPI->add_session_alert, note_match, __ATOMIC_RELEASE);
}
