/* SPDX-License-Identifier: GPL-2.0-only */
/* What both delivery benchmarks do with their data: read every byte once, cheaply. */
#ifndef BENCH_TOUCH_H
#define BENCH_TOUCH_H

#include <stddef.h>

void touch(const char *data, size_t size);

/* Prints the count and the sum of the bytes. Neither depends on how they were cut up. */
void touch_report(void);

#endif
