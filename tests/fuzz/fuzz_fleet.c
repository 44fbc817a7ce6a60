/* SPDX-License-Identifier: GPL-2.0-only */
/* What crosses a fleet's broker: an export's packets, flow counts, a selection; and credentials. */
#include <pcap/dlt.h>
#include <string.h>

#include "lib/archive/decoder.h"
#include "tests/fuzz/fuzz.h"
#include "tools/archive/headers.h"
#include "tools/broker/credentials.h"
#include "tools/broker/request.h"
#include "tools/fleet/anonymiser.h"
#include "tools/fleet/loss_compare.h"
#include "tools/fleet/packet_stream.h"

struct input {
	const uint8_t *data;
	size_t size;
};

static size_t read_input(void *context, void *buffer, size_t len)
{
	struct input *input = context;

	len = SCAP_MIN(len, input->size);
	memcpy(buffer, input->data, len);
	input->data += len;
	input->size -= len;
	return len;
}

static void anonymise(int datalink, struct scap_frame frame)
{
	static struct anonymiser anonymiser;
	uint32_t wire_len = frame.wire_len;
	uint8_t out[ANONYMISER_MOST_PACKET];

	REQUIRE(anonymiser.cipher ||
		anonymiser_open(&anonymiser, (uint8_t[ANONYMISER_KEY_BYTES]){ 1 }));
	if (anonymiser_rebuild(&anonymiser, datalink, &frame, out))
		REQUIRE(frame.captured_len <= sizeof(out) && frame.captured_len <= frame.wire_len &&
			frame.wire_len <= wire_len);
}

/* Cutting a frame to its headers may only shorten it, and zero some of its bytes. */
static void omit_payload(const uint8_t *data, uint32_t size)
{
	const struct scap_archive_origin origin = { .datalink = DLT_EN10MB,
						    .dialect = SCAP_USUAL_DIALECT };
	static struct scap_archive_decoder decoder;
	struct scap_frame frame = { .data = data, .captured_len = size, .wire_len = size };
	uint8_t copy[HEADERS_MOST];
	struct scap_packet packet;

	scap_archive_decoder_set(&decoder, &origin);
	scap_archive_decode(&decoder, &frame, &packet);
	headers_keep(&frame, &origin, &packet, copy);
	REQUIRE(frame.captured_len <= size);
	for (uint32_t at = 0; at < frame.captured_len; at++)
		REQUIRE(!frame.data[at] || frame.data[at] == data[at]);
}

static void as_packets(const uint8_t *data, size_t size)
{
	struct input input = { data, size };
	struct packet_stream stream = { .read = read_input, .context = &input };

	while (packet_stream_next(&stream)) {
		fuzz_touch(stream.frame.data, stream.frame.captured_len);
		anonymise(stream.datalinks[stream.interface], stream.frame);
	}
	packet_stream_free(&stream);
}

static void add_up(void *context, const struct loss_flow *flow)
{
	*(uint64_t *)context += flow->at[0].packets + flow->at[1].packets;
	REQUIRE(flow->lost <= flow->at[!flow->lacking].packets && !(flow->lost && flow->unknown));
}

/* Lines are by turns A's and B's, and each packet that was counted must be judged once. */
static void as_lines(char *text)
{
	static struct loss_counts counts;
	uint64_t counted = 0, judged = 0;
	struct selection selection;

	counts = (struct loss_counts){ 0 };
	for (int sensor = 0; text; sensor = !sensor) {
		json_t *record = json_loads(strsep(&text, "\n"), 0, NULL);

		if (json_object_get(record, "selection"))
			request_read_selection(record, &selection);
		else if (json_object_get(record, "filtered"))
			loss_counts_end(&counts, sensor, record);
		else
			loss_counts_add(&counts, sensor, record);
		json_decref(record);
	}
	for (size_t i = 0; i < counts.count; i++)
		counted += counts.list[i].flow.packets;
	REQUIRE(loss_counts_align(&counts));
	loss_compare(&counts, add_up, &judged);
	REQUIRE(judged == counted);
	loss_counts_free(&counts);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct credentials credentials;
	char *text = fuzz_text(data, size);
	struct scap_error error;

	as_packets(data, size);
	omit_payload(data, (uint32_t)size);
	anonymise(DLT_EN10MB, (struct scap_frame){ .data = data,
						   .captured_len = (uint32_t)size,
						   .wire_len = (uint32_t)size + 1400 });
	if (credentials_parse(&credentials, text, &error))
		REQUIRE(subject_is_name(credentials.name));
	as_lines(text);
	free(text);
	return 0;
}
