/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/coverage.h"

static const struct scap_explanation explanations[SCAP_REASONS] = {
	[SCAP_REASON_ON_WIRE] = { SCAP_COVERED, "on-wire",
				  "the literal is on the wire as written" },
	[SCAP_REASON_URI] = { SCAP_PARTLY_COVERED, "uri",
			      "missed if the URI is encoded or not in its normal form" },
	[SCAP_REASON_NORMALIZED] = { SCAP_PARTLY_COVERED, "normalized",
				     "missed if the engine has to normalize the buffer" },
	[SCAP_REASON_BODY] = { SCAP_PARTLY_COVERED, "body",
			       "missed if the body or file is compressed or encoded" },
	[SCAP_REASON_UNKNOWN_BUFFER] = { SCAP_PARTLY_COVERED, "unknown-buffer",
					 "the buffer may not be on the wire as written" },
	[SCAP_REASON_WEAK] = { SCAP_PARTLY_COVERED, "weak",
			       "the literal is so ordinary that it may be demoted" },
	[SCAP_REASON_NO_CONTENT] = { SCAP_NOT_COVERED, "no-content", "the rule has no content" },
	[SCAP_REASON_NEGATED] = { SCAP_NOT_COVERED, "negated", "every content is negated" },
	[SCAP_REASON_PCRE] = { SCAP_NOT_COVERED, "pcre", "only a regular expression has to match" },
	[SCAP_REASON_PACKET_HEADER] = { SCAP_NOT_COVERED, "packet-header",
					"the content is in a packet header, which is not scanned" },
	[SCAP_REASON_SHORT] = { SCAP_NOT_COVERED, "short",
				"no content has 4 bytes in a row that are on the wire" },
	[SCAP_REASON_COMMON] = { SCAP_NOT_COVERED, "common",
				 "ordinary traffic is full of the contents" },
	[SCAP_REASON_DECODED] = { SCAP_NOT_COVERED, "decoded",
				  "the content appears only after decoding or hashing" },
	[SCAP_REASON_SILENT] = { SCAP_NOT_NEEDED, "noalert",
				 "the rule raises no alert and sets nothing for another" },
	[SCAP_REASON_SYNTAX] = { SCAP_NOT_PARSED, "syntax", "the rule cannot be parsed" },
};

const struct scap_explanation *scap_coverage_explain(enum scap_reason reason)
{
	return &explanations[reason];
}
