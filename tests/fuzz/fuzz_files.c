/* SPDX-License-Identifier: GPL-2.0-only */
/* A file as a capture, plain or gzipped, and as what scapctl reads: statistics and a ledger. */
#include <string.h>

#include "daq-scap/framing.h"
#include "lib/source/strays.h"
#include "tests/fuzz/fuzz.h"
#include "tools/ctl/commands.h"
#include "tools/ledger/runs.h"
#include "tools/records/files.h"
#include "tools/status/sensors.h"

#define BATCH 8

/* A few bytes of gzip can stand for a million empty packets. */
#define MOST_BATCHES 1000

int ctl_misuse(void)
{
	abort();
}

static void as_capture(const char *path)
{
	static uint8_t framed[SCAP_FRAMING_MAX_LEN];
	struct scap_error error;
	struct scap_source *source = scap_strays_mark(
		scap_file_open(&(struct scap_source_config){ 0 }, path, &error), &error);
	struct scap_frame frames[BATCH];
	int count = 1;

	if (!source)
		return;
	for (int batch = 0; count > 0 && batch < MOST_BATCHES; batch++) {
		count = source->ops->read(source, 0, frames, BATCH, 0, &error);
		for (int i = 0; i < count; i++) {
			struct scap_packet packet;

			fuzz_touch(frames[i].data, frames[i].captured_len);
			scap_decode(&source->decoder, frames[i].data, frames[i].captured_len,
				    frames[i].wire_len, &packet);
			if (scap_framing_is_needed(source->decoder.link))
				scap_framing_apply(source->decoder.link, &frames[i], framed);
		}
	}
	source->ops->close(source);
}

static void take_record(json_t *record, void *context)
{
	struct question question = { .selection.until = 1e10,
				     .json = record_flag(record, "running") };
	struct run run = { .line = record, .id = record_count(record, "run") };
	struct runs runs = { .list = &run, .count = 1 };
	struct sensor sensor = { .path = context, .stats = record };

	sensor_print(&sensor, record, 24);
	answer_flow(&question, record);
	runs_count_record(&runs, record);
	runs_answer(&runs, &question);
	answer_conclude(&question);
}

static void read_alert(const uint8_t *data, size_t size)
{
	char *line = fuzz_text(data, size);
	struct alert alert;

	if (alert_of_line(line, &alert))
		REQUIRE(alert.message_at <= strlen(line));
	free(line);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *path = fuzz_file(data, size);

	if (size && data[0] == '{')
		ledger_read_file(path, &(struct reading){ .take = take_record, .context = path });
	else
		as_capture(path);
	read_alert(data, size);
	return 0;
}
