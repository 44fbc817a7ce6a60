/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the eBPF programs share. The includer has included core/layers.h, and
 * defined SCAP_CONTEXT as its struct, which the verifier does not recognize through a typedef.
 */
#ifndef SCAP_SOURCE_CUT_HOOK_BPF_H
#define SCAP_SOURCE_CUT_HOOK_BPF_H

/* Mapped into the process, so that adding a flow takes neither a system call nor a privilege. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(struct scap_cut_table));
} scap_cuts SEC(".maps");

/* Global, so that the verifier walks it once rather than once for each path of the loop. */
/* NOLINTNEXTLINE(misc-definitions-in-headers): each program includes this once */
__attribute__((noinline)) int scap_step(SCAP_CONTEXT *wire, struct scap_cursor *cursor,
					const struct scap_dialect *dialect)
{
	return cursor && dialect && scap_layers_step(wire, cursor, dialect);
}

SCAP_INLINE struct scap_cut_table *scap_hook_map(void)
{
	uint32_t only = 0;

	return bpf_map_lookup_elem(&scap_cuts, &only);
}

/* NULL while no flow is cut. */
SCAP_INLINE struct scap_cut_table *scap_hook_table(void)
{
	struct scap_cut_table *table = scap_hook_map();

	return table && table->entries ? table : NULL;
}

/* Goes on from a cursor that has begun, and may have counted a layer. */
SCAP_INLINE void scap_hook_decode(scap_wire_t *wire, struct scap_cursor *cursor,
				  const struct scap_dialect *dialect, bool has_one_layer)
{
	if (has_one_layer || scap_step(wire, cursor, dialect)) {
		SCAP_UNROLLED
		for (int layer = 1; layer < SCAP_MAX_LAYERS; layer++)
			if (!scap_step(wire, cursor, dialect))
				break;
	}
	scap_layers_end(cursor);
}

/*
 * The includer defines this: it decodes the frame, and returns its slot. It is global, so that the
 * verifier knows nothing of the cursor or the slot. Without CAP_PERFMON, Linux 6.1 refuses a narrow
 * write over a value that it knows on the stack, and an index whose bounds differ between paths.
 */
uint32_t scap_find(SCAP_CONTEXT *wire, struct scap_cursor *cursor);

SCAP_INLINE bool scap_hook_drops(SCAP_CONTEXT *wire)
{
	struct scap_cut_table *table = scap_hook_table();
	struct scap_cursor cursor;

	if (!table)
		return false;
	__builtin_memset(&cursor, 0, sizeof(cursor));
	return scap_cut_slot_drops(table, scap_find(wire, &cursor), &cursor.packet);
}

char LICENSE[] SEC("license") = "GPL";

#endif
