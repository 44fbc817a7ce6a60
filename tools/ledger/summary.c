/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/ledger/summary.h"

#include <stdlib.h>
#include <string.h>

#include "core/port.h"

/* A scan has a host or a service for each flow. Those past this many are added up as one. */
#define MOST_ROWS 100000
#define OTHERS "others"
#define MOST_SHOWN 20

static void add_count(json_t *row, const char *key, unsigned long long count)
{
	json_object_set_new(row, key, json_integer((json_int_t)(record_count(row, key) + count)));
}

static void add(json_t **table, const char *type, const char *name, unsigned long long bytes,
		unsigned long long late_bytes)
{
	json_t *row;

	*table = *table ?: json_object();
	if (!json_object_get(*table, name) && json_object_size(*table) >= MOST_ROWS)
		name = OTHERS;
	if (!json_object_get(*table, name))
		json_object_set_new(*table, name,
				    json_pack("{si,ss,ss}", "version", CTL_FORMAT_VERSION, "type",
					      type, type, name));
	row = json_object_get(*table, name);
	add_count(row, "flows", 1);
	add_count(row, "bytes", bytes);
	add_count(row, "late_bytes", late_bytes);
}

void summary_add(struct summary *summary, const json_t *record, unsigned long long bytes,
		 unsigned long long late_bytes)
{
	const char *client = record_text(record, "src_ip"), *server = record_text(record, "dst_ip");

	add(&summary->hosts, "host", client, bytes, late_bytes);
	if (strcmp(client, server) != 0)
		add(&summary->hosts, "host", server, bytes, late_bytes);
	add(&summary->services, "service", record_name_service(record).text, bytes, late_bytes);
}

static int by_size(const void *a, const void *b)
{
	static const char *const keys[] = { "bytes", "late_bytes", "flows" };

	for (size_t i = 0; i < SCAP_COUNT_OF(keys); i++) {
		unsigned long long first = record_count(*(json_t *const *)a, keys[i]);
		unsigned long long second = record_count(*(json_t *const *)b, keys[i]);

		if (first != second)
			return first < second ? 1 : -1;
	}
	return 0;
}

static void print_rows(const char *type, json_t *const *rows, size_t count)
{
	ctl_print("%-39s  %8s  %12s  %12s", type, "flows", "uninspected", "later");
	for (size_t i = 0; i < SCAP_MIN(count, MOST_SHOWN); i++)
		ctl_print("%-39.46s  %8llu  %12s  %12s", record_text(rows[i], type),
			  record_count(rows[i], "flows"),
			  ctl_size(record_count(rows[i], "bytes")).text,
			  ctl_size(record_count(rows[i], "late_bytes")).text);
	if (count > MOST_SHOWN)
		ctl_print("and %zu more, which --json lists", count - MOST_SHOWN);
	putchar('\n');
}

static void finish(json_t *table, const char *type, bool json)
{
	static json_t *rows[MOST_ROWS + 1];
	const char *name;
	size_t count = 0;
	json_t *row;

	json_object_foreach (table, name, row)
		rows[count++] = row;
	qsort(rows, count, sizeof(json_t *), by_size);
	for (size_t i = 0; json && i < count; i++)
		record_put(rows[i]);
	if (!json && count)
		print_rows(type, rows, count);
	json_decref(table);
}

void summary_finish(struct summary *summary, bool json)
{
	finish(summary->hosts, "host", json);
	finish(summary->services, "service", json);
	*summary = (struct summary){ 0 };
}
