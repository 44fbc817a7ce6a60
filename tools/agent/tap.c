/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/agent/tap.h"

#include "lib/base/system.h"
#include "lib/source/source.h"
#include "tools/archive/gaps.h"
#include "tools/ctl/text.h"

#define RING_SIZE ((size_t)32 << 20)
#define BATCH 256
#define POLL_MS 100

/* The kernel has handed a packet over by this long after its arrival. */
#define RING_LAG_NS (SCAP_NS_PER_S / 4)

static void note_overflow(struct traffic *traffic, struct scap_span *lost)
{
	const struct scap_archive_gap gap = { .cause = SCAP_MISSED_RING };

	if (lost->packets)
		traffic->sink->miss(traffic, lost->start_ns, lost->end_ns, gap_cause_word(&gap));
	lost->packets = 0;
}

static bool read_ring(struct traffic *traffic, struct scap_source *source)
{
	struct scap_frame frames[BATCH];
	struct scap_error error;

	for (;;) {
		uint64_t asked_ns = scap_clock_ns(CLOCK_REALTIME);
		int count = source->ops->read(source, 0, frames, BATCH, POLL_MS, &error);

		if (count < 0)
			return ctl_say("%s", error.text);
		note_overflow(traffic, &source->losses[0].overflowed);
		for (int i = 0; i < count; i++)
			if (!traffic_offer(traffic, &frames[i], frames[i].time_ns))
				return true;
		if (!traffic_pass(traffic, count ? 0 : asked_ns - RING_LAG_NS))
			return true;
	}
}

bool tap_interface(struct traffic *traffic, const char *name)
{
	const struct scap_source_config config = { .name = name,
						   .backend = SCAP_BACKEND_AFPACKET,
						   .ring_size = RING_SIZE };
	struct scap_error error;
	struct scap_source *source = scap_afpacket_open(&config, &error);
	uint64_t late_ns;
	bool ok;

	if (!source)
		return ctl_say("it has no archive to read, and so its agent has to capture: %s",
			       error.text);
	ok = traffic_set_link(traffic, source->datalink) &&
	     (source->ops->start(source, &error) || ctl_say("%s", error.text));
	late_ns = scap_clock_ns(CLOCK_REALTIME) - traffic->from_ns;
	traffic->passed_ns = traffic->from_ns += late_ns;
	traffic->until_ns += late_ns;
	ok = ok && read_ring(traffic, source);
	source->ops->close(source);
	return ok;
}
