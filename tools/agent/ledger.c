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

/* The ledger's times are coarser than the archive's. */
#define GRAIN_NS SCAP_NS_PER_MS

/* Packets and then bytes of payload, each by the sender's side of the key. */
#define COUNTS 4

struct sighting {
	const struct question *question;
	bool is_of_one_flow;	   /* otherwise the first packet settles it */
	json_int_t counts[COUNTS]; /* in the archive that is being read */
	/* Two captures may have got the same packets, or different ones. */
	json_int_t least[COUNTS], most[COUNTS];
	uint64_t first_ns;
	bool is_exact; /* the sensor has got no more of the flow than its archives have */
};

static bool note_packet(void *context, const struct scap_archive_origin *origin,
			const struct scap_archive_record *record, const struct scap_packet *packet)
{
	struct sighting *sighting = context;

	(void)origin;
	sighting->first_ns = SCAP_MIN(sighting->first_ns, record->frame.time_ns);
	sighting->counts[packet->side]++;
	if (packet->flags & SCAP_PACKET_FLOW)
		sighting->counts[2 + packet->side] += scap_packet_payload_len(packet);
	return sighting->is_of_one_flow;
}

static void note_gap(void *context, const struct scap_archive_gap *gap)
{
	(void)gap;
	((struct sighting *)context)->is_exact = false;
}

static void check_coverage(struct sighting *sighting, const struct view *view)
{
	const struct scap_span *skipped = &sighting->question->skipped;
	struct scap_span extent = gaps_extent(&view->catalog);

	if (skipped->packets) {
		sighting->is_exact &= extent.start_ns - SCAP_MIN(extent.start_ns, GRAIN_NS) <=
					      skipped->start_ns &&
				      extent.end_ns + GRAIN_NS >= skipped->end_ns;
		sighting->first_ns = SCAP_MIN(sighting->first_ns, skipped->start_ns);
	}
	/* The flow may have gone on in a later gap, or in what has aged. */
	gaps_visit_with_ageing(&view->catalog, sighting->first_ns, view->request.until_ns, note_gap,
			       sighting);
}

static bool look_in_archive(const char *path, const struct selection *selection,
			    struct sighting *sighting)
{
	struct view_request request = view_request_for(selection);
	struct view view;
	bool is_open = view_open(&view, path, &request);

	if (is_open) {
		sighting->is_exact &= view_read(&view, note_packet, sighting) && !view.has_damage;
		check_coverage(sighting, &view);
	}
	view_close(&view);
	for (int i = 0; i < COUNTS; i++) {
		sighting->least[i] = SCAP_MAX(sighting->least[i], sighting->counts[i]);
		sighting->most[i] += sighting->counts[i];
		sighting->counts[i] = 0;
	}
	return is_open;
}

static json_t *list_of(const json_int_t counts[COUNTS])
{
	return json_pack("[IIII]", counts[0], counts[1], counts[2], counts[3]);
}

/* Returns NULL unless every capture that the answer is about has an archive. */
static json_t *look_in_archives(const struct order *order, const struct question *question,
				struct selection selection)
{
	struct sighting sighting = { .question = question,
				     .is_of_one_flow =
					     selection.community_id || selection.has_alert,
				     .first_ns = UINT64_MAX,
				     .is_exact = !question->has_gaps };
	const char *source = selection.source, *name;
	json_t *capture;

	if (!sighting.is_of_one_flow && !selection.hosts.count && !selection.ports.count)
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
	return json_pack("{sb,so,so,sb}", "seen", sighting.most[0] || sighting.most[1], "least",
			 list_of(sighting.least), "most", list_of(sighting.most), "exact",
			 sighting.is_of_one_flow && sighting.is_exact);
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
	return json_pack("{ss,so*}", "inspected", verdict_names[question.verdict], "archived",
			 look_in_archives(order, &question, asked));
}
