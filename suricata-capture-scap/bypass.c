/* SPDX-License-Identifier: GPL-2.0-only */
/* Passes Suricata's bypass verdicts to the feed, and keeps the two views of the flow in step. */
#include "suricata-capture-scap/capture.h"

#include "flow-callbacks.h"
#include "flow-storage.h"
#include "flow.h"

struct bypassed_flow {
	struct scap_bypass bypass;
	int to_server; /* the index of that direction in the totals */
	uint64_t packets;
};

/* Only the wire's own packet, of the flow's own protocol, says which flow of ours is meant. */
static bool ask_feed(const Packet *packet, struct scap_bypass *bypass)
{
	return scap_this_worker && packet == scap_this_worker->current && packet->flow &&
	       packet->proto == packet->flow->proto && !PacketIsTunnel(packet) &&
	       scap_reader_bypass(&scap_this_worker->reader, bypass);
}

/* Suricata has CAPTURE_OFFLOAD only if built with eBPF, NFQUEUE, PF_RING or Napatech support. */
#if defined(CAPTURE_OFFLOAD) && !defined(SCAP_LOCAL_BYPASS)

/* The flow manager's question before it times the flow out: is it still active? */
static bool update_flow(Flow *flow, void *data, time_t now)
{
	FlowBypassInfo *info = FlowGetStorageById(flow, GetFlowBypassInfoID());
	struct bypassed_flow *bypassed = data;
	struct scap_bypass_totals totals;

	if (!scap_bypass_totals(&bypassed->bypass, &totals) ||
	    totals.packets[0] + totals.packets[1] == bypassed->packets)
		return false;
	bypassed->packets = totals.packets[0] + totals.packets[1];
	info->todstpktcnt = totals.packets[bypassed->to_server];
	info->todstbytecnt = totals.bytes[bypassed->to_server];
	info->tosrcpktcnt = totals.packets[!bypassed->to_server];
	info->tosrcbytecnt = totals.bytes[!bypassed->to_server];
	flow->lastts = SCTIME_FROM_SECS(now);
	return true;
}

static void free_flow(void *data)
{
	struct bypassed_flow *bypassed = data;

	scap_bypass_end(&bypassed->bypass);
	SCFree(bypassed);
}

static int bypass_flow(Packet *packet)
{
	FlowBypassInfo *info =
		packet->flow ? FlowGetStorageById(packet->flow, GetFlowBypassInfoID()) : NULL;
	struct bypassed_flow *bypassed = info ? SCCalloc(1, sizeof(*bypassed)) : NULL;
	int family = PacketIsIPv4(packet) ? AF_INET : AF_INET6;

	if (!bypassed || !ask_feed(packet, &bypassed->bypass)) {
		SCFree(bypassed);
		return 0;
	}
	bypassed->to_server = !PKT_IS_TOSERVER(packet);
	info->bypass_data = bypassed;
	info->BypassUpdate = update_flow;
	info->BypassFree = free_flow;
	if (packet->livedev) {
		LiveDevAddBypassStats(packet->livedev, 1, family);
		LiveDevAddBypassSuccess(packet->livedev, 1, family);
	}
	return 1;
}

void scap_bypass_register(void)
{
	/* Suricata does this for af-packet alone, and without it counts through a stray pointer. */
	LiveDevRegisterExtension();
}

void scap_bypass_count_on(LiveDevice *device)
{
	if (LiveDevUseBypass(device) != 0)
		FatalError("scap: out of memory");
}

#else

static int (*const bypass_flow)(Packet *) = NULL;

/* Suricata then only marks the flow, which shows on its next packet. */
static void notice_bypass(ThreadVars *thread, Flow *flow, Packet *packet, void *user)
{
	struct scap_bypass bypass;

	(void)thread, (void)user;
	/* A SYN may belong to the tuple's next connection. */
	if (flow->flow_state == FLOW_STATE_LOCAL_BYPASSED &&
	    !(PacketIsTCP(packet) && PacketGetTCP(packet)->th_flags & TH_SYN))
		ask_feed(packet, &bypass);
}

void scap_bypass_register(void)
{
	SCFlowRegisterUpdateCallback(notice_bypass, NULL);
}

void scap_bypass_count_on(LiveDevice *device)
{
	/* Suricata counts only the flows that it has handed to a capture. */
	(void)device;
}

#endif

void scap_bypass_offer(Packet *packet)
{
	packet->BypassPacketsFlow = bypass_flow;
}
