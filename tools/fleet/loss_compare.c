/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/fleet/loss_compare.h"

#include <string.h>

#include "lib/base/key_map.h"

/* What all flows from one host to another show of their path. */
struct path {
	union scap_flow_key key;
	bool passes_both;
	bool is_nearer[2]; /* a flow had the higher TTL at that sensor */
	bool is_translated;
	uint64_t fragments[2]; /* a bit for each protocol of which that sensor has seen some */
};

struct piece {
	struct loss_flow flow;
	bool opens_at_both, is_followed, has_ended;
	bool is_merged, is_translated;
};

struct comparison {
	const struct loss_counts *counts;
	struct scap_key_map paths;
	loss_visit_fn *visit;
	void *context;
};

typedef void piece_fn(struct comparison *comparison, struct piece *piece);

const char *loss_explain(const char *unknown)
{
	static const char *const meanings[][2] = {
		{ "open", "they began too early or had not ended" },
		{ "ring-overflow", "a sensor's ring overflowed meanwhile" },
		{ "not-capturing", "a sensor did not capture for all their time" },
		{ "link-down", "a sensor's link was down meanwhile" },
		{ "aged", "an archive has aged, and lacks packets of their time" },
		{ "not-archived", "an archive has missed packets of their time" },
		{ "nat", "they have other addresses or ports at the other sensor" },
		{ "one-sensor", "only one sensor saw them: another path, NAT, or all was lost" },
		{ "filter", "only one sensor saw them, and the other has a BPF filter" },
		{ "merged", "a card or the kernel merged their frames; turn GRO, LRO and TSO off" },
		{ "fragments", "packets between their hosts were fragmented on the way" },
		{ "duplicates", "one sensor got their packets twice" },
		{ "surplus",
		  "the later sensor saw more than the earlier; check the earlier's mirror port" },
		{ "altered", "their packets differ in size between the sensors" },
		{ "clock", "a clock was set meanwhile, or the delay varied by over a second" },
	};

	for (size_t i = 0; i < SCAP_COUNT_OF(meanings); i++)
		if (strcmp(meanings[i][0], unknown) == 0)
			return meanings[i][1];
	return unknown;
}

static void add_count(struct piece *piece, const struct loss_count *count)
{
	struct loss_side *side = &piece->flow.at[count->sensor];
	struct loss_flow *flow = &piece->flow;

	if (!flow->name || count->end_ns >= flow->end_ns) {
		flow->end_ns = count->end_ns;
		piece->has_ended = false;
	}
	/* The close may have been lost, so one sensor's word is enough. */
	piece->has_ended |= count->flow.has_ended && count->end_ns + LOSS_SLACK_NS >= flow->end_ns;
	flow->start_ns = flow->name ? SCAP_MIN(flow->start_ns, count->start_ns) : count->start_ns;
	flow->name = &count->flow;
	piece->is_merged |= count->flow.is_merged;
	piece->is_translated |= count->is_translated;
	side->ttl = side->packets ? side->ttl : count->flow.ttl;
	side->packets += count->flow.packets;
	side->payload_packets += count->flow.payload_packets;
	side->bytes += count->flow.bytes;
	side->repeats += count->flow.repeats;
	if (count->flow.smallest && (count->flow.smallest < side->smallest || !side->smallest))
		side->smallest = count->flow.smallest;
	side->largest = SCAP_MAX(side->largest, count->flow.largest);
}

static const struct loss_count *next_of(int sensor, const struct loss_count *at,
					const struct loss_count *end)
{
	while (at < end && at->sensor != sensor)
		at++;
	return at;
}

static bool is_cut(const struct loss_count *count, const struct loss_count *end)
{
	return count < end && count->has_twin && count->flow.opens;
}

/*
 * Cuts counts that overlap in time into the connections that have used their tuple: wherever both
 * sensors have begun a count with the same SYN. Between those, the sums are compared.
 */
static void cut_into_pieces(struct comparison *comparison, const struct loss_count *first,
			    const struct loss_count *end, piece_fn *take)
{
	const struct loss_count *at[2] = { next_of(0, first, end), next_of(1, first, end) };
	struct piece piece = { 0 };

	while (at[0] < end || at[1] < end) {
		bool are_twins = is_cut(at[0], end) && is_cut(at[1], end) &&
				 at[0]->flow.mark == at[1]->flow.mark;
		int sensor;

		if (are_twins && piece.flow.name) {
			piece.is_followed = true;
			take(comparison, &piece);
			piece = (struct piece){ 0 };
		}
		piece.opens_at_both |= are_twins;
		/* A sensor that has come to a cut waits there for the other. */
		if (at[0] == end || at[1] == end)
			sensor = at[0] == end;
		else if (is_cut(at[0], end) != is_cut(at[1], end))
			sensor = is_cut(at[0], end);
		else
			sensor = at[1] < at[0];
		for (int each = 0; each < 2; each++)
			if (are_twins || each == sensor) {
				add_count(&piece, at[each]);
				at[each] = next_of(each, at[each] + 1, end);
			}
	}
	if (piece.flow.name)
		take(comparison, &piece);
}

static void visit_pieces(struct comparison *comparison, piece_fn *take)
{
	const struct loss_count *first = comparison->counts->list;
	const struct loss_count *last = first + comparison->counts->count;

	for (const struct loss_count *end = first; first < last; first = end) {
		int64_t end_ns = first->end_ns;

		for (; end < last && scap_key_equal(&end->flow.key, &first->flow.key) &&
		       end->start_ns <= end_ns + LOSS_SLACK_NS;
		     end++)
			end_ns = SCAP_MAX(end_ns, end->end_ns);
		cut_into_pieces(comparison, first, end, take);
	}
}

/* The path lasts until the next call. It is NULL without memory. */
static struct path *path_of(struct comparison *comparison, const struct loss_flow *flow, int sender)
{
	union scap_flow_key hosts = tuple_host(&flow->name->key, sender);

	memcpy(hosts.address[1], flow->name->key.address[!sender], sizeof(hosts.address[1]));
	return scap_key_map_add(&comparison->paths, &hosts);
}

static uint64_t protocol_bit(const struct loss_flow *flow)
{
	return 1ULL << flow->name->key.protocol % 64;
}

static void learn_path(struct comparison *comparison, struct piece *piece)
{
	const struct loss_side *at = piece->flow.at;
	bool is_lone = !at[0].packets || !at[1].packets;
	struct path *path = NULL;

	/* Answers are translated too, and a flow that has lost its first packet does not show it.
	 */
	for (int sender = 1; sender >= 0; sender--) {
		path = path_of(comparison, &piece->flow, sender);
		if (path)
			path->is_translated |= is_lone && piece->is_translated;
	}
	for (int sensor = 0; path && sensor < 2; sensor++) {
		if (at[sensor].packets && flow_count_is_of_fragments(piece->flow.name))
			path->fragments[sensor] |= protocol_bit(&piece->flow);
		path->passes_both |= !is_lone;
		path->is_nearer[sensor] |= !is_lone && at[sensor].ttl > at[!sensor].ttl;
	}
}

/* Returns why the sensors cannot both vouch for the piece's time, or NULL. */
static const char *check_time(const struct loss_counts *counts, const struct piece *piece)
{
	int64_t start_ns = piece->flow.start_ns - (piece->opens_at_both ? 0 : LOSS_SLACK_NS);
	int64_t end_ns = piece->flow.end_ns + (piece->is_followed ? 0 : LOSS_SLACK_NS);
	const struct loss_watch *watches = counts->watches;

	if (counts->is_unsteady)
		return "clock";
	if (start_ns < SCAP_MAX(watches[0].start_ns, watches[1].start_ns) ||
	    end_ns > SCAP_MIN(watches[0].end_ns, watches[1].end_ns) ||
	    !(piece->has_ended || piece->is_followed))
		return "open";
	for (const struct loss_watch *watch = watches; watch < watches + 2; watch++)
		for (size_t i = 0; i < watch->gap_count; i++)
			if (watch->gaps[i].start_ns <= end_ns && watch->gaps[i].end_ns >= start_ns)
				return watch->gaps[i].cause;
	return NULL;
}

/* A flow that one sensor lacks altogether was lost only if its hosts' other flows pass both. */
static const char *check_lone(const struct loss_counts *counts, const struct piece *piece,
			      const struct path *path)
{
	if (path && path->is_translated)
		return "nat";
	if (!path || !path->passes_both)
		return "one-sensor";
	return counts->watches[piece->flow.lacking].is_filtered ? "filter" : NULL;
}

static bool has_duplicates(const struct loss_side *side)
{
	return side->repeats && 3 * side->repeats >= side->packets;
}

/* Loss takes packets and their bytes together, and makes none longer. */
static const char *check_frames(const struct piece *piece)
{
	const struct loss_side *less = &piece->flow.at[piece->flow.lacking];
	const struct loss_side *more = &piece->flow.at[!piece->flow.lacking];

	if (piece->is_merged)
		return "merged";
	if (more->packets == less->packets && more->bytes == less->bytes)
		return NULL;
	if (less->packets && (has_duplicates(more) || has_duplicates(less)))
		return "duplicates";
	if (!flow_count_is_of_fragments(piece->flow.name) &&
	    (less->largest > more->largest ||
	     (less->payload_packets < more->payload_packets &&
	      (more->bytes - SCAP_MIN(less->bytes, more->bytes)) / SCAP_MAX(more->smallest, 1) <
		      more->payload_packets - less->payload_packets)))
		return "merged";
	return more->packets == less->packets || less->bytes > more->bytes ? "altered" : NULL;
}

static const char *check_path(const struct piece *piece, const struct path *path)
{
	const struct loss_flow *flow = &piece->flow;
	const struct loss_side *less = &flow->at[flow->lacking], *more = &flow->at[!flow->lacking];

	if (more->packets == less->packets)
		return NULL;
	if (path && (path->fragments[0] ^ path->fragments[1]) & protocol_bit(flow))
		return "fragments";
	if (less->packets ?
		    less->ttl > more->ttl :
		    path && path->is_nearer[flow->lacking] && !path->is_nearer[!flow->lacking])
		return "surplus";
	return NULL;
}

static void judge(struct comparison *comparison, struct piece *piece)
{
	const struct loss_counts *counts = comparison->counts;
	struct loss_flow *flow = &piece->flow;
	const struct path *path = path_of(comparison, flow, 0);

	flow->lacking = flow->at[1].packets <= flow->at[0].packets;
	flow->unknown = check_time(counts, piece);
	if (!flow->unknown && !flow->at[flow->lacking].packets)
		flow->unknown = check_lone(counts, piece, path);
	flow->unknown = flow->unknown ?: check_frames(piece);
	flow->unknown = flow->unknown ?: check_path(piece, path);
	if (!flow->unknown) {
		flow->lost = flow->at[!flow->lacking].packets - flow->at[flow->lacking].packets;
		flow->lost_bytes = flow->at[!flow->lacking].bytes - flow->at[flow->lacking].bytes;
	}
	comparison->visit(comparison->context, flow);
}

void loss_compare(const struct loss_counts *counts, loss_visit_fn *visit, void *context)
{
	struct comparison comparison = { .counts = counts, .visit = visit, .context = context };

	scap_key_map_init(&comparison.paths, sizeof(struct path), 4 * FLOW_COUNTS_MOST);
	visit_pieces(&comparison, learn_path);
	visit_pieces(&comparison, judge);
	scap_key_map_free(&comparison.paths);
}
