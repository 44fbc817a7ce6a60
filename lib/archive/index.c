/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/archive/index.h"

#include <stdlib.h>
#include <string.h>

/* Of a Community ID's base64 digits. Two flows that share these 48 bits cost a needless read. */
#define ID_DIGITS 8

/* An IPv6 address in a leaf that is half full, and its share of the pages above. */
#define MOST_POSTING_BYTES 96
#define FIXED_NEED ((uint64_t)96 << 10)

/* Each search by ID asks for this rare term too, so it has an index that spans the batches. */
#define UNLISTED_IDS "x'63'"

#define SELECT_POSTINGS "SELECT segment, first_page, last_page FROM postings "

/*
 * In one order by term, each new flow would dirty a page of its own. In an order by segment, a
 * search would have to probe every segment. So terms are in order within a batch of segments.
 */
static const char schema[] =
	"CREATE TABLE IF NOT EXISTS segments(id INTEGER PRIMARY KEY, start_ns INTEGER,"
	" end_ns INTEGER, batch INTEGER, postings INTEGER, summary BLOB);"
	"CREATE INDEX IF NOT EXISTS batches ON segments(batch, postings);"
	"CREATE TABLE IF NOT EXISTS postings(batch INTEGER, term BLOB, segment INTEGER,"
	" first_page INTEGER, last_page INTEGER, PRIMARY KEY(batch, term, segment)) WITHOUT ROWID;"
	"CREATE INDEX IF NOT EXISTS unlisted ON postings(segment) WHERE term = " UNLISTED_IDS;

const struct scap_database_form scap_archive_index_form = { schema, true };

static struct scap_archive_term term_of(char kind, const void *value, size_t len)
{
	struct scap_archive_term term = { (uint8_t)(1 + len), { (uint8_t)kind } };

	memcpy(term.bytes + 1, value, len);
	return term;
}

static struct scap_archive_term term_of_host(int ip_version, const void *address)
{
	return ip_version == 4 ? term_of('4', address, 4) : term_of('6', address, 16);
}

static struct scap_archive_term term_of_port(uint16_t port)
{
	return term_of('p', (uint8_t[]){ port >> 8, port & 0xff }, 2);
}

static struct scap_archive_term term_of_id(const char *id)
{
	return id ? term_of('c', id + strlen("1:"), ID_DIGITS) : term_of('c', "", 0);
}

struct scap_archive_terms scap_archive_terms_of_endpoint(const struct scap_endpoint *endpoint)
{
	struct scap_archive_terms terms;

	if (!endpoint->ip_version)
		return (struct scap_archive_terms){ term_of_port(endpoint->first_port),
						    term_of_port(endpoint->last_port) };
	terms.first = terms.last = term_of_host(endpoint->ip_version, endpoint->address);
	for (int bit = endpoint->prefix; bit < 8 * (terms.first.len - 1); bit++) {
		terms.first.bytes[1 + bit / 8] &= (uint8_t) ~(0x80 >> bit % 8);
		terms.last.bytes[1 + bit / 8] |= 0x80 >> bit % 8;
	}
	return terms;
}

struct scap_archive_terms scap_archive_terms_of_id(const char *community_id)
{
	return (struct scap_archive_terms){ term_of_id(community_id), term_of_id(community_id) };
}

static void post(struct scap_archive_postings *postings, const struct scap_archive_flow *flow,
		 struct scap_archive_term term)
{
	postings->list[postings->count++] = (struct scap_archive_posting){ term, flow->extent };
}

static void post_flow(struct scap_archive_postings *postings, const struct scap_archive_flow *flow,
		      uint16_t seed)
{
	const union scap_flow_key *key = &flow->key;
	struct scap_community_ids ids;

	for (int side = 0; side < 2; side++) {
		post(postings, flow, term_of_host(key->ip_version, key->address[side]));
		if (scap_protocol_has_ports(key->protocol))
			post(postings, flow, term_of_port(key->port[side]));
	}
	scap_community_ids_of_flow(key, &flow->pseudo_ports, seed, &ids);
	for (int i = 0; i < ids.count; i++)
		post(postings, flow, term_of_id(ids.list[i]));
	if (flow->pseudo_ports.incomplete)
		post(postings, flow, term_of_id(NULL));
}

static int by_term(const void *a, const void *b)
{
	const struct scap_archive_posting *first = a, *second = b;

	return memcmp(first->term.bytes, second->term.bytes, sizeof(first->term.bytes));
}

static void join_equal(struct scap_archive_postings *postings)
{
	struct scap_archive_posting *kept = postings->list;

	for (const struct scap_archive_posting *next = kept + 1;
	     next < postings->list + postings->count; next++) {
		if (by_term(kept, next) != 0)
			*++kept = *next;
		kept->extent.first = SCAP_MIN(kept->extent.first, next->extent.first);
		kept->extent.last = SCAP_MAX(kept->extent.last, next->extent.last);
	}
	postings->count = (size_t)(kept - postings->list) + 1;
}

bool scap_archive_postings_make(const struct scap_archive_contents *contents, uint16_t seed,
				struct scap_archive_postings *postings)
{
	size_t most = 1;

	if (!contents || contents->is_partial)
		return false;
	for (uint32_t i = 0; i < contents->flows.count; i++) {
		const struct scap_archive_flow *flow = scap_key_map_at(&contents->flows, i);

		most += 5 + 2 * (size_t)flow->pseudo_ports.count;
	}
	*postings = (struct scap_archive_postings){ malloc(most * sizeof(*postings->list)), 0 };
	if (!postings->list)
		return false;
	for (uint32_t i = 0; i < contents->flows.count; i++) {
		const struct scap_archive_flow *flow = scap_key_map_at(&contents->flows, i);

		if (flow->key.ip_version)
			post_flow(postings, flow, seed);
	}
	qsort(postings->list, postings->count, sizeof(*postings->list), by_term);
	if (postings->count)
		join_equal(postings);
	return true;
}

/* The new pages lie in both the log and the file, and the log has the batch's old ones too. */
uint64_t scap_archive_index_need(uint64_t postings, uint64_t batch_size)
{
	return (2 * postings + batch_size) * MOST_POSTING_BYTES + FIXED_NEED;
}

static uint64_t choose_batch(sqlite3 *index, uint64_t postings, uint64_t batch_size)
{
	uint64_t batch = scap_database_number(
		scap_database_query(index, "SELECT max(batch) FROM segments", ""));
	uint64_t held = scap_database_number(scap_database_query(
		index, "SELECT sum(postings) FROM segments WHERE batch = ?", "i", batch));

	return batch + (held + postings > batch_size);
}

int scap_archive_index_add(sqlite3 *index, const struct scap_archive_summary *summary,
			   const struct scap_archive_postings *postings, uint64_t batch_size)
{
	bool ok = scap_database_run(index, "BEGIN IMMEDIATE");
	uint64_t batch = choose_batch(index, postings->count, batch_size), id = summary->id;
	sqlite3_stmt *insert =
		scap_database_query(index, "REPLACE INTO postings VALUES(?4, ?1, ?5, ?2, ?3)", "");

	ok = ok && insert;
	if (ok) {
		sqlite3_bind_int64(insert, 4, (sqlite3_int64)batch);
		sqlite3_bind_int64(insert, 5, (sqlite3_int64)id);
	}
	for (size_t i = 0; ok && i < postings->count; i++) {
		const struct scap_archive_posting *posting = &postings->list[i];

		ok = sqlite3_step(scap_database_bind(
			     insert, "bii", posting->term.bytes, (size_t)posting->term.len,
			     (uint64_t)posting->extent.first, (uint64_t)posting->extent.last)) ==
		     SQLITE_DONE;
	}
	sqlite3_finalize(insert);
	return scap_database_commit(
		index, ok && scap_database_finish(scap_database_query(
				     index, "REPLACE INTO segments VALUES(?, ?, ?, ?, ?, ?)",
				     "iiiiib", id, summary->start_ns, summary->end_ns, batch,
				     (uint64_t)postings->count, summary, sizeof(*summary))));
}

int scap_archive_index_remove(sqlite3 *index, const uint32_t *ids, size_t count)
{
	bool ok = scap_database_run(index, "BEGIN IMMEDIATE");

	for (size_t i = 0; ok && i < count; i++)
		ok = scap_database_finish(scap_database_query(
			     index,
			     "DELETE FROM postings WHERE segment = ?1 AND"
			     " batch = (SELECT batch FROM segments WHERE id = ?1)",
			     "i", (uint64_t)ids[i])) &&
		     scap_database_finish(scap_database_query(
			     index, "DELETE FROM segments WHERE id = ?", "i", (uint64_t)ids[i]));
	return scap_database_commit(index, ok);
}

static int end_query(sqlite3 *index, sqlite3_stmt *query)
{
	return query ? sqlite3_finalize(query) : sqlite3_errcode(index);
}

int scap_archive_index_list(sqlite3 *index,
			    void (*visit)(void *context, uint32_t id,
					  const struct scap_archive_summary *summary),
			    void *context)
{
	sqlite3_stmt *query = scap_database_query(index, "SELECT id, summary FROM segments", "");

	while (query && sqlite3_step(query) == SQLITE_ROW) {
		struct scap_archive_summary summary = { 0 };
		const void *stored = sqlite3_column_blob(query, 1);

		if (stored && sqlite3_column_bytes(query, 1) == sizeof(summary))
			memcpy(&summary, stored, sizeof(summary));
		if (!scap_archive_summary_is_sound(&summary)) {
			sqlite3_finalize(query);
			return SQLITE_CORRUPT;
		}
		visit(context, (uint32_t)scap_database_column(query, 0), &summary);
	}
	return end_query(index, query);
}

int scap_archive_index_find(sqlite3 *index, const struct scap_archive_terms *terms,
			    void (*visit)(void *context, uint32_t id,
					  struct scap_archive_extent extent),
			    void *context)
{
	sqlite3_stmt *query =
		terms->first.len == term_of_id(NULL).len ?
			scap_database_query(index,
					    SELECT_POSTINGS
					    "INDEXED BY unlisted WHERE term = " UNLISTED_IDS,
					    "") :
			scap_database_query(index,
					    SELECT_POSTINGS
					    "WHERE term BETWEEN ? AND ? AND"
					    " batch IN (SELECT DISTINCT batch FROM segments)",
					    "bb", terms->first.bytes, (size_t)terms->first.len,
					    terms->last.bytes, (size_t)terms->last.len);

	while (query && sqlite3_step(query) == SQLITE_ROW)
		visit(context, (uint32_t)scap_database_column(query, 0),
		      (struct scap_archive_extent){ (uint32_t)scap_database_column(query, 1),
						    (uint32_t)scap_database_column(query, 2) });
	return end_query(index, query);
}
