/* SPDX-License-Identifier: GPL-2.0-only */
/* The task of scapctl fleet measure: a line for each interval, and for each sampled packet. */
#include <openssl/crypto.h>
#include <string.h>
#include <xxhash.h>

#include "tools/agent/watch.h"
#include "tools/archive/headers.h"

#define MOST_SAMPLES_PER_INTERVAL 1000
#define MOST_GAPS 256

struct measurement {
	uint64_t interval_ms, one_in;
	uint8_t text[FLEET_MOST_SEARCH];
	size_t text_len;

	uint64_t number; /* of the interval */
	struct tally {
		uint64_t packets, bytes, matches, samples;
	} tally;
	/* An archive tells of its gaps ahead of the packets around them. */
	struct known_gap {
		uint64_t start_ns, end_ns;
		const char *cause;
	} gaps[MOST_GAPS];
	size_t gap_count;
	const char *missing; /* the cause of any gap so far */
};

static uint64_t start_of(const struct traffic *traffic, uint64_t number)
{
	const struct measurement *measurement = traffic->context;

	return traffic->from_ns + number * measurement->interval_ms * SCAP_NS_PER_MS;
}

static void note_gap(struct traffic *traffic, uint64_t start_ns, uint64_t end_ns, const char *cause)
{
	struct measurement *measurement = traffic->context;
	struct known_gap *last = &measurement->gaps[MOST_GAPS - 1];

	measurement->missing = cause;
	if (measurement->gap_count < MOST_GAPS)
		measurement->gaps[measurement->gap_count++] =
			(struct known_gap){ start_ns, end_ns, cause };
	else
		*last = (struct known_gap){ SCAP_MIN(last->start_ns, start_ns),
					    SCAP_MAX(last->end_ns, end_ns), cause };
}

/* Returns the cause of one that began before this time, and forgets those that have ended. */
static const char *take_gaps(struct measurement *measurement, uint64_t end_ns)
{
	const char *cause = NULL;
	size_t kept = 0;

	for (size_t i = 0; i < measurement->gap_count; i++) {
		if (measurement->gaps[i].start_ns < end_ns)
			cause = measurement->gaps[i].cause;
		if (measurement->gaps[i].end_ns >= end_ns)
			measurement->gaps[kept++] = measurement->gaps[i];
	}
	measurement->gap_count = kept;
	return cause;
}

static json_t *number_if(bool is_asked, uint64_t number)
{
	return is_asked ? json_integer((json_int_t)number) : NULL;
}

static void end_interval(struct traffic *traffic, uint64_t end_ns)
{
	struct measurement *measurement = traffic->context;
	const struct tally *tally = &measurement->tally;

	record_put_new(json_pack("{ss,sI,sf,sf,sI,sI,so*,so*,ss*}", "type", "interval", "number",
				 (json_int_t)measurement->number, "start",
				 (double)start_of(traffic, measurement->number) / SCAP_NS_PER_S,
				 "end", (double)end_ns / SCAP_NS_PER_S, "packets",
				 (json_int_t)tally->packets, "bytes", (json_int_t)tally->bytes,
				 "matches", number_if(measurement->text_len, tally->matches),
				 "samples", number_if(measurement->one_in, tally->samples),
				 "missing", take_gaps(measurement, end_ns)));
	measurement->tally = (struct tally){ 0 };
	measurement->number++;
}

static void end_intervals(struct traffic *traffic)
{
	const struct measurement *measurement = traffic->context;

	while (start_of(traffic, measurement->number + 1) <= traffic->passed_ns)
		end_interval(traffic, start_of(traffic, measurement->number + 1));
}

static bool has_text(const struct measurement *measurement, const struct scap_frame *frame,
		     const struct scap_packet *packet)
{
	uint32_t end = SCAP_MIN(packet->end_at, frame->captured_len), at = 0;

	if (packet->flags & SCAP_PACKET_FLOW)
		at = packet->payload_at;
	else if (packet->flags & SCAP_PACKET_HOSTS)
		at = headers_ip_end(frame, packet);
	return at < end &&
	       memmem(frame->data + at, end - at, measurement->text, measurement->text_len);
}

/* The choice is by content, so every sensor that a packet passes makes the same one. */
static void sample(struct measurement *measurement, const struct scap_frame *frame,
		   const struct scap_packet *packet)
{
	union scap_flow_key key = traffic_direction(packet);
	uint64_t hash = XXH3_64bits_withSeed(&key, sizeof(key), traffic_mark(frame, packet));
	json_t *record;

	if (hash % measurement->one_in || ++measurement->tally.samples > MOST_SAMPLES_PER_INTERVAL)
		return;
	record = tuple_to_record(&key);
	json_object_update_new(record,
			       json_pack("{ss,sf,sI,so}", "type", "sample", "time",
					 (double)frame->time_ns / SCAP_NS_PER_S, "bytes",
					 (json_int_t)frame->wire_len, "id",
					 json_sprintf("%016llx", (unsigned long long)hash)));
	record_put_new(record);
}

static bool count_packet(struct traffic *traffic, const struct scap_frame *frame,
			 const struct scap_packet *packet)
{
	struct measurement *measurement = traffic->context;

	end_intervals(traffic);
	measurement->tally.packets++;
	measurement->tally.bytes += frame->wire_len;
	if (measurement->text_len && !has_text(measurement, frame, packet))
		return true;
	measurement->tally.matches++;
	if (measurement->one_in && packet->flags & SCAP_PACKET_HOSTS)
		sample(measurement, frame, packet);
	return true;
}

static bool read_functions(struct measurement *measurement, const json_t *request)
{
	const char *search = "";

	return request_read_number(request, "interval_ms", FLEET_LEAST_INTERVAL_MS,
				   FLEET_MOST_WATCH_MS, &measurement->interval_ms) &&
	       request_read_number(request, "sample", 1, UINT32_MAX, &measurement->one_in) &&
	       request_read_text(request, "search_hex", &search) &&
	       (OPENSSL_hexstr2buf_ex(measurement->text, sizeof(measurement->text),
				      &measurement->text_len, search, '\0') ||
		ctl_say("bad request: search_hex must be up to %d bytes in hexadecimal",
			FLEET_MOST_SEARCH));
}

json_t *task_measure(const struct order *order)
{
	static const struct traffic_sink sink = { count_packet, note_gap, end_intervals };
	struct measurement measurement = { .interval_ms = FLEET_DEFAULT_INTERVAL_MS };
	struct traffic traffic = { .sink = &sink, .context = &measurement };
	json_t *result;

	if (!read_functions(&measurement, order->request) || !watch_run(&traffic, order))
		return NULL;
	end_intervals(&traffic);
	if (traffic.passed_ns > start_of(&traffic, measurement.number) || measurement.tally.packets)
		end_interval(&traffic, traffic.passed_ns);
	result = watch_conclude(&traffic, order);
	json_object_update_new(result, json_pack("{ss*}", "missing", measurement.missing));
	return result;
}
