/* SPDX-License-Identifier: GPL-2.0-only */
/* The XDP program: drops cut and bypassed flows' packets in the driver, for the whole host. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "core/cut_entry.h"

#define SCAP_CONTEXT struct xdp_md
typedef SCAP_CONTEXT scap_wire_t;

SCAP_INLINE bool scap_wire_read(scap_wire_t *wire, uint32_t at, void *to, uint32_t len)
{
	/* Or the verifier would demand CAP_PERFMON, as for a read of uninitialized stack. */
	__builtin_memset(to, 0, len);
	return bpf_xdp_load_bytes(wire, at, to, len) == 0;
}

#include "core/layers.h"
#include "lib/source/cut_hook.bpf.h"

__attribute__((noinline)) uint32_t scap_find(struct xdp_md *wire, struct scap_cursor *cursor)
{
	struct scap_cut_table *table = scap_hook_table();

	if (!table || !cursor)
		return SCAP_CUT_SLOTS;
	scap_layers_begin(wire, cursor, table->link, &table->dialect,
			  (uint32_t)bpf_xdp_get_buff_len(wire));
	scap_hook_decode(wire, cursor, &table->dialect, false);
	return scap_cut_table_find(table, &cursor->packet);
}

/* With frags, drivers accept it at a jumbo MTU too. */
SEC("xdp.frags")
int scap_main(struct xdp_md *frame)
{
	return scap_hook_drops(frame) ? XDP_DROP : XDP_PASS;
}
