/* SPDX-License-Identifier: GPL-2.0-only */
/* The libpcap calls that ask or tell an activated handle something. */
#include <errno.h>
#include <sys/eventfd.h>

#include "pcap-shim/capture.h"

SHIM_EXPORT void pcap_breakloop(pcap_t *pcap)
{
	struct shim_capture *capture = shim_find(pcap);
	int saved_errno = errno;

	if (capture)
		capture->break_loop = true;
	/* During a handover, either this or the reader clears the flag, and that one acts on it. */
	if (capture && capture->state != SHIM_STOCK)
		eventfd_write(capture->bell, 1);
	else if (!capture || atomic_exchange(&capture->break_loop, false))
		shim_real()->pcap_breakloop(pcap);
	errno = saved_errno;
}

SHIM_EXPORT int pcap_setnonblock(pcap_t *pcap, int nonblocking, char *errbuf)
{
	struct shim_capture *capture = shim_find(pcap);
	int status = shim_real()->pcap_setnonblock(pcap, nonblocking, errbuf);

	if (capture && status == 0)
		capture->nonblocking = nonblocking != 0;
	return status;
}

SHIM_EXPORT int pcap_get_selectable_fd(pcap_t *pcap)
{
	struct shim_capture *capture = shim_find_served(pcap);

	if (!capture)
		return shim_real()->pcap_get_selectable_fd(pcap);
	capture->watched = true;
	return capture->selectable;
}

/* tcpdump calls this in a signal handler. If that cannot lock, it gets the previous counts. */
SHIM_EXPORT int pcap_stats(pcap_t *pcap, struct pcap_stat *stats)
{
	struct shim_capture *capture = shim_find(pcap);
	int status = shim_real()->pcap_stats(pcap, stats);
	bool locked;

	if (!capture || status != 0)
		return status;
	locked = shim_lock(capture);
	if (locked)
		shim_count(capture);
	stats->ps_recv += capture->counted.ps_recv;
	stats->ps_drop += capture->counted.ps_drop;
	if (locked)
		shim_unlock(capture);
	return 0;
}

static void bypass(pcap_t *pcap, const char *why)
{
	struct shim_capture *capture = shim_find_served(pcap);

	if (capture && shim_lock(capture)) {
		shim_hand_over(capture, why);
		shim_unlock(capture);
	}
}

SHIM_EXPORT int pcap_setdirection(pcap_t *pcap, pcap_direction_t direction)
{
	int status = shim_real()->pcap_setdirection(pcap, direction);

	if (status == 0 && direction != PCAP_D_INOUT)
		bypass(pcap, "pcap_setdirection");
	return status;
}

/* A handle does not see what it sends. The feed would, and a bridge would then loop. */
SHIM_EXPORT int pcap_inject(pcap_t *pcap, const void *frame, size_t len)
{
	bypass(pcap, "packet injection");
	return shim_real()->pcap_inject(pcap, frame, len);
}

SHIM_EXPORT int pcap_sendpacket(pcap_t *pcap, const u_char *frame, int len)
{
	bypass(pcap, "packet injection");
	return shim_real()->pcap_sendpacket(pcap, frame, len);
}
