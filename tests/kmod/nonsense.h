/* SPDX-License-Identifier: GPL-2.0-only */
/* Seeded arguments for the module's requests: near enough to sane that many are accepted. */
#ifndef SCAP_TESTS_KMOD_NONSENSE_H
#define SCAP_TESTS_KMOD_NONSENSE_H

#include "frames.h"
#include "kmod/abi.h"

/* Each thread has its own sequence. */
void seed_random(uint64_t seed);
uint64_t any(void);
uint32_t below(uint32_t limit);
bool one_in(uint32_t count);

/* A small number, a power of two or its neighbour, or anything. */
uint64_t edgy(void);

void *bad_pointer(void);
void sane_setup(struct scap_kmod_setup *setup, uint32_t mode, const char *interface);
void spoil_setup(struct scap_kmod_setup *setup);
void random_rules(struct scap_rules *rules);
void random_request(struct scap_request *request);
void spoil_frame(struct frame *frame);

#endif
