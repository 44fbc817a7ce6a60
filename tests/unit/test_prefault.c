/* SPDX-License-Identifier: GPL-2.0-only */
/* Memory is given RAM ahead of its use, and no further. */
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/base/prefault.h"
#include "lib/base/system.h"
#include "tests/unit/unit.h"

#define MIB ((size_t)1 << 20)
#define SIZE (64 * MIB)

static bool is_resident(uint8_t *page)
{
	unsigned char state;

	assert_int_equal(mincore(page, 1, &state), 0);
	return state & 1;
}

TEST(a_region_grows_from_either_end_and_keeps_its_bytes)
{
	for (int down = 0; down < 2; down++) {
		uint8_t *memory = scap_memory_reserve_small(SIZE);
		struct scap_prefault_region region = { .start = memory,
						       .size = SIZE,
						       .grows_down = down };
		uint8_t *early = memory + (down ? SIZE - MIB : MIB),
			*last = memory + (down ? SIZE - 9 * MIB : 9 * MIB);
		struct scap_prefaulter prefaulter;
		struct scap_error error;

		*early = 42;
		scap_prefaulter_init(&prefaulter);
		scap_prefaulter_add(&prefaulter, &region);
		assert_true(scap_prefaulter_start(&prefaulter, &error));
		scap_prefaulter_ask(&prefaulter, &region, 10 * MIB);
		for (int waited_ms = 0; waited_ms < 60000 && !is_resident(last); waited_ms++)
			usleep(1000);
		scap_prefaulter_destroy(&prefaulter);
		assert_true(is_resident(last));
		assert_false(is_resident(memory + SIZE / 2));
		assert_int_equal(*early, 42);
		scap_memory_release(memory, SIZE);
	}
}

static bool is_mapped(const void *page)
{
	int fd = open("/proc/self/pagemap", O_RDONLY);
	off_t at = (off_t)((uintptr_t)page / (uintptr_t)getpagesize() * sizeof(uint64_t));
	uint64_t entry;

	assert_int_equal(pread(fd, &entry, sizeof(entry), at), sizeof(entry));
	close(fd);
	return entry >> 63;
}

TEST(the_scanners_code_is_brought_back_before_it_is_needed)
{
	uint8_t *code = dlsym(RTLD_DEFAULT, "hs_expand_stream");
	uint8_t *page = code - (uintptr_t)code % (uintptr_t)getpagesize();
	struct scap_prefaulter prefaulter;
	struct scap_error error;

	scap_prefaulter_init(&prefaulter);
	assert_true(scap_prefaulter_start(&prefaulter, &error));
	for (int round = 0; round < 2; round++) {
		assert_int_equal(madvise(page, 1, MADV_DONTNEED), 0);
		for (int waited_ms = 0; waited_ms < 20000 && !is_mapped(page); waited_ms++)
			usleep(1000);
		assert_true(is_mapped(page));
	}
	scap_prefaulter_destroy(&prefaulter);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_scanners_code_is_brought_back_before_it_is_needed),
		cmocka_unit_test(a_region_grows_from_either_end_and_keeps_its_bytes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
