/* SPDX-License-Identifier: GPL-2.0-only */
/* cmocka, and a seeded generator for the property tests. */
#ifndef SCAP_TESTS_UNIT_H
#define SCAP_TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)

static inline uint32_t random_below(uint64_t *seed, uint32_t bound)
{
	*seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
	return (uint32_t)((*seed >> 32) * bound >> 32);
}

#endif
