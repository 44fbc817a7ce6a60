/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/feed/tcp/syn_options.h"

enum { OPTION_END, OPTION_NOP, OPTION_MSS, OPTION_WINDOW_SCALE, OPTION_TIMESTAMPS = 8 };

struct scap_syn_options scap_syn_options_read(const uint8_t *frame,
					      const struct scap_packet *layout)
{
	struct scap_syn_options options = { .mss = SCAP_DEFAULT_MSS };
	const uint8_t *at = frame + layout->transport_at + SCAP_TCP_HEADER_LEN;
	const uint8_t *end = frame + layout->payload_at;
	uint32_t kinds_seen = 0;

	while (at < end && *at != OPTION_END) {
		int len = *at == OPTION_NOP ? 1 : at + 1 < end ? at[1] : 0;

		/* Engines differ over which of two equal options counts. */
		options.malformed =
			*at != OPTION_NOP && (len < 2 || len > end - at ||
					      (*at <= OPTION_TIMESTAMPS && kinds_seen >> *at & 1));
		kinds_seen |= (uint32_t)(*at <= OPTION_TIMESTAMPS) << *at % 32;
		if (options.malformed)
			break;
		if (*at == OPTION_MSS && len == 4)
			options.mss = scap_get16(at + 2);
		if (*at == OPTION_WINDOW_SCALE && len == 3)
			options.window_scale = at[2] <= SCAP_MAX_WINDOW_SHIFT ? at[2] + 1 : 1;
		if (*at == OPTION_TIMESTAMPS && len == 10)
			options.timestamp = scap_get32(at + 2);
		options.has_timestamps |= *at == OPTION_TIMESTAMPS;
		at += len;
	}
	return options;
}
