/* SPDX-License-Identifier: GPL-2.0-only */
#include "nonsense.h"

#include <linux/filter.h>
#include <string.h>

#include "core/packet.h"

#define MIB (1ULL << 20)
#define CODE_LEN 32
#define HEADERS_LEN 74

static _Thread_local uint64_t state;

void seed_random(uint64_t seed)
{
	state = seed;
}

/* SplitMix64. */
uint64_t any(void)
{
	uint64_t mixed = state += 0x9e3779b97f4a7c15;

	mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
	mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
	return mixed ^ mixed >> 31;
}

uint32_t below(uint32_t limit)
{
	return (uint32_t)(any() % limit);
}

bool one_in(uint32_t count)
{
	return below(count) == 0;
}

uint64_t edgy(void)
{
	switch (below(6)) {
	case 0:
		return any();
	case 1:
		return (1ULL << below(64)) + below(3) - 1;
	case 2:
		return (1ULL << 31) + below(3) - 1;
	case 3:
		return below(3000);
	default:
		return below(20) - 2ULL;
	}
}

/* Null, unmapped, not canonical, or the kernel's: never memory that a request could overwrite. */
void *bad_pointer(void)
{
	static const uintptr_t places[] = { 0, 1, 1ULL << 63, 0xffffffff81000000, UINTPTR_MAX };

	return (void *)places[below(5)]; /* NOLINT(performance-no-int-to-ptr): that is the point */
}

void sane_setup(struct scap_kmod_setup *setup, uint32_t mode, const char *interface)
{
	*setup = (struct scap_kmod_setup){
		.mode = mode,
		.flags = below(SCAP_KMOD_ALL_FLAGS + 1) & ~SCAP_KMOD_INJECTED,
		.memory = (mode == SCAP_KMOD_PACKETS ? MIB : 4 * MIB) + below(MIB),
		.overload_cutoff = below(10000),
		.link = one_in(8) ? SCAP_LINK_RAW : SCAP_LINK_ETHERNET,
		.base_threshold = below(1001),
		.max_connections = 1 + below(1U << below(13)),
		.queues = 1 + below(2),
		.chunk_size = 1 + below(1U << below(17)),
		.flush_ms = below(20),
		.idle_seconds = 1 + below(3),
	};
	setup->overlap = below(setup->chunk_size);
	snprintf(setup->interface, sizeof(setup->interface), "%s", interface);
}

void spoil_setup(struct scap_kmod_setup *setup)
{
	uint32_t *const fields[] = { &setup->mode,	     &setup->flags,    &setup->link,
				     &setup->base_threshold, &setup->queues,   &setup->chunk_size,
				     &setup->overlap,	     &setup->flush_ms, &setup->idle_seconds,
				     &setup->max_connections };

	*fields[below(sizeof(fields) / sizeof(*fields))] = (uint32_t)edgy();
	if (one_in(4))
		setup->memory = edgy();
	if (one_in(4))
		setup->overload_cutoff = (int64_t)edgy();
	if (one_in(8))
		memset(setup->interface, 'x', sizeof(setup->interface));
	memset(&setup->layout, (int)below(256), sizeof(setup->layout));
}

static void random_filter(struct scap_filter *filter, struct scap_instruction *code)
{
	uint32_t count = one_in(2) ? 1 + below(3) : 1 + below(CODE_LEN);

	for (uint32_t i = 0; i < count; i++)
		code[i] = (struct scap_instruction){ (uint16_t)(one_in(32) ? any() : below(0xb8)),
						     (uint8_t)(one_in(8) ? any() : below(3)),
						     (uint8_t)below(3), (uint32_t)edgy() };
	if (!one_in(4))
		code[count - 1] = (struct scap_instruction)BPF_STMT(BPF_RET | BPF_K, 1);
	*filter = (struct scap_filter){ one_in(64) ? bad_pointer() : code,
					one_in(64) ? (uint32_t)edgy() : count, below(2) };
}

static void random_classes(struct scap_classes *classes, struct scap_instruction *code,
			   uint32_t limit)
{
	classes->count = below(4);
	for (size_t i = 0; i < classes->count; i++) {
		random_filter(&classes->list[i].filter, code + i * CODE_LEN);
		classes->list[i].value = one_in(32) ? (int64_t)edgy() : below(limit);
	}
	if (one_in(32))
		classes->count = edgy();
}

void random_rules(struct scap_rules *rules)
{
	static _Thread_local struct scap_instruction code[3][4 * CODE_LEN];

	memset(rules, 0, sizeof(*rules));
	/* Most filters reject everything, and then nothing else is tried. */
	if (one_in(4))
		random_filter(&rules->filter, code[0]);
	random_classes(&rules->cutoffs, code[1], 100000);
	random_classes(&rules->priorities, code[2], SCAP_STREAM_PRIORITIES);
	rules->cutoff = one_in(2) ? -1 : (int32_t)edgy();
	for (int side = 0; side < 2; side++)
		rules->direction_cutoff[side] = one_in(4) ? (int32_t)edgy() : SCAP_UNSET;
	rules->priority = one_in(16) ? (uint32_t)edgy() : below(SCAP_STREAM_PRIORITIES);
	rules->policy = one_in(16) ? (uint32_t)edgy() : below(6);
	rules->subnet_count = one_in(16) ? (uint32_t)edgy() : below(4);
	for (int i = 0; i < 4; i++)
		rules->subnets[i] = (struct scap_subnet){
			.address = { 198, 18 },
			.ip_version = (uint8_t)(3 + below(4)),
			.bits = (uint8_t)below(132),
			.policy = (uint8_t)(one_in(32) ? any() : below(6)),
		};
}

void random_request(struct scap_request *request)
{
	request->changed = one_in(2) ? 1U << below(SCAP_SETTINGS) : (uint32_t)any();
	for (int i = 0; i < SCAP_SETTINGS; i++)
		request->value[i] = (int32_t)edgy();
}

void spoil_frame(struct frame *frame)
{
	while (one_in(3))
		frame->bytes[below(HEADERS_LEN)] = (uint8_t)edgy();
	if (one_in(16))
		frame->len = (uint16_t)below(frame->len + 1U);
}
