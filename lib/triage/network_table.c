/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/network_table.h"

#include <stdlib.h>

#include "core/port.h"
#include "lib/triage/growth.h"

/* A network is wide if it is larger than a /24 of IPv4 or a /48 of IPv6. */
#define NARROW_IPV4_BITS 8
#define NARROW_IPV6_BITS 80

/* Bounds the work for one address. One that more entries hold is at least demoted. */
#define MAX_FOUND 16

#define IPV4_BUCKETS (1U << 16)
#define NO_ENTRY UINT32_MAX

struct scap_network_entry {
	scap_address_number first;
	uint32_t rule;
	uint32_t parent; /* the last entry of the smallest network around this one */
	uint8_t host_bits;
	uint8_t sides;
	bool excluded;
	bool repeats; /* the entry before it is of the same network */
};

struct scap_network_rule {
	struct scap_scope scope;
	uint8_t sides;
	bool is_either;
};

/* The entries that hold one address, the narrowest first. */
struct found {
	const struct scap_network_entry *entries[MAX_FOUND];
	unsigned int count;
};

static bool holds(const struct scap_network_entry *entry, scap_address_number address)
{
	return (address & ~scap_host_mask(entry->host_bits)) == entry->first;
}

static bool is_narrow(const struct scap_network_entry *entry)
{
	return entry->host_bits <=
	       (scap_address_is_ipv4(entry->first) ? NARROW_IPV4_BITS : NARROW_IPV6_BITS);
}

/* The size of the largest network that begins the range. */
static uint8_t first_host_bits(struct scap_address_range range)
{
	uint8_t bits = 0;

	while (bits < 128 && !(range.first >> bits & 1) &&
	       (range.first | scap_host_mask(bits + 1U)) <= range.last)
		bits++;
	return bits;
}

/* A range is divided into networks, since two of these are either apart or one within the other. */
bool scap_network_table_add(struct scap_network_table *table, struct scap_address_range range,
			    uint8_t sides, bool excluded)
{
	while (table->count < SCAP_MAX_NETWORKS) {
		struct scap_network_entry *entries =
			scap_grow(table->entries, table->count, &table->capacity, sizeof(*entries));
		uint8_t bits = first_host_bits(range);

		if (!entries) {
			table->out_of_memory = true;
			break;
		}
		table->entries = entries;
		entries[table->count++] = (struct scap_network_entry){
			.first = range.first,
			.rule = (uint32_t)table->rule_count,
			.host_bits = bits,
			.sides = sides,
			.excluded = excluded,
		};
		range.first |= scap_host_mask(bits);
		if (range.first++ == range.last)
			return true;
	}
	return false;
}

void scap_network_table_commit(struct scap_network_table *table, const struct scap_scope *scope,
			       uint8_t sides, bool is_either)
{
	struct scap_network_rule *rules =
		scap_grow(table->rules, table->rule_count, &table->rule_capacity, sizeof(*rules));

	if (!rules) {
		table->out_of_memory = true;
		return;
	}
	table->rules = rules;
	rules[table->rule_count++] = (struct scap_network_rule){ *scope, sides, is_either };
}

bool scap_network_table_has_narrow(const struct scap_network_table *table, size_t from)
{
	for (size_t i = from; i < table->count; i++)
		if (!table->entries[i].excluded && is_narrow(&table->entries[i]))
			return true;
	return false;
}

static int compare_entries(const void *one, const void *other)
{
	const struct scap_network_entry *a = one, *b = other;

	if (a->first != b->first)
		return a->first < b->first ? -1 : 1;
	if (a->host_bits != b->host_bits)
		return b->host_bits - a->host_bits;
	return (a->rule > b->rule) - (a->rule < b->rule);
}

/* The entry itself if it holds the address, or else the nearest around it that does. */
static uint32_t climb(const struct scap_network_table *table, uint32_t at,
		      scap_address_number address)
{
	while (at != NO_ENTRY && !holds(&table->entries[at], address))
		at = table->entries[at].parent;
	return at;
}

bool scap_network_table_seal(struct scap_network_table *table)
{
	struct scap_network_entry *entries = table->entries;
	uint32_t at = 0;

	if (table->out_of_memory || !table->count)
		return !table->out_of_memory;
	table->ipv4_index = calloc(IPV4_BUCKETS + 1, sizeof(*table->ipv4_index));
	if (!table->ipv4_index)
		return false;
	qsort(entries, table->count, sizeof(*entries), compare_entries);
	entries[0].parent = NO_ENTRY;
	for (uint32_t i = 1; i < table->count; i++) {
		entries[i].repeats = entries[i].first == entries[i - 1].first &&
				     entries[i].host_bits == entries[i - 1].host_bits;
		entries[i].parent = entries[i].repeats ? entries[i - 1].parent :
							 climb(table, i - 1, entries[i].first);
	}
	for (uint64_t bucket = 0; bucket <= IPV4_BUCKETS; bucket++) {
		while (at < table->count && entries[at].first < SCAP_MAPPED_IPV4 + (bucket << 16))
			at++;
		table->ipv4_index[bucket] = at;
	}
	return true;
}

static void look_up(const struct scap_network_table *table, scap_address_number address,
		    struct found *found)
{
	uint32_t low = 0, high = (uint32_t)table->count, at;

	if (scap_address_is_ipv4(address)) {
		low = table->ipv4_index[(uint32_t)address >> 16];
		high = table->ipv4_index[((uint32_t)address >> 16) + 1];
	}
	while (low < high) {
		uint32_t middle = (low + high) / 2;

		if (table->entries[middle].first <= address)
			low = middle + 1;
		else
			high = middle;
	}
	at = climb(table, low ? low - 1 : NO_ENTRY, address);
	for (found->count = 0; at != NO_ENTRY && found->count < MAX_FOUND;) {
		found->entries[found->count++] = &table->entries[at];
		at = table->entries[at].repeats ? at - 1 : table->entries[at].parent;
	}
}

/* The narrowest entry by which one side of a rule takes in the address, or NULL. */
static const struct scap_network_entry *admitting(const struct found *found, uint32_t rule,
						  uint8_t side)
{
	const struct scap_network_entry *narrowest = NULL;

	for (unsigned int i = found->count; i--;) {
		if (found->entries[i]->rule != rule || !(found->entries[i]->sides & side))
			continue;
		if (found->entries[i]->excluded)
			return NULL;
		narrowest = found->entries[i];
	}
	return narrowest;
}

/* For packets from the first address to the second. Returns the entry that says most, or NULL. */
static const struct scap_network_entry *fitting(const struct scap_network_table *table, uint32_t id,
						const struct scap_subject *subject,
						const struct found *from, const struct found *to)
{
	const struct scap_network_rule *rule = &table->rules[id];
	const struct scap_network_entry *source = admitting(from, id, SCAP_SOURCE);
	const struct scap_network_entry *destination = admitting(to, id, SCAP_DESTINATION);
	uint8_t sides = (source ? SCAP_SOURCE : 0) | (destination ? SCAP_DESTINATION : 0);
	struct scap_subject packet = *subject;

	/* With <>, the side that has the address may be the client or the server. */
	packet.client_is_known &= !rule->scope.reversible;
	if ((rule->is_either ? !sides : sides != rule->sides) ||
	    !scap_scope_fits(&rule->scope, &packet))
		return NULL;
	return source && (!destination || is_narrow(source)) ? source : destination;
}

/* The best fit among the rules that name the address at one end. If rare, it sets the network. */
static enum scap_hit fit_end(const struct scap_network_table *table,
			     const struct scap_subject *subject, const struct found found[2],
			     int end, scap_address_number *network)
{
	struct scap_subject subjects[2] = { *subject, scap_subject_reversed(subject) };
	enum scap_hit best = found[end].count == MAX_FOUND ? SCAP_HIT_DEMOTED : SCAP_HIT_NONE;

	for (unsigned int i = 0; i < found[end].count; i++) {
		for (int way = 0; way < 2; way++) {
			const struct scap_network_entry *entry =
				fitting(table, found[end].entries[i]->rule, &subjects[way],
					&found[way], &found[!way]);

			if (entry && is_narrow(entry)) {
				*network = entry->first;
				return SCAP_HIT_RARE;
			}
			if (entry)
				best = SCAP_HIT_DEMOTED;
		}
	}
	return best;
}

struct scap_network_fit scap_network_table_find(const struct scap_network_table *table,
						const struct scap_subject *subject,
						scap_address_number source,
						scap_address_number destination)
{
	struct scap_network_fit fit = { .hit = SCAP_HIT_NONE };
	struct found found[2];

	if (!table->count)
		return fit;
	look_up(table, source, &found[0]);
	look_up(table, destination, &found[1]);
	for (int end = 0; end < 2; end++) {
		enum scap_hit hit = fit_end(table, subject, found, end, &fit.networks[fit.count]);

		fit.hit = SCAP_MAX(fit.hit, hit);
		if (hit == SCAP_HIT_RARE && (!fit.count || fit.networks[0] != fit.networks[1]))
			fit.count++;
	}
	return fit;
}

void scap_network_table_free(struct scap_network_table *table)
{
	free(table->ipv4_index);
	free(table->rules);
	free(table->entries);
	*table = (struct scap_network_table){ 0 };
}
