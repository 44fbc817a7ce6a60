/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/broker/flow_count.h"

#include <string.h>

#define MOST_COUNT ((json_int_t)1 << 43)

json_t *flow_count_name(const struct flow_count *count)
{
	json_t *record = tuple_to_record(&count->key);

	if (flow_count_is_of_fragments(count))
		json_object_set_new(record, "fragments", json_true());
	return record;
}

json_t *flow_count_to_record(const struct flow_count *count)
{
	json_t *record = flow_count_name(count);

	json_object_set_new(record, "count",
			    json_pack("[IIIIIIIIIibbb]", (json_int_t)count->start_ns,
				      (json_int_t)count->end_ns, (json_int_t)count->mark,
				      (json_int_t)count->packets,
				      (json_int_t)count->payload_packets, (json_int_t)count->bytes,
				      (json_int_t)count->repeats, (json_int_t)count->smallest,
				      (json_int_t)count->largest, count->ttl, count->opens,
				      count->has_ended, count->is_merged));
	return record;
}

static bool is_count(json_int_t number)
{
	return number >= 0 && number <= MOST_COUNT;
}

bool flow_count_from_record(struct flow_count *count, const json_t *record)
{
	json_int_t start, end, mark, packets, payload_packets, bytes, repeats, smallest, largest;
	int ttl, opens, has_ended, is_merged;

	if (json_unpack(json_object_get(record, "count"), "[IIIIIIIIIibbb]", &start, &end, &mark,
			&packets, &payload_packets, &bytes, &repeats, &smallest, &largest, &ttl,
			&opens, &has_ended, &is_merged) != 0 ||
	    start < 0 || start > end || end > (json_int_t)FLOW_LATEST_NS || !packets ||
	    !is_count(packets) || !is_count(payload_packets) || !is_count(bytes) ||
	    !is_count(repeats))
		return false;
	*count = (struct flow_count){
		.start_ns = (uint64_t)start,
		.end_ns = (uint64_t)end,
		.mark = (uint64_t)mark,
		.packets = (uint64_t)packets,
		.payload_packets = (uint64_t)payload_packets,
		.bytes = (uint64_t)bytes,
		.repeats = (uint64_t)repeats,
		.smallest = (uint32_t)smallest,
		.largest = (uint32_t)largest,
		.ttl = (uint8_t)ttl,
		.opens = opens,
		.has_ended = has_ended,
		.is_merged = is_merged,
	};
	if (!tuple_of_record(record, &count->key))
		return false;
	count->key.tunnel_id = record_flag(record, "fragments");
	return true;
}
