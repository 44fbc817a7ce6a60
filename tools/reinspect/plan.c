/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/reinspect/plan.h"

#include <stdlib.h>

#include "tools/archive/gaps.h"

/* A record's times are those of the flow table, which may have lost a flow and found it again. */
#define MARGIN_NS (60 * SCAP_NS_PER_S)

/* How long before a time the flows may have begun that were active in it. */
#define LOOKBACK_NS (600 * SCAP_NS_PER_S)

#define GRAIN_NS 1000
#define MOST_FLOWS (1U << 22)

struct client {
	union scap_flow_key key;
	struct plan_span window;
};

static uint64_t less(uint64_t time_ns, uint64_t lead_ns)
{
	return time_ns - SCAP_MIN(time_ns, lead_ns);
}

static void widen(struct plan_span *span, uint64_t start_ns, uint64_t end_ns)
{
	span->start_ns = span->end_ns ? SCAP_MIN(span->start_ns, start_ns) : start_ns;
	span->end_ns = SCAP_MAX(SCAP_MAX(span->end_ns, end_ns), 1);
}

static bool holds(const struct plan_span *span, uint64_t time_ns)
{
	return span->end_ns && span->start_ns <= time_ns && time_ns <= span->end_ns;
}

static void append(struct plan_spans *spans, uint64_t start_ns, uint64_t end_ns)
{
	spans->list[spans->count++] = (struct plan_span){ start_ns, end_ns };
}

static int by_start(const void *a, const void *b)
{
	const struct plan_span *first = a, *second = b;

	return (first->start_ns > second->start_ns) - (first->start_ns < second->start_ns);
}

static void put_in_order(struct plan_spans *spans)
{
	size_t kept = 0;

	qsort(spans->list, spans->count, sizeof(*spans->list), by_start);
	for (size_t i = 0; i < spans->count; i++)
		if (kept && spans->list[i].start_ns <= spans->list[kept - 1].end_ns)
			widen(&spans->list[kept - 1], spans->list[i].start_ns,
			      spans->list[i].end_ns);
		else
			spans->list[kept++] = spans->list[i];
	spans->count = kept;
}

static bool touches(const struct plan_spans *spans, uint64_t start_ns, uint64_t end_ns)
{
	size_t low = 0, high = spans->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (spans->list[middle].end_ns < start_ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low < spans->count && spans->list[low].start_ns <= end_ns;
}

static bool add_flow(struct plan *plan, const struct debt *debt)
{
	union scap_flow_key key = scap_archive_key(&debt->tuple),
			    host = tuple_host(&debt->tuple, 0);
	struct plan_flow *flow = scap_key_map_add(&plan->flows, &key);
	struct client *client = scap_key_map_add(&plan->clients, &host);

	if (!flow || !client)
		return false;
	widen(&flow->wanted, less(debt->start_ns, MARGIN_NS), debt->end_ns + MARGIN_NS);
	widen(&client->window, less(debt->start_ns, MARGIN_NS),
	      SCAP_MIN(debt->end_ns, debt->start_ns + MARGIN_NS) + MARGIN_NS);
	return true;
}

bool plan_init(struct plan *plan, const struct debts *debts, uint64_t until_ns)
{
	struct plan_span *spans = calloc(3 * debts->count + 1, sizeof(*spans));
	bool ok = spans;

	*plan = (struct plan){ .read.list = spans, .until_ns = until_ns };
	scap_key_map_init(&plan->flows, sizeof(struct plan_flow), MOST_FLOWS);
	scap_key_map_init(&plan->clients, sizeof(struct client), MOST_FLOWS);
	if (!spans)
		return ctl_say("out of memory");
	plan->new_flows.list = spans + debts->count;
	plan->all_flows.list = spans + 2 * debts->count;
	for (const struct debt *debt = debts->list;
	     ok && debts->count && debt < debts->list + debts->count; debt++) {
		/* One more margin shows which flows without a handshake had begun before. */
		append(&plan->read,
		       less(debt->start_ns,
			    debt->kind == DEBT_ALL_FLOWS ? LOOKBACK_NS : 2 * MARGIN_NS),
		       debt->end_ns + MARGIN_NS);
		if (debt->kind == DEBT_FLOW)
			ok = add_flow(plan, debt);
		else
			append(debt->kind == DEBT_ALL_FLOWS ? &plan->all_flows : &plan->new_flows,
			       debt->start_ns, debt->end_ns);
	}
	put_in_order(&plan->read);
	put_in_order(&plan->new_flows);
	put_in_order(&plan->all_flows);
	return ok || ctl_say("out of memory");
}

void plan_free(struct plan *plan)
{
	scap_key_map_free(&plan->flows);
	scap_key_map_free(&plan->clients);
	free(plan->read.list);
}

bool plan_wants_survey(void *plan, uint64_t start_ns, uint64_t end_ns)
{
	return touches(&((const struct plan *)plan)->all_flows, start_ns, end_ns);
}

bool plan_survey(void *context, const struct scap_archive_origin *origin,
		 const struct scap_archive_record *record, const struct scap_packet *packet)
{
	uint64_t time_ns = record->frame.time_ns;
	struct plan *plan = context;
	struct plan_flow *flow = touches(&plan->all_flows, time_ns, time_ns) ?
					 scap_key_map_add(&plan->flows, &packet->key) :
					 NULL;

	(void)origin;
	if (flow)
		widen(&flow->wanted, less(time_ns, LOOKBACK_NS), time_ns + MARGIN_NS);
	return true;
}

bool plan_wants(void *context, uint64_t start_ns, uint64_t end_ns)
{
	const struct plan *plan = context;

	return start_ns <= plan->until_ns && touches(&plan->read, start_ns, end_ns);
}

/* lead_ns widens the windows towards the past. */
static bool is_in_context(const struct plan *plan, const union scap_flow_key *key, uint64_t time_ns,
			  uint64_t lead_ns)
{
	for (int side = 0; side < 2; side++) {
		union scap_flow_key host = tuple_host(key, side);
		const struct client *client = scap_key_map_find(&plan->clients, &host);

		if (client && time_ns + lead_ns >= client->window.start_ns &&
		    time_ns <= client->window.end_ns)
			return true;
	}
	return touches(&plan->new_flows, time_ns, time_ns + lead_ns);
}

static bool is_syn(const struct scap_packet *packet)
{
	return packet->flags & SCAP_PACKET_FLOW && packet->key.protocol == SCAP_PROTO_TCP &&
	       packet->tcp_flags & SCAP_TCP_SYN;
}

/* An engine that joins a flow in the middle can raise alerts that the whole would not. */
static struct plan_flow *consider(struct plan *plan, struct plan_flow *flow, uint64_t time_ns,
				  const struct scap_packet *packet)
{
	bool needs_syn = packet->flags & SCAP_PACKET_FLOW && packet->key.protocol == SCAP_PROTO_TCP;

	if ((needs_syn ? !is_syn(packet) : flow != NULL) ||
	    !is_in_context(plan, &packet->key, time_ns, needs_syn ? 0 : MARGIN_NS))
		return NULL;
	flow = scap_key_map_add(&plan->flows, &packet->key);
	if (!flow || !is_in_context(plan, &packet->key, time_ns, 0))
		return NULL;
	widen(&flow->wanted, time_ns, UINT64_MAX);
	return flow;
}

static void follow_sequence(struct plan_flow *flow, const struct scap_packet *packet)
{
	uint32_t *next = &flow->next_seq[packet->side];
	uint32_t end = packet->seq + scap_packet_payload_len(packet) +
		       !!(packet->tcp_flags & (SCAP_TCP_SYN | SCAP_TCP_FIN));

	if (is_syn(packet))
		flow->synced |= 1 << packet->side;
	else if (!(flow->synced >> packet->side & 1) || (int32_t)(packet->seq - *next) > 0)
		flow->has_hole = true;
	if (is_syn(packet) || (int32_t)(end - *next) > 0)
		*next = end;
}

static void note_given(struct plan_flow *flow, const struct scap_frame *frame,
		       const struct scap_packet *packet)
{
	widen(&flow->given, frame->time_ns, frame->time_ns);
	if (packet->flags & SCAP_PACKET_FLOW && packet->key.protocol == SCAP_PROTO_TCP)
		follow_sequence(flow, packet);
}

bool plan_takes(struct plan *plan, const struct scap_archive_record *record,
		const struct scap_packet *packet)
{
	struct plan_flow *flow = scap_key_map_find(&plan->flows, &packet->key);
	uint64_t time_ns = record->frame.time_ns;

	/* A segment tells once for a tuple what is gone, perhaps on a later flow's packet. */
	if (flow)
		flow->is_aged |= record->removal.packets > 0;
	if (time_ns > plan->until_ns)
		return false;
	/* A fragment that has come before its first could be any flow's of its hosts. */
	if (!(packet->flags & SCAP_PACKET_FLOW) && !packet->key.port[0] && !packet->key.port[1] &&
	    (packet->flags & SCAP_PACKET_FRAGMENT ?
		     touches(&plan->read, time_ns, time_ns) :
		     is_in_context(plan, &packet->key, time_ns, 0))) {
		plan_note(plan, &record->frame, packet);
		return true;
	}
	if (!flow || !holds(&flow->wanted, time_ns))
		flow = consider(plan, flow, time_ns, packet);
	if (!flow)
		return false;
	note_given(flow, &record->frame, packet);
	flow->is_aged |= record->removal.packets > 0;
	return true;
}

void plan_note(struct plan *plan, const struct scap_frame *frame, const struct scap_packet *packet)
{
	struct plan_flow *flow = scap_key_map_add(&plan->flows, &packet->key);

	if (flow)
		note_given(flow, frame, packet);
}

static void append_gap(void *spans, const struct scap_archive_gap *gap)
{
	append(spans, gap->start_ns, gap->end_ns);
}

/* The ledger's times are to the microsecond. */
static void find_lacking(const struct scap_archive_catalog *catalog, struct plan_spans *gaps,
			 struct plan_spans *thinned)
{
	uint64_t end_ns = 0;

	gaps_visit(catalog, 0, UINT64_MAX, append_gap, gaps);
	for (size_t i = 0; i < catalog->count; i++) {
		const struct scap_archive_summary *summary = &catalog->list[i].summary;

		if (summary->removed_flows)
			append(thinned, summary->start_ns, summary->end_ns);
		end_ns = SCAP_MAX(end_ns, summary->end_ns);
	}
	append(gaps, 0, less(catalog->list[0].summary.start_ns, GRAIN_NS));
	append(gaps, end_ns + 1, UINT64_MAX);
	put_in_order(gaps);
	put_in_order(thinned);
}

void plan_judge(const struct plan *plan, const struct scap_archive_catalog *catalog,
		struct debts *debts)
{
	struct plan_span *spans =
		calloc(catalog->count * (SCAP_ARCHIVE_MOST_GAPS + 2) + 2, sizeof(*spans));
	struct plan_spans thinned = { spans, 0 }, gaps;

	if (!spans || !catalog->count) {
		free(spans);
		return;
	}
	gaps = (struct plan_spans){ spans + catalog->count, 0 };
	find_lacking(catalog, &gaps, &thinned);
	for (struct debt *debt = debts->list; debt < debts->list + debts->count; debt++) {
		union scap_flow_key key = scap_archive_key(&debt->tuple);
		const struct plan_flow *flow = scap_key_map_find(&plan->flows, &key);
		uint64_t until_ns = debt->end_ns / GRAIN_NS * GRAIN_NS;
		uint64_t from_ns = SCAP_MIN(debt->start_ns + GRAIN_NS - 1, until_ns);

		if (debt->kind != DEBT_FLOW || !plan_flow_seems_whole(flow) ||
		    touches(&gaps, from_ns, until_ns))
			continue;
		/* Where ageing has left nothing of some flows, only TCP can show that it is not one
		 * of them. */
		debt->is_complete =
			!touches(&thinned, from_ns, until_ns) ||
			(flow->synced && !flow->has_hole && flow->given.end_ns >= until_ns);
	}
	free(spans);
}
