/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/base/expression.h"

#include <pcap/pcap.h>
#include <string.h>

#define MAX_SNAPLEN 262144

_Static_assert(sizeof(struct scap_instruction) == sizeof(struct bpf_insn), "instructions differ");

bool scap_expression_compile(struct scap_filter *filter, const char *what, const char *text,
			     int datalink, struct scap_error *error)
{
	pcap_t *pcap = pcap_open_dead(datalink, MAX_SNAPLEN);
	struct bpf_program program;
	bool compiled;

	if (!pcap)
		return scap_fail(error, "out of memory");
	compiled = pcap_compile(pcap, &program, text, 1, PCAP_NETMASK_UNKNOWN) == 0;
	if (compiled) {
		scap_expression_free(filter);
		*filter = (struct scap_filter){ (const struct scap_instruction *)program.bf_insns,
						program.bf_len, strstr(text, "vlan") != NULL };
	} else {
		scap_fail(error, "bad %s \"%.120s\": %s", what, text, pcap_geterr(pcap));
	}
	pcap_close(pcap);
	return compiled;
}

void scap_expression_free(struct scap_filter *filter)
{
	struct bpf_program program = { filter->count, (struct bpf_insn *)filter->code };

	pcap_freecode(&program);
	*filter = (struct scap_filter){ 0 };
}

bool scap_expression_add_class(struct scap_classes *classes, int value, const char *what,
			       const char *text, int datalink, struct scap_error *error)
{
	if (!scap_expression_compile(&classes->list[classes->count].filter, what, text, datalink,
				     error))
		return false;
	classes->list[classes->count++].value = value;
	return true;
}

static void free_classes(struct scap_classes *classes)
{
	while (classes->count)
		scap_expression_free(&classes->list[--classes->count].filter);
}

void scap_expression_free_rules(struct scap_rules *rules)
{
	scap_expression_free(&rules->filter);
	free_classes(&rules->cutoffs);
	free_classes(&rules->priorities);
}
