/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The task of scapctl fleet ledger. A ledger lists only what was skipped, so its "yes" also comes
 * from a sensor that the traffic never reached. An archive can tell the two apart.
 */
#include <string.h>

#include "tools/agent/task.h"
#include "tools/archive/gaps.h"
#include "tools/archive/view.h"
#include "tools/ledger/query.h"

struct sighting {
	bool counts;			 /* otherwise the first packet settles it */
	json_int_t packets[2], bytes[2]; /* by the sender's side of the key */
	uint64_t first_ns;
	bool is_exact;
};

static bool note_packet(void *context, const struct scap_archive_origin *origin,
			const struct scap_archive_record *record, const struct scap_packet *packet)
{
	struct sighting *sighting = context;

	(void)origin;
	sighting->first_ns = SCAP_MIN(sighting->first_ns, record->frame.time_ns);
	sighting->packets[packet->side]++;
	if (packet->flags & SCAP_PACKET_FLOW)
		sighting->bytes[packet->side] += scap_packet_payload_len(packet);
	return sighting->counts;
}

static void note_gap(void *context, const struct scap_archive_gap *gap)
{
	(void)gap;
	((struct sighting *)context)->is_exact = false;
}

static bool look_in_archive(const char *path, const struct selection *selection,
			    struct sighting *sighting)
{
	struct view_request request = view_request_for(selection);
	struct view view;
	bool is_open = view_open(&view, path, &request);

	if (is_open) {
		sighting->is_exact &= view_read(&view, note_packet, sighting) && !view.has_damage;
		/* The flow may have gone on in a later gap, or in what has aged. */
		gaps_visit_with_ageing(&view.catalog, sighting->first_ns, request.until_ns,
				       note_gap, sighting);
	}
	view_close(&view);
	return is_open;
}

/* Returns NULL unless every capture that the answer is about has an archive. */
static json_t *look_in_archives(const struct order *order, struct selection selection)
{
	struct sighting sighting = { .counts = selection.community_id || selection.has_alert,
				     .first_ns = UINT64_MAX,
				     .is_exact = true };
	const char *source = selection.source, *name;
	json_t *capture;

	if (!sighting.counts && !selection.hosts.count && !selection.ports.count)
		return NULL;
	selection.source = NULL;
	json_object_foreach ((json_t *)order->captures, name, capture) {
		const json_t *stats = json_object_get(capture, "stats");

		if (source ? stats != order->stats :
			     strcmp(record_text(stats, "ledger"),
				    record_text(order->stats, "ledger")) != 0)
			continue;
		if (!*record_text(stats, "archive") ||
		    !look_in_archive(record_text(stats, "archive"), &selection, &sighting))
			return NULL;
	}
	return json_pack("{sb,s[IIII],sb}", "seen", sighting.packets[0] || sighting.packets[1],
			 "counts", sighting.packets[0], sighting.packets[1], sighting.bytes[0],
			 sighting.bytes[1], "exact", sighting.counts && sighting.is_exact);
}

json_t *task_ledger(const struct order *order)
{
	struct question question = { .json = record_flag(order->request, "json"),
				     .summarizes = record_flag(order->request, "summary") };
	const char *path = record_text(order->stats, "ledger");
	struct selection asked;

	if (!request_read_selection(order->request, &question.selection) ||
	    !(*path || ctl_say("it keeps no ledger")))
		return NULL;
	if (!record_flag(order->request, "all_sources"))
		question.selection.source = record_text(order->stats, "source");
	asked = question.selection;
	if (ledger_ask(&question, path) == CTL_EXIT_USAGE)
		return NULL;
	/* Packets of a time that the ledger has not answered for must not count as inspected. */
	asked.from = question.selection.from;
	asked.until = question.selection.until;
	asked.has_from = asked.has_until = true;
	return json_pack("{ss,sI,so*}", "inspected", verdict_names[question.verdict], "flows",
			 (json_int_t)question.flows, "archived", look_in_archives(order, asked));
}
