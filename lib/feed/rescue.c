/* SPDX-License-Identifier: GPL-2.0-only */
#include <string.h>

#include "core/rewrite.h"
#include "lib/feed/lane.h"

/* Suricata matches a stream about 2,560 bytes at a time, and Snort two segments at a time. */
#define BYTES_AFTER_HIT 4096

/* Contexts, and rescues that are saved up, each take at most this part of the lane's memory. */
#define MEMORY_PER_CONTEXT_BYTE 16
#define MEMORY_PER_RESCUED_BYTE 16

/* From this many rescues on, a flow must leave half of the budget to the others. */
#define MANY_RESCUES 8

#define SPARE_BYTES (16 * SCAP_ARENA_PAGE)

#define SCAN_SAVED_MS 500
#define HEADS_DEBT_MS 100
#define UNSCANNED_MS 1000

static int64_t scan_rate(const struct scap_lane *lane, uint32_t ms)
{
	const struct scap_options *options = lane->config.options;

	return (int64_t)(options->triage_rate / SCAP_MAX(options->threads, 1) * ms / 1000);
}

static int64_t most_rescue_credit(const struct scap_lane *lane)
{
	return (int64_t)(scap_arena_capacity(&lane->packets.arena) / MEMORY_PER_RESCUED_BYTE);
}

bool scap_rescue_init(struct scap_lane *lane, struct scap_error *error)
{
	struct scap_rescuing *rescuing = &lane->rescuing;

	if (!lane->config.triage)
		return true;
	if (!scap_contexts_init(&rescuing->contexts, scap_arena_capacity(&lane->packets.arena) /
							     MEMORY_PER_CONTEXT_BYTE) ||
	    !scap_lane_pool_init(&rescuing->spare, SPARE_BYTES))
		return scap_fail(error, "cannot reserve memory: %m; lower memory");
	rescuing->scan_credit = scan_rate(lane, SCAN_SAVED_MS);
	rescuing->rescue_credit = most_rescue_credit(lane);
	rescuing->scanner = scap_scanner_create(lane->config.triage, error);
	return rescuing->scanner != NULL;
}

void scap_rescue_destroy(struct scap_lane *lane)
{
	scap_scanner_destroy(lane->rescuing.scanner);
	scap_lane_pool_destroy(&lane->rescuing.spare);
	scap_contexts_destroy(&lane->rescuing.contexts);
}

bool scap_rescue_has_literals(const struct scap_lane *lane)
{
	return lane->rescuing.scanner && scap_triage_literals(lane->config.triage);
}

bool scap_rescue_scans(const struct scap_lane *lane, const struct scap_feed_flow *flow)
{
	return scap_rescue_has_literals(lane) &&
	       !(flow->unscanned && lane->now_ms - flow->unscanned_ms < UNSCANNED_MS) &&
	       scap_shed_affords(lane, flow->level, SCAP_WORTH_A_SCAN);
}

static void earn_scan_credit(struct scap_lane *lane)
{
	struct scap_rescuing *rescuing = &lane->rescuing;
	uint32_t idle_ms = SCAP_MIN(lane->now_ms - rescuing->credited_ms, 2 * SCAN_SAVED_MS);

	rescuing->credited_ms = lane->now_ms;
	rescuing->scan_credit = SCAP_MIN(rescuing->scan_credit + scan_rate(lane, idle_ms),
					 scan_rate(lane, SCAN_SAVED_MS));
}

/* Heads may run into debt, which keeps tails from using up the credit ahead of them. */
bool scap_rescue_pay_for_head(struct scap_lane *lane, uint32_t len)
{
	earn_scan_credit(lane);
	if (lane->rescuing.scan_credit <= -scan_rate(lane, HEADS_DEBT_MS))
		return false;
	lane->rescuing.scan_credit -= len;
	return true;
}

/* The flow whose packet finds no credit goes to the kernel, so the fastest go first. */
static bool pay_for_scan(struct scap_lane *lane, struct scap_feed_flow *flow, uint32_t len)
{
	struct scap_rescuing *rescuing = &lane->rescuing;

	earn_scan_credit(lane);
	if (scap_rescue_scans(lane, flow)) {
		flow->unscanned = rescuing->scan_credit <= 0;
		flow->unscanned_ms = lane->now_ms;
		if (!flow->unscanned) {
			rescuing->scan_credit -= len;
			return true;
		}
	}
	rescuing->has_overrun = true;
	rescuing->overrun_ms = lane->now_ms;
	return false;
}

void scap_lane_pause_scanning(struct scap_lane *lane)
{
	pthread_mutex_lock(&lane->lock);
	lane->rescuing.scan_credit = SCAP_MIN(lane->rescuing.scan_credit, -scan_rate(lane, 10));
	lane->rescuing.credited_ms = lane->now_ms;
	pthread_mutex_unlock(&lane->lock);
}

static const uint8_t *payload_of(const struct scap_trial *trial)
{
	return trial->frame->data + trial->layout.payload_at;
}

static uint32_t captured_len(const struct scap_trial *trial)
{
	uint32_t end = SCAP_MIN(trial->layout.end_at, trial->frame->captured_len);

	return end - SCAP_MIN(trial->layout.payload_at, end);
}

/* Bytes that the receiver would reject must not take the place of the real ones. */
static void remember(struct scap_lane *lane, const struct scap_trial *trial)
{
	const struct scap_segment *segment = &trial->segment;
	struct scap_context **own = &trial->sifting->context[segment->side];
	int64_t behind = *own ? (*own)->end - segment->offset : 0;
	uint32_t known;

	if (!segment->tcp || captured_len(trial) < segment->len ||
	    (behind >= segment->len && behind <= SCAP_SURE_WINDOW) || scap_trial_is_corrupt(trial))
		return;
	known = behind > 0 && behind < segment->len ? (uint32_t)behind : 0;
	scap_context_add(&lane->rescuing.contexts, own, segment->offset + known,
			 payload_of(trial) + known, segment->len - known);
}

bool scap_rescue_begin(struct scap_lane *lane, struct scap_trial *trial)
{
	int side = trial->segment.side;

	if (!trial->segment.tcp || trial->sifting->begun[side] ||
	    !scap_rescue_scans(lane, trial->flow))
		return false;
	scap_rescue_sift(lane, trial);
	return true;
}

/* How many of the context's bytes come just before the payload. */
static uint32_t bytes_before(const struct scap_context *context, const struct scap_segment *segment)
{
	if (!context || segment->offset > context->end ||
	    segment->offset <= context->end - context->len)
		return 0;
	return context->len - (uint32_t)(context->end - segment->offset);
}

enum scap_hit scap_rescue_scan(struct scap_lane *lane, const struct scap_trial *trial,
			       const uint8_t *before, uint32_t before_len)
{
	const struct scap_flow *flow = &trial->flow->core;
	int side = trial->segment.side;
	struct scap_subject subject = {
		.protocol = flow->key.protocol,
		.from_client = side == flow->client,
		.client_is_known = (flow->half[0].flags | flow->half[1].flags) & SCAP_HALF_SYN,
		.source_port = flow->key.port[side],
		.destination_port = flow->key.port[!side],
	};

	return scap_scanner_scan_after(lane->rescuing.scanner, &subject, before, before_len,
				       payload_of(trial), captured_len(trial));
}

static bool pay_for_rescue(struct scap_lane *lane, struct scap_feed_flow *flow, enum scap_hit hit,
			   int64_t bytes)
{
	int64_t most = most_rescue_credit(lane), kept = flow->rescues < MANY_RESCUES ? 0 : most / 2;

	if (hit == SCAP_HIT_DEMOTED) {
		if (!scap_shed_affords(lane, flow->level, SCAP_WORTH_SPARE_TIME))
			return false;
		kept = most / 4 * 3;
	}
	if (lane->rescuing.rescue_credit <= kept)
		return false;
	lane->rescuing.rescue_credit -= bytes;
	flow->rescues += hit == SCAP_HIT_RARE;
	return true;
}

static int64_t rescue_end(const struct scap_segment *segment)
{
	return segment->offset + segment->len + (segment->tcp ? BYTES_AFTER_HIT : 0);
}

void scap_rescue_extend(const struct scap_trial *trial)
{
	int64_t *rescued_to = &trial->sifting->rescued_to[trial->segment.side];
	int64_t to = rescue_end(&trial->segment);

	/* A stray hit far ahead must not make head of all that lies before it. */
	*rescued_to = *rescued_to > to + SCAP_SURE_WINDOW ? to : SCAP_MAX(*rescued_to, to);
}

static void rescue(struct scap_lane *lane, struct scap_trial *trial, enum scap_hit hit)
{
	const struct scap_segment *segment = &trial->segment;
	const struct scap_context *context = trial->sifting->context[segment->side];
	int64_t rescued_to = trial->sifting->rescued_to[segment->side], to = rescue_end(segment);
	uint32_t before = bytes_before(context, segment);
	int64_t from = segment->offset - before;

	if (!pay_for_rescue(lane, trial->flow, hit,
			    to - (rescued_to > from && rescued_to <= to ? rescued_to : from))) {
		if (hit == SCAP_HIT_RARE) {
			lane->counters.rescues_refused++;
			trial->verdict = SCAP_REASON_OVERLOAD;
		}
		return;
	}
	lane->counters.rescues++;
	scap_rescue_extend(trial);
	trial->rescued = true;
	trial->tail = false;
	if (trial->takes_up)
		return;
	trial->context_len = before;
	if (before)
		memcpy(trial->context, context->bytes, before);
}

/* Otherwise a literal that begins in the bytes before it would go unnoticed. */
static bool follows_on(const struct scap_trial *trial)
{
	const struct scap_context *context = trial->sifting->context[trial->segment.side];

	return !context || bytes_before(context, &trial->segment);
}

void scap_rescue_sift(struct scap_lane *lane, struct scap_trial *trial)
{
	struct scap_rescuing *rescuing = &lane->rescuing;
	const struct scap_context *context = trial->sifting->context[trial->segment.side];
	uint32_t len = captured_len(trial);
	enum scap_hit hit;

	if (trial->sifted || !scap_rescue_has_literals(lane) ||
	    !pay_for_scan(lane, trial->flow, len))
		return;
	trial->sifted = trial->sifting->begun[trial->segment.side] = true;
	trial->verdict = len == trial->segment.len && follows_on(trial) ? SCAP_REASON_SCANNED :
									  SCAP_REASON_OVERLOAD;
	rescuing->rescue_credit =
		SCAP_MIN(rescuing->rescue_credit +
				 (int64_t)(len * lane->config.options->triage_budget / 100),
			 most_rescue_credit(lane));
	hit = scap_rescue_scan(lane, trial, context ? context->bytes : NULL,
			       bytes_before(context, &trial->segment));
	if (hit)
		rescue(lane, trial, hit);
	remember(lane, trial);
}

enum scap_reason scap_rescue_reason(const struct scap_trial *trial, enum scap_reason of_cut)
{
	if (trial->sifted)
		return trial->verdict;
	return of_cut && of_cut != SCAP_REASON_SCANNED ? of_cut : SCAP_REASON_OVERLOAD;
}

/* Leaves out what the engine has already, and what it would take for the start of a response. */
static uint32_t context_wanted(const struct scap_lane *lane, const struct scap_trial *trial,
			       int64_t engine_end)
{
	const struct scap_options *options = lane->config.options;
	const struct scap_packet *layout = &trial->layout;
	const struct scap_feed_flow *flow = trial->flow;
	int64_t offset = trial->segment.offset, from = offset - trial->context_len;

	if (trial->takes_up)
		return trial->context_len;
	if (trial->segment.resumes != SCAP_RESUMES_SIDE || options->verbatim || options->dry_run ||
	    layout->flags & SCAP_PACKET_ENCLOSED || layout->end_at > trial->frame->captured_len ||
	    layout->end_at + trial->context_len > UINT16_MAX)
		return 0;
	if (engine_end <= offset)
		from = SCAP_MAX(from, engine_end);
	if (trial->segment.side != flow->core.client && flow->answer_at <= offset)
		from = SCAP_MAX(from, flow->answer_at);
	return (uint32_t)(offset - from);
}

struct scap_held_packet *scap_rescue_add_context(struct scap_lane *lane,
						 struct scap_held_packet *packet,
						 struct scap_trial *trial,
						 struct scap_decision *decision)
{
	struct scap_held_packet *longer;
	uint32_t more;

	if (!trial->context_len || decision->fate >= SCAP_FATE_STRIP)
		return packet;
	more = context_wanted(lane, trial,
			      scap_flow_frontier(trial->flow)->end[trial->segment.side]);
	longer = more ? scap_lane_resize(lane, packet, trial->layout.end_at + more) : NULL;
	if (!longer) {
		lane->counters.rescues_refused += more > 0;
		return packet;
	}
	scap_rewrite_prepend(longer->data, packet->data, &trial->layout,
			     trial->context + trial->context_len - more, more);
	scap_lane_free(lane, packet);
	trial->layout.end_at += more;
	trial->layout.seq -= more;
	longer->segment.offset -= more;
	longer->segment.len += more;
	decision->segment.offset -= more;
	decision->segment.len += more;
	return longer;
}

void scap_rescue_forget(struct scap_lane *lane, struct scap_sifting *sifting, int side)
{
	scap_context_drop(&lane->rescuing.contexts, &sifting->context[side]);
	sifting->begun[side] = false;
}

void scap_rescue_join(struct scap_lane *lane, struct scap_sifting *own, struct scap_sifting *pass)
{
	for (int side = 0; side < 2; side++) {
		own->rescued_to[side] = SCAP_MAX(own->rescued_to[side], pass->rescued_to[side]);
		own->begun[side] |= pass->begun[side];
		own->after_fragment[side] |= pass->after_fragment[side];
		if (own->context[side])
			scap_rescue_forget(lane, pass, side);
		else
			scap_context_pass_on(&pass->context[side], &own->context[side]);
	}
}

enum scap_step scap_rescue_step(const struct scap_lane *lane)
{
	const struct scap_rescuing *rescuing = &lane->rescuing;

	return scap_rescue_has_literals(lane) &&
			       !(rescuing->has_overrun &&
				 lane->now_ms - rescuing->overrun_ms < UNSCANNED_MS) ?
		       SCAP_STEP_TRIAGE :
		       SCAP_STEP_SHED;
}

void scap_rescue_status(const struct scap_lane *lane, struct scap_status *status)
{
	const struct scap_scanner *scanner = lane->rescuing.scanner;

	status->literals = scanner ? scap_triage_literals(lane->config.triage) : 0;
	status->literals_demoted = scanner ? scap_scanner_demoted(scanner) : 0;
}
