/* SPDX-License-Identifier: GPL-2.0-only */
/* pcap_setfilter: fits code that libpcap compiled for the kernel to the feed's frames. */
#include <linux/filter.h>
#include <stdlib.h>
#include <string.h>

#include "pcap-shim/capture.h"

static void *copy_code(const void *code, size_t count)
{
	void *copy = calloc(count, sizeof(struct bpf_insn));

	return copy ? memcpy(copy, code, count * sizeof(struct bpf_insn)) : NULL;
}

/*
 * For "vlan", libpcap asks the kernel whether it stripped a tag, and otherwise looks into the
 * frame. The feed puts tags back, so the answer is no. False for other questions to the kernel.
 */
static bool translate(struct scap_instruction *code, struct scap_filter *filter)
{
	for (struct scap_instruction *step = code; step < code + filter->count; step++) {
		int32_t offset = (int32_t)step->operand;

		if (BPF_CLASS(step->opcode) != BPF_LD || BPF_MODE(step->opcode) != BPF_ABS ||
		    offset >= 0)
			continue;
		if (offset != SKF_AD_OFF + SKF_AD_VLAN_TAG_PRESENT &&
		    offset != SKF_AD_OFF + SKF_AD_VLAN_TAG)
			return false;
		*step = (struct scap_instruction){ .opcode = BPF_LD | BPF_IMM };
		filter->mentions_vlan = true;
	}
	return true;
}

static bool install(struct shim_capture *capture, const struct bpf_program *program)
{
	struct bpf_insn *kept = copy_code(program->bf_insns, program->bf_len);
	struct scap_instruction *code = copy_code(program->bf_insns, program->bf_len);
	struct scap_filter filter = { .code = code, .count = program->bf_len };
	bool suits = code && translate(code, &filter);

	if (!kept || !code || (suits && !scap_feed_set_code(capture->feed, &filter))) {
		free(kept);
		free(code);
		return false;
	}
	free(capture->program.bf_insns);
	capture->program = (struct bpf_program){ program->bf_len, kept };
	if (suits) {
		free((void *)capture->filter.code);
		capture->filter = filter;
	} else {
		free(code);
		shim_hand_over(capture, "a filter that only the kernel can run");
	}
	return true;
}

SHIM_EXPORT int pcap_setfilter(pcap_t *pcap, struct bpf_program *program)
{
	struct shim_capture *capture = shim_find_served(pcap);
	bool installed, theirs;

	if (!capture || !program || capture->state == SHIM_FAILED)
		return shim_real()->pcap_setfilter(pcap, program);
	if (!bpf_validate(program->bf_insns, (int)program->bf_len))
		return shim_fail(pcap, "BPF program is not valid");
	if (!shim_lock(capture))
		return shim_fail(pcap, "scap: cannot set a filter in this signal handler");
	installed = !capture->feed || install(capture, program);
	theirs = capture->state == SHIM_DRAINING || capture->state == SHIM_STOCK;
	shim_unlock(capture);
	if (!installed)
		return shim_fail(pcap, "out of memory");
	return theirs ? shim_real()->pcap_setfilter(pcap, program) : 0;
}
