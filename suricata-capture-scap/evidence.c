/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds out whether Suricata logs packets, which must then be the wire's and not merged ones. */
#include "suricata-capture-scap/capture.h"

#include "conf.h"
#include "detect.h"
#include "flow-worker.h"

/* From the fewest. */
enum logged { LOGS_NO_PACKETS, LOGS_TAGGED_PACKETS, LOGS_ANY_PACKET };

/* Outputs that write packets, or hand them to a script that may. */
static const char *const packet_outputs[] = { "pcap-log", "alert-debug", "lua" };

/* A reload does not change the outputs. */
static enum logged logged;

static enum logged logged_by_eve_type(const SCConfNode *type)
{
	const char *name = type->val ? type->val : "";
	const SCConfNode *settings = SCConfNodeLookupChild(type, name);

	if (settings && SCConfNodeLookupChild(settings, "enabled") &&
	    !SCConfNodeChildValueIsTrue(settings, "enabled"))
		return LOGS_NO_PACKETS;
	if (strcmp(name, "stream") == 0)
		return LOGS_ANY_PACKET;
	if (!settings)
		return LOGS_NO_PACKETS;
	if (SCConfNodeChildValueIsTrue(settings, "packet") ||
	    SCConfNodeChildValueIsTrue(settings, "packethdr"))
		return LOGS_ANY_PACKET;
	return SCConfNodeChildValueIsTrue(settings, "tagged-packets") ? LOGS_TAGGED_PACKETS :
									LOGS_NO_PACKETS;
}

static void note_output(const SCConfNode *output)
{
	const SCConfNode *types = SCConfNodeLookupChild(output, "types"), *type;

	if (!SCConfNodeChildValueIsTrue(output, "enabled"))
		return;
	for (size_t i = 0; i < SCAP_COUNT_OF(packet_outputs); i++)
		if (strcmp(output->name, packet_outputs[i]) == 0)
			logged = LOGS_ANY_PACKET;
	if (!types)
		return;
	TAILQ_FOREACH (type, &types->head, next)
		logged = SCAP_MAX(logged, logged_by_eve_type(type));
}

void scap_evidence_read_outputs(void)
{
	const SCConfNode *outputs = SCConfGetNode("outputs"), *entry, *output;

	if (!outputs)
		return;
	TAILQ_FOREACH (entry, &outputs->head, next)
		TAILQ_FOREACH (output, &entry->head, next)
			note_output(output);
}

/* Each tenant has rules of its own, which can change unseen. */
static bool may_tag(const DetectEngineThreadCtx *detection)
{
	for (const Signature *rule = detection->de_ctx->sig_list; rule; rule = rule->next)
		if (rule->sm_arrays[DETECT_SM_LIST_TMATCH])
			return true;
	return detection->de_ctx->type == DETECT_ENGINE_TYPE_MT_STUB || detection->mt_det_ctxs_cnt;
}

void scap_evidence_review(struct scap_worker *worker)
{
	TmSlot *flow_worker = worker->next_slot->slot_next;
	const DetectEngineThreadCtx *detection =
		FlowWorkerGetDetectCtxPtr(SC_ATOMIC_GET(flow_worker->slot_data));

	if (worker->is_reviewed && detection == worker->detection)
		return;
	worker->is_reviewed = true;
	worker->detection = detection;
	scap_shard_set_logs_packets(worker->shard,
				    logged == LOGS_ANY_PACKET || (logged == LOGS_TAGGED_PACKETS &&
								  detection && may_tag(detection)));
}
