/* SPDX-License-Identifier: GPL-2.0-only */
/* Frames that a test hands to a program: each follows its length, in two bytes of host order. */
#ifndef SCAP_TESTS_KMOD_FRAMES_H
#define SCAP_TESTS_KMOD_FRAMES_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct frame {
	uint16_t len;
	uint8_t bytes[2048];
};

static inline bool read_frame(FILE *file, struct frame *frame)
{
	return fread(&frame->len, sizeof(frame->len), 1, file) == 1 &&
	       frame->len <= sizeof(frame->bytes) && fread(frame->bytes, frame->len, 1, file) == 1;
}

#endif
