/* SPDX-License-Identifier: GPL-2.0-only */
/* All that the core takes from its surroundings: the kernel, eBPF or user space. */
#ifndef SCAP_CORE_PORT_H
#define SCAP_CORE_PORT_H

#ifdef __KERNEL__
#include <linux/string.h>
#include <linux/types.h>
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#endif

#define SCAP_INLINE static inline __attribute__((always_inline, unused))
#define SCAP_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define SCAP_MIN(a, b) ((a) < (b) ? (a) : (b))
#define SCAP_MAX(a, b) ((a) > (b) ? (a) : (b))

/* Without CAP_PERFMON the eBPF verifier follows wrong predictions round and round a loop. */
#ifdef __bpf__
#define SCAP_UNROLLED _Pragma("unroll")
#else
#define SCAP_UNROLLED
#endif

#define SCAP_NS_PER_MS 1000000ULL
#define SCAP_NS_PER_S 1000000000ULL

SCAP_INLINE uint16_t scap_get16(const uint8_t *at)
{
	return (uint16_t)(at[0] << 8 | at[1]);
}

SCAP_INLINE uint32_t scap_get32(const uint8_t *at)
{
	return (uint32_t)at[0] << 24 | (uint32_t)at[1] << 16 | (uint32_t)at[2] << 8 | at[3];
}

SCAP_INLINE void scap_put16(uint8_t *at, uint16_t value)
{
	at[0] = (uint8_t)(value >> 8);
	at[1] = (uint8_t)value;
}

SCAP_INLINE void scap_put32(uint8_t *at, uint32_t value)
{
	scap_put16(at, (uint16_t)(value >> 16));
	scap_put16(at + 2, (uint16_t)value);
}

#endif
