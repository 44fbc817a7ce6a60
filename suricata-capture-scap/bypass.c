/* SPDX-License-Identifier: GPL-2.0-only */
/* Passes Suricata's bypass verdicts to the feed, and the feed's counts back to Suricata. */
#include "suricata-capture-scap/capture.h"

#include "flow-callbacks.h"
#include "flow-storage.h"
#include "flow.h"
#include "output-flow.h"

struct bypassed_flow {
	struct scap_bypass bypass;
	int to_server; /* the index of that direction in the totals */
	bool listed;   /* among its device's flows that are bypassed now */
};

/* Returns whether more packets have been bypassed since the last call. */
static bool copy_totals(Flow *flow, FlowBypassInfo *info)
{
	const struct bypassed_flow *bypassed = info->bypass_data;
	struct scap_bypass_totals totals = scap_bypass_totals(&bypassed->bypass);
	SCTime_t last = scap_engine_time(totals.last_ns);

	if (totals.packets[0] + totals.packets[1] == info->todstpktcnt + info->tosrcpktcnt)
		return false;
	info->todstpktcnt = totals.packets[bypassed->to_server];
	info->todstbytecnt = totals.bytes[bypassed->to_server];
	info->tosrcpktcnt = totals.packets[!bypassed->to_server];
	info->tosrcbytecnt = totals.bytes[!bypassed->to_server];
	if (SCTIME_CMP_GT(last, flow->lastts))
		flow->lastts = last;
	return true;
}

/* The flow manager's question before it times the flow out: is it still active? */
static bool update_flow(Flow *flow, void *data, time_t now)
{
	struct bypassed_flow *bypassed = data;

	(void)now;
	/* If it is not, the manager takes it off the device's list. */
	bypassed->listed = copy_totals(flow, FlowGetStorageById(flow, GetFlowBypassInfoID()));
	return bypassed->listed;
}

static int family_of(const Flow *flow)
{
	return FLOW_IS_IPV4(flow) ? AF_INET : AF_INET6;
}

/* The manager asks nothing about a flow that a new connection, an eviction or the exit ends. */
static int before_flow_log(ThreadVars *thread, void *data, Flow *flow)
{
	FlowBypassInfo *info = FlowGetStorageById(flow, GetFlowBypassInfoID());
	const struct bypassed_flow *bypassed = info ? info->bypass_data : NULL;

	(void)thread, (void)data;
	if (!bypassed)
		return 0;
	copy_totals(flow, info);
	if (bypassed->listed && flow->livedev)
		LiveDevSubBypassStats(flow->livedev, 1, family_of(flow));
	return 0;
}

/* Only the wire's own packet, of the flow's own protocol, says which flow of ours is meant. */
static bool names_its_flow(const Packet *packet)
{
	return scap_this_worker && packet == scap_this_worker->current &&
	       packet->proto == packet->flow->proto && !PacketIsTunnel(packet);
}

static bool hand_to_feed(Packet *packet, FlowBypassInfo *info, void (*free_flow)(void *))
{
	struct bypassed_flow *bypassed =
		names_its_flow(packet) ? SCCalloc(1, sizeof(*bypassed)) : NULL;
	LiveDevice *device = packet->flow->livedev;

	if (!bypassed || !scap_shard_bypass(scap_this_worker->shard, scap_this_worker->received,
					    &bypassed->bypass)) {
		SCFree(bypassed);
		if (device)
			LiveDevAddBypassFail(device, 1, family_of(packet->flow));
		return false;
	}
	bypassed->to_server = !PKT_IS_TOSERVER(packet);
	bypassed->listed = true;
	info->bypass_data = bypassed;
	info->BypassUpdate = update_flow;
	info->BypassFree = free_flow;
	if (device) {
		LiveDevAddBypassStats(device, 1, family_of(packet->flow));
		LiveDevAddBypassSuccess(device, 1, family_of(packet->flow));
	}
	return true;
}

/* Suricata has CAPTURE_OFFLOAD only if built with eBPF, NFQUEUE, PF_RING or Napatech support. */
#if defined(CAPTURE_OFFLOAD) && !defined(SCAP_LOCAL_BYPASS)

static void end_bypass(void *data)
{
	struct bypassed_flow *bypassed = data;

	scap_bypass_end(&bypassed->bypass);
	SCFree(bypassed);
}

static int bypass_flow(Packet *packet)
{
	FlowBypassInfo *info =
		packet->flow ? FlowGetStorageById(packet->flow, GetFlowBypassInfoID()) : NULL;

	return info && hand_to_feed(packet, info, end_bypass);
}

static bool watch_flows(void)
{
	return true;
}

#else

static int (*const bypass_flow)(Packet *) = NULL;

/* Without that, Suricata times out a flow that is still active, so the bypass must outlast it. */
static void leave_bypassed(void *data)
{
	struct bypassed_flow *bypassed = data;

	scap_bypass_release(&bypassed->bypass);
	SCFree(bypassed);
}

/* Suricata only marks the flow, which shows on its next packet. */
static void notice_bypass(ThreadVars *thread, Flow *flow, Packet *packet, void *user)
{
	FlowBypassInfo *info;

	(void)thread, (void)user;
	/* A SYN may belong to the tuple's next connection. */
	if (flow->flow_state != FLOW_STATE_LOCAL_BYPASSED || !names_its_flow(packet) ||
	    (PacketIsTCP(packet) && PacketGetTCP(packet)->th_flags & TH_SYN))
		return;
	info = FlowGetStorageById(flow, GetFlowBypassInfoID());
	if (!info && (info = SCCalloc(1, sizeof(*info))))
		FlowSetStorageById(flow, GetFlowBypassInfoID(), info);
	/* BypassFree marks the flow as offered, so that a refusal is counted once. */
	if (info && !info->BypassFree && !hand_to_feed(packet, info, leave_bypassed))
		info->BypassFree = leave_bypassed;
}

static bool watch_flows(void)
{
	return SCFlowRegisterUpdateCallback(notice_bypass, NULL);
}

#endif

void scap_bypass_register(void)
{
	/* Suricata does this for af-packet alone, and without it counts through a stray pointer. */
	LiveDevRegisterExtension();
	/* Loggers run in the order of registration, and Suricata's own come later. */
	if (SCOutputRegisterFlowLogger("scap", before_flow_log, NULL, scap_logger_begin_thread,
				       NULL) != 0 ||
	    !watch_flows())
		FatalError("scap: out of memory");
}

void scap_bypass_count_on(LiveDevice *device)
{
	if (LiveDevUseBypass(device) != 0)
		FatalError("scap: out of memory");
}

void scap_bypass_offer(Packet *packet)
{
	packet->BypassPacketsFlow = bypass_flow;
}
