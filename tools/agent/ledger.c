/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The task of scapctl fleet ledger. A ledger lists only what was skipped, so its "yes" also comes
 * from a sensor that the traffic never reached. An archive can tell the two apart.
 */
#include <string.h>
#include <xxhash.h>

#include "tools/agent/task.h"
#include "tools/archive/gaps.h"
#include "tools/archive/view.h"
#include "tools/ctl/moment.h"
#include "tools/ledger/query.h"

/* The ledger's times are coarser than the archive's. */
#define GRAIN_NS SCAP_NS_PER_MS

/* What an archive has of one direction of the flow. Two that are equal have the same packets. */
struct direction {
	uint64_t digest;
	struct scap_span span;
};

struct sighting {
	const struct question *question;
	bool is_of_one_flow;	   /* otherwise the first packet settles it */
	struct direction sides[2]; /* in the archive that is being read */
	json_t *directions;	   /* of those that have been read */
	uint64_t first_ns;
	bool is_exact; /* the sensor has got no more of the flow than its archives have */
};

/* The right to ask a ledger must not let anyone test guesses about payload, so none goes in. */
static uint64_t digest_of(const struct scap_frame *frame, const struct scap_packet *packet)
{
	uint32_t fields[] = { packet->side, packet->end_at - packet->ip_at, packet->seq,
			      packet->ack, 0 };

	if (packet->flags & SCAP_PACKET_HOSTS && packet->key.ip_version == 4)
		fields[4] = scap_get16(frame->data + packet->ip_at + 4);
	return XXH3_64bits(fields, sizeof(fields));
}

static bool note_packet(void *context, const struct scap_archive_origin *origin,
			const struct scap_archive_record *record, const struct scap_packet *packet)
{
	struct sighting *sighting = context;
	struct direction *side = &sighting->sides[packet->side];
	uint64_t time_ns = record->frame.time_ns;

	(void)origin;
	sighting->first_ns = SCAP_MIN(sighting->first_ns, time_ns);
	/* A sum does not depend on the order of the packets. */
	side->digest += digest_of(&record->frame, packet);
	scap_span_add(&side->span, 1, time_ns, time_ns);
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
	gaps_visit_with_ageing(&view->catalog, sighting->first_ns,
			       moment_ns(sighting->question->selection.until), note_gap, sighting);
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
	for (struct direction *side = sighting->sides; side < sighting->sides + 2; side++) {
		if (side->span.packets)
			json_array_append_new(sighting->directions,
					      json_pack("{sI,sI,sI}", "digest",
							(json_int_t)(side->digest >> 1), "start_ns",
							(json_int_t)side->span.start_ns, "end_ns",
							(json_int_t)side->span.end_ns));
		*side = (struct direction){ 0 };
	}
	return is_open;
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
	sighting.directions = json_array();
	json_object_foreach ((json_t *)order->captures, name, capture) {
		const json_t *stats = json_object_get(capture, "stats");

		if (source ? stats != order->stats :
			     strcmp(record_text(stats, "ledger"),
				    record_text(order->stats, "ledger")) != 0)
			continue;
		if (!*record_text(stats, "archive") ||
		    !look_in_archive(record_text(stats, "archive"), &selection, &sighting)) {
			json_decref(sighting.directions);
			return NULL;
		}
	}
	return json_pack("{so,sb}", "directions", sighting.directions, "exact",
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
	/*
	 * Packets of a time that the ledger has not answered for must not count as inspected. But
	 * an alert's flow is taken whole, since at the alert's time some packets are between the
	 * sensors.
	 */
	if (!asked.has_alert || asked.has_from || asked.has_until) {
		asked.from = question.selection.from;
		asked.until = question.selection.until;
		asked.has_from = asked.has_until = true;
	}
	return json_pack("{ss,so*}", "inspected", verdict_names[question.verdict], "archived",
			 look_in_archives(order, &question, asked));
}
