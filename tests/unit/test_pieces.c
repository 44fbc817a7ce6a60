/* SPDX-License-Identifier: GPL-2.0-only */
/* Waiting pieces, against a plain array. */
#include <stdlib.h>
#include <string.h>

#include "core/pieces.h"
#include "tests/unit/unit.h"

#define SPAN 20000
#define POOL_SIZE ((size_t)4 << 20)

/* model holds 0 where nothing has come. */
static void assert_same(const struct scap_pieces *pieces, const uint8_t *model)
{
	uint8_t seen[SPAN] = { 0 };
	uint32_t count = 0, bytes = 0;
	int64_t reached = 0;

	for (struct scap_piece *piece = pieces->first; piece; piece = piece->next, count++) {
		assert_true(reached <= piece->from && piece->from < piece->to);
		assert_true(piece->next || piece == pieces->last);
		memcpy(seen + piece->from, scap_piece_at(piece, piece->from),
		       (size_t)(piece->to - piece->from));
		bytes += (uint32_t)(piece->to - piece->from);
		reached = piece->to;
	}
	assert_int_equal(count, pieces->count);
	assert_int_equal(bytes, pieces->bytes);
	assert_memory_equal(seen, model, SPAN);
}

static void insert(struct scap_pieces *pieces, struct scap_pool *pool, uint8_t *model,
		   uint64_t *seed)
{
	uint32_t len = 1 + random_below(seed, random_below(seed, 20) ? 4 : 200);
	uint32_t from = random_below(seed, SPAN - len), fresh = 0;
	bool last_wins = random_below(seed, 2);
	uint8_t bytes[200];
	struct scap_insertion insertion = {
		.bytes = memset(bytes, 1 + (int)random_below(seed, 255), len),
		.start = from,
		.end = from + len,
		.from = from,
		.to = from + len,
		.policy = last_wins ? SCAP_OVERLAP_LAST : SCAP_OVERLAP_FIRST,
	};

	assert_true(scap_pieces_insert(pieces, pool, &insertion));
	for (uint32_t at = from; at < from + len; at++) {
		fresh += !model[at];
		if (last_wins || !model[at])
			model[at] = bytes[0];
	}
	assert_int_equal(insertion.fresh, fresh);
}

TEST(thousands_of_pieces_in_any_order_hold_what_was_put_in)
{
	uint8_t *memory = calloc(1, scap_pool_size(POOL_SIZE)), model[SPAN] = { 0 };
	struct scap_pieces pieces = { 0 };
	struct scap_pool pool;
	uint64_t seed = 1;

	scap_pool_init(&pool, memory, POOL_SIZE);
	for (int step = 0; step < 8000; step++) {
		insert(&pieces, &pool, model, &seed);
		if (!random_below(&seed, 16)) {
			struct scap_piece *piece = scap_pieces_pop(&pieces);

			memset(model + piece->from, 0, (size_t)(piece->to - piece->from));
			scap_pool_free(&pool, piece);
		}
		if (step < 100 || step % 100 == 0)
			assert_same(&pieces, model);
	}
	assert_true(pieces.count > 1000);
	scap_pieces_clear(&pieces, &pool);
	assert_null(pieces.root);
	assert_int_equal(pool.arena.used, 0);
	free(memory);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(thousands_of_pieces_in_any_order_hold_what_was_put_in),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
