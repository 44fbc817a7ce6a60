/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads SCAP_OPTIONS, and refuses what a libpcap program could not live with. */
#include <errno.h>
#include <stdlib.h>

#include "pcap-shim/capture.h"

#define VARIABLE "SCAP_OPTIONS"

static bool suit_a_program(const struct scap_options *options, struct scap_error *error)
{
	if (options->deliver == SCAP_DELIVER_AUTO || options->deliver == SCAP_DELIVER_STREAMS)
		return scap_fail(error, "option deliver must be packets or grouped: "
					"a libpcap program gets no merged segments");
	if (options->engine_timeout_ms)
		return scap_fail(error, "option engine-timeout does not apply: it is for Snort");
	if (options->threads > 1)
		return scap_fail(error, "option threads must be 1: a handle has one reader");
	if (options->interface)
		return scap_fail(error, "option interface does not apply: the program names it");
	if (options->bpf_filter)
		return scap_fail(error, "option bpf-filter does not apply: the program sets it");
	return true;
}

bool shim_read_options(struct scap_options *options, struct scap_error *error)
{
	/* Whoever starts a set-user-id program must not choose the files that it writes. */
	const char *text = secure_getenv(VARIABLE);
	struct scap_error why;

	scap_options_init(options);
	options->deliver = SCAP_DELIVER_PACKETS;
	options->host.verbatim = true;
	/* There is no telling whether the program joins what is in a tunnel with what is not. */
	options->host.dialect.omits = SCAP_OMIT_TUNNEL_DEPTH | SCAP_OMIT_CARRIER_VLANS;
	options->host.program = program_invocation_short_name;
	options->host.transient = true;
	if (scap_options_parse(options, text ? text : "", &why) && suit_a_program(options, &why))
		return true;
	scap_options_free(options);
	return scap_fail(error, VARIABLE ": %s", why.text);
}
