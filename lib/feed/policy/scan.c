/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/policy/seam.h"
#include "lib/feed/shard/shard.h"

/* Suricata matches a stream about 2,560 bytes at a time, and Snort two segments at a time. */
#define BYTES_AFTER_HIT 4096

/* Rescues that are saved up take at most this part of the lane's memory. */
#define MEMORY_PER_RESCUED_BYTE 16

/* From this many rescues on, a flow must leave half of the budget to the others. */
#define MANY_RESCUES 8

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
	rescuing->scan_credit = scan_rate(lane, SCAN_SAVED_MS);
	rescuing->rescue_credit = most_rescue_credit(lane);
	rescuing->scanner = scap_scanner_create(lane->config.triage, error);
	return rescuing->scanner != NULL;
}

void scap_rescue_destroy(struct scap_lane *lane)
{
	scap_scanner_destroy(lane->rescuing.scanner);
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
static void remember(const struct scap_trial *trial)
{
	const struct scap_segment *segment = &trial->segment;
	struct scap_seam *seam = &trial->sifting->seam[segment->side];
	int64_t behind = seam->len ? seam->end - segment->offset : 0;
	uint32_t known;

	if (!segment->tcp || captured_len(trial) < segment->len ||
	    (behind >= segment->len && behind <= SCAP_SURE_WINDOW) || scap_trial_is_corrupt(trial))
		return;
	known = behind > 0 && behind < segment->len ? (uint32_t)behind : 0;
	scap_seam_add(seam, segment->offset + known, payload_of(trial) + known,
		      segment->len - known);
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

enum scap_hit scap_rescue_scan(struct scap_lane *lane, const struct scap_trial *trial,
			       const struct scap_seam *seam)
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

	return scap_scanner_scan_after(lane->rescuing.scanner, &subject, seam->bytes,
				       scap_seam_before(seam, &trial->segment), payload_of(trial),
				       captured_len(trial));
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

/* A rescue that began further back does not, or a retransmission there would be a head. */
bool scap_rescue_covers(const struct scap_trial *trial)
{
	int64_t ahead = trial->sifting->rescued_to[trial->segment.side] - trial->segment.offset;

	return ahead > 0 && ahead <= SCAP_SURE_WINDOW + BYTES_AFTER_HIT;
}

static void rescue(struct scap_lane *lane, struct scap_trial *trial, enum scap_hit hit)
{
	const struct scap_segment *segment = &trial->segment;
	int64_t rescued_to = trial->sifting->rescued_to[segment->side], to = rescue_end(segment);
	int64_t from = segment->offset - (segment->tcp ? SCAP_BYTES_BEFORE_HIT : 0);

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
	trial->tail = false;
}

/* Otherwise a literal that begins in the bytes before it would go unnoticed. */
static bool follows_on(const struct scap_trial *trial)
{
	const struct scap_seam *seam = &trial->sifting->seam[trial->segment.side];

	return !seam->len || scap_seam_before(seam, &trial->segment);
}

void scap_rescue_sift(struct scap_lane *lane, struct scap_trial *trial)
{
	struct scap_rescuing *rescuing = &lane->rescuing;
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
	hit = scap_rescue_scan(lane, trial, &trial->sifting->seam[trial->segment.side]);
	if (hit)
		rescue(lane, trial, hit);
	remember(trial);
}

enum scap_reason scap_rescue_reason(const struct scap_trial *trial, enum scap_reason of_cut)
{
	if (trial->sifted)
		return trial->verdict;
	return of_cut && of_cut != SCAP_REASON_SCANNED ? of_cut : SCAP_REASON_OVERLOAD;
}

void scap_rescue_forget(struct scap_sifting *sifting, int side)
{
	sifting->seam[side].len = 0;
	sifting->begun[side] = false;
}

void scap_rescue_join(struct scap_sifting *own, const struct scap_sifting *pass)
{
	for (int side = 0; side < 2; side++) {
		own->rescued_to[side] = SCAP_MAX(own->rescued_to[side], pass->rescued_to[side]);
		own->begun[side] |= pass->begun[side];
		own->after_fragment[side] |= pass->after_fragment[side];
		if (!own->seam[side].len)
			own->seam[side] = pass->seam[side];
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
