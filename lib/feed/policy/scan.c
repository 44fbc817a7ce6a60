/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/policy/scan.h"

#include "lib/feed/policy/seam.h"

/* Rescues that are saved up take at most this part of the shard's memory. */
#define MEMORY_PER_RESCUED_BYTE 16

/* From this many rescues on, a flow must leave half of the budget to the others. */
#define MANY_RESCUES 8

/* SSH can be told only by its handshake, which lies within this much of each side. */
#define KEY_EXCHANGE_BYTES 8192

/* Ciphertext is not scanned, but takes the intake about this part of a scan's time. */
#define BYTES_PER_CHARGED_CIPHERTEXT_BYTE 4

#define SCAN_SAVED_MS 500
#define HEADS_DEBT_MS 100
#define PAUSE_MS 10
#define UNSCANNED_MS 1000

static int64_t scan_rate(const struct scap_scan *scan, uint32_t ms)
{
	const struct scap_options *options = scan->store->options;

	return (int64_t)(options->triage_rate / SCAP_MAX(options->threads, 1) * ms / 1000);
}

static int64_t most_rescue_credit(const struct scap_scan *scan)
{
	return (int64_t)(scap_store_capacity(scan->store) / MEMORY_PER_RESCUED_BYTE);
}

bool scap_scan_init(struct scap_scan *scan, struct scap_error *error)
{
	if (!scan->triage)
		return true;
	scan->scan_credit = scan_rate(scan, SCAN_SAVED_MS);
	scan->rescue_credit = most_rescue_credit(scan);
	scan->scanner = scap_scanner_create(scan->triage, error);
	return scan->scanner != NULL;
}

void scap_scan_destroy(struct scap_scan *scan)
{
	scap_scanner_destroy(scan->scanner);
}

bool scap_scan_has_literals(const struct scap_scan *scan)
{
	return scan->scanner && scap_triage_literals(scan->triage);
}

bool scap_scan_covers_flow(const struct scap_scan *scan, const struct scap_feed_flow *flow)
{
	return scap_scan_has_literals(scan) &&
	       !(flow->cold->unscanned &&
		 scan->store->now_ms - flow->cold->unscanned_ms < UNSCANNED_MS) &&
	       scap_pressure_affords(scan->pressure, flow->level, SCAP_WORTH_A_SCAN);
}

static void earn_scan_credit(struct scap_scan *scan)
{
	uint32_t idle_ms = SCAP_MIN(scan->store->now_ms - scan->credited_ms, 2 * SCAN_SAVED_MS);

	scan->credited_ms = scan->store->now_ms;
	scan->scan_credit = SCAP_MIN(scan->scan_credit + scan_rate(scan, idle_ms),
				     scan_rate(scan, SCAN_SAVED_MS));
}

static bool is_paused(const struct scap_scan *scan)
{
	return scan->has_paused && scan->store->now_ms - scan->paused_ms < PAUSE_MS;
}

bool scap_scan_is_short_of_time(const struct scap_scan *scan)
{
	return scap_scan_time_is_short(&scan->time, scan->store->now_ms);
}

bool scap_scan_has_overflowed(const struct scap_scan *scan)
{
	return scan->has_paused && scan->store->now_ms - scan->paused_ms < UNSCANNED_MS;
}

bool scap_scan_has_spare_time(const struct scap_scan *scan)
{
	return scap_scan_has_literals(scan) && !scan->time.engine_lacks_time &&
	       !scap_scan_has_overflowed(scan) &&
	       scap_pressure_has_room_for(scan->pressure, 0, SCAP_WORTH_A_WAIT) &&
	       scan->scan_credit > scan_rate(scan, SCAN_SAVED_MS) / 2;
}

/* Heads may run into debt, and first messages further, so that tails cannot use up the credit. */
bool scap_scan_pay_for_head(struct scap_scan *scan, uint32_t len, bool is_first_message)
{
	if (!scap_scan_has_literals(scan) ||
	    (!is_first_message && (is_paused(scan) || scap_scan_is_short_of_time(scan))))
		return false;
	earn_scan_credit(scan);
	if (scan->scan_credit <= -scan_rate(scan, (1 + is_first_message) * HEADS_DEBT_MS))
		return false;
	scan->scan_credit -= len;
	return true;
}

/* The flow whose packet finds no credit goes to the kernel, so the fastest go first. */
static bool pay_for_scan(struct scap_scan *scan, struct scap_feed_flow *flow, uint32_t len)
{
	earn_scan_credit(scan);
	if (scap_scan_covers_flow(scan, flow)) {
		flow->cold->unscanned = scan->scan_credit <= 0 || scap_scan_is_short_of_time(scan);
		flow->cold->unscanned_ms = scan->store->now_ms;
		if (!flow->cold->unscanned) {
			scan->scan_credit -= len;
			return true;
		}
	}
	scan->has_overrun = true;
	scan->overrun_ms = scan->store->now_ms;
	return false;
}

static const uint8_t *payload_of(const struct scap_admission *admission)
{
	return admission->frame->data + admission->layout.payload_at;
}

static uint32_t captured_len(const struct scap_admission *admission)
{
	uint32_t end = SCAP_MIN(admission->layout.end_at, admission->frame->captured_len);

	return end - SCAP_MIN(admission->layout.payload_at, end);
}

static void remember(const struct scap_admission *admission)
{
	const struct scap_segment *segment = &admission->segment;

	if (segment->tcp && captured_len(admission) == segment->len)
		scap_seam_follow(&admission->tail_scan->seam[segment->side], segment,
				 payload_of(admission));
}

/* The direction's state may be younger than its stream, and would take a repeat for the start. */
static bool repeats_start(const struct scap_admission *admission)
{
	const struct scap_segment *segment = &admission->segment;

	return segment->tcp && !segment->offset &&
	       scap_flow_frontier(admission->flow)->end[segment->side] > 0;
}

/* A packet that is not yet known to be intact has its checksum verified only if that matters. */
static void classify(struct scap_admission *admission, bool intact)
{
	const struct scap_segment *segment = &admission->segment;
	struct scap_ciphertext *kept = &admission->tail_scan->ciphertext[segment->side];
	struct scap_ciphertext state = *kept;
	bool framed;

	if (admission->classified || repeats_start(admission))
		return;
	admission->classified = true;
	framed = scap_ciphertext_is_framed(&state, admission->flow->core.key.protocol,
					   (uint64_t)segment->offset, payload_of(admission),
					   captured_len(admission));
	if (!intact) {
		bool matters = scap_ciphertext_step_matters(kept, &state);

		/* An unframed stream has nothing to keep, but a datagram has its first words. */
		if (matters ? scap_admission_is_corrupt(admission) : segment->tcp)
			return;
	}
	*kept = state;
	admission->is_ciphertext = framed;
}

void scap_scan_note_opening(const struct scap_scan *scan, struct scap_admission *admission)
{
	const struct scap_segment *segment = &admission->segment;

	if (segment->tcp && segment->len && segment->offset < KEY_EXCHANGE_BYTES &&
	    !segment->fragment && scap_scan_has_literals(scan))
		classify(admission, false);
}

bool scap_scan_begin(struct scap_scan *scan, struct scap_admission *admission)
{
	int side = admission->segment.side;

	if (!admission->segment.tcp || admission->tail_scan->begun[side] ||
	    !scap_scan_covers_flow(scan, admission->flow))
		return false;
	scap_scan_tail(scan, admission);
	return true;
}

static enum scap_hit scan_slices(struct scap_scan *scan, const struct scap_admission *admission,
				 const struct scap_subject *subject, const struct scap_seam *seam)
{
	struct scap_ciphertext *state = &admission->tail_scan->ciphertext[admission->segment.side];
	struct scap_slice slice = { .before = seam->bytes,
				    .before_len = scap_seam_before(seam, &admission->segment),
				    .data = payload_of(admission),
				    .left = captured_len(admission) };
	enum scap_hit best = SCAP_HIT_NONE;

	while (scap_ciphertext_next_to_scan(admission->is_ciphertext ? state : NULL, &slice)) {
		enum scap_hit hit =
			scap_scanner_scan_after(scan->scanner, subject, slice.before,
						slice.before_len, slice.data, slice.len);

		best = SCAP_MAX(best, hit);
	}
	scan->scan_credit +=
		(int64_t)(slice.skipped - slice.skipped / BYTES_PER_CHARGED_CIPHERTEXT_BYTE);
	return best;
}

/* A receiver may keep the first copy of what a segment overlaps, and join only the rest to it. */
static enum scap_hit scan_past_overlap(struct scap_scan *scan,
				       const struct scap_admission *admission,
				       const struct scap_subject *subject,
				       const struct scap_seam *seam)
{
	int64_t known = seam->end - admission->segment.offset, len = captured_len(admission);

	if (!admission->segment.tcp || !seam->len || known <= 0 || known >= len)
		return SCAP_HIT_NONE;
	return scap_scanner_scan_after(scan->scanner, subject, seam->bytes, seam->len,
				       payload_of(admission) + known,
				       (size_t)SCAP_MIN(len - known, SCAP_TRIAGE_SEAM));
}

struct scap_subject scap_scan_subject(const struct scap_feed_flow *flow, int side)
{
	const struct scap_flow *core = &flow->core;

	return (struct scap_subject){
		.protocol = core->key.protocol,
		.from_client = side == core->client,
		.client_is_known = (core->half[0].flags | core->half[1].flags) & SCAP_HALF_SYN,
		.source_port = core->key.port[side],
		.destination_port = core->key.port[!side],
	};
}

static enum scap_hit scan_classified(struct scap_scan *scan, const struct scap_admission *admission,
				     const struct scap_seam *seam)
{
	struct scap_subject subject = scap_scan_subject(admission->flow, admission->segment.side);
	enum scap_hit hit = scan_slices(scan, admission, &subject, seam), other;

	if (hit == SCAP_HIT_RARE)
		return hit;
	other = scan_past_overlap(scan, admission, &subject, seam);
	return SCAP_MAX(hit, other);
}

enum scap_hit scap_scan_payload(struct scap_scan *scan, struct scap_admission *admission,
				const struct scap_seam *seam)
{
	classify(admission, true);
	return scan_classified(scan, admission, seam);
}

static bool pay_for_rescue(struct scap_scan *scan, struct scap_feed_flow *flow, enum scap_hit hit,
			   int64_t bytes)
{
	int64_t most = most_rescue_credit(scan),
		kept = flow->cold->rescues < MANY_RESCUES ? 0 : most / 2;

	if (hit == SCAP_HIT_DEMOTED) {
		if (!scap_pressure_affords(scan->pressure, flow->level, SCAP_WORTH_SPARE_TIME))
			return false;
		kept = most / 4 * 3;
	}
	if (scan->rescue_credit <= kept)
		return false;
	scan->rescue_credit -= bytes;
	flow->cold->rescues += hit == SCAP_HIT_RARE;
	return true;
}

static int64_t rescue_end(const struct scap_segment *segment)
{
	return segment->offset + segment->len + (segment->tcp ? SCAP_BYTES_AFTER_HIT : 0);
}

void scap_scan_extend_hit(const struct scap_admission *admission)
{
	int64_t *rescued_to = &admission->tail_scan->rescued_to[admission->segment.side];
	int64_t to = rescue_end(&admission->segment);

	/* A stray hit far ahead must not make head of all that lies before it. */
	*rescued_to = *rescued_to > to + SCAP_SURE_WINDOW ? to : SCAP_MAX(*rescued_to, to);
}

/* A rescue that began further back does not, or a retransmission there would be a head. */
bool scap_scan_follows_hit(const struct scap_admission *admission)
{
	int64_t ahead = admission->tail_scan->rescued_to[admission->segment.side] -
			admission->segment.offset;

	return ahead > 0 && ahead <= SCAP_SURE_WINDOW + SCAP_BYTES_AFTER_HIT;
}

static void rescue(struct scap_scan *scan, struct scap_admission *admission, enum scap_hit hit)
{
	const struct scap_segment *segment = &admission->segment;
	int64_t rescued_to = admission->tail_scan->rescued_to[segment->side],
		to = rescue_end(segment);
	int64_t from = segment->offset - (segment->tcp ? SCAP_BYTES_BEFORE_HIT : 0);

	if (!pay_for_rescue(scan, admission->flow, hit,
			    to - (rescued_to > from && rescued_to <= to ? rescued_to : from))) {
		if (hit == SCAP_HIT_RARE) {
			scan->store->counters.rescues_refused++;
			admission->verdict = SCAP_REASON_OVERLOAD;
		}
		return;
	}
	scan->store->counters.rescues++;
	scap_scan_extend_hit(admission);
	admission->tail = false;
}

/* Otherwise a literal that begins in the bytes before it would go unnoticed. */
static bool follows_on(const struct scap_admission *admission)
{
	const struct scap_seam *seam = &admission->tail_scan->seam[admission->segment.side];

	return !seam->len || scap_seam_before(seam, &admission->segment);
}

void scap_scan_tail(struct scap_scan *scan, struct scap_admission *admission)
{
	uint32_t len = captured_len(admission);
	enum scap_hit hit;
	bool corrupt;

	if (admission->scanned || !scap_scan_has_literals(scan) ||
	    !pay_for_scan(scan, admission->flow, len))
		return;
	admission->scanned = admission->tail_scan->begun[admission->segment.side] = true;
	admission->verdict = len == admission->segment.len && follows_on(admission) ?
				     SCAP_REASON_SCANNED :
				     SCAP_REASON_OVERLOAD;
	scan->rescue_credit = SCAP_MIN(
		scan->rescue_credit + (int64_t)(len * scan->store->options->triage_budget / 100),
		most_rescue_credit(scan));
	/* A segment that the receiver would reject must reach neither the framing nor the seam. */
	corrupt = admission->segment.tcp && scap_admission_is_corrupt(admission);
	if (!corrupt)
		classify(admission, admission->segment.tcp);
	hit = scan_classified(scan, admission,
			      &admission->tail_scan->seam[admission->segment.side]);
	if (hit)
		rescue(scan, admission, hit);
	if (!corrupt)
		remember(admission);
}

enum scap_reason scap_scan_reason(const struct scap_admission *admission, enum scap_reason of_cut)
{
	if (admission->scanned)
		return admission->verdict;
	return of_cut && of_cut != SCAP_REASON_SCANNED ? of_cut : SCAP_REASON_OVERLOAD;
}

void scap_scan_forget(struct scap_tail_scan *tail_scan, int side)
{
	tail_scan->seam[side].len = 0;
	tail_scan->begun[side] = false;
}

void scap_scan_join(struct scap_tail_scan *own, const struct scap_tail_scan *pass)
{
	for (int side = 0; side < 2; side++) {
		own->rescued_to[side] = SCAP_MAX(own->rescued_to[side], pass->rescued_to[side]);
		own->begun[side] |= pass->begun[side];
		own->after_fragment[side] |= pass->after_fragment[side];
		if (!own->seam[side].len)
			own->seam[side] = pass->seam[side];
	}
}

enum scap_step scap_scan_step(const struct scap_scan *scan)
{
	return scap_scan_has_literals(scan) &&
			       !(scan->has_overrun &&
				 scan->store->now_ms - scan->overrun_ms < UNSCANNED_MS) ?
		       SCAP_STEP_TRIAGE :
		       SCAP_STEP_SHED;
}

void scap_scan_status(const struct scap_scan *scan, struct scap_status *status)
{
	const struct scap_scanner *scanner = scan->scanner;

	status->literals = scanner ? scap_triage_literals(scan->triage) : 0;
	status->literals_demoted = scanner ? scap_scanner_demoted(scanner) : 0;
}

void scap_scan_pause(struct scap_scan *scan)
{
	scan->scan_credit = SCAP_MIN(scan->scan_credit, -scan_rate(scan, PAUSE_MS));
	scan->credited_ms = scan->paused_ms = scan->store->now_ms;
	scan->has_paused = true;
}
