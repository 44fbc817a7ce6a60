/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/archive/lookup.h"

#include <stdlib.h>
#include <string.h>

#include "lib/archive/reader.h"

#define NOWHERE ((struct scap_archive_extent){ UINT32_MAX, 0 })

struct place {
	uint32_t id;
	size_t at; /* in the catalog */
	struct scap_archive_extent found;
};

struct lookup {
	sqlite3 *index;
	struct place *places; /* of the indexed segments, by id */
	size_t count;
	struct scap_archive_extent *extents;
	int code;
};

static int by_id(const void *a, const void *b)
{
	const struct place *first = a, *second = b;

	return (first->id > second->id) - (first->id < second->id);
}

static void take_posting(void *context, uint32_t id, struct scap_archive_extent extent)
{
	const struct lookup *lookup = context;
	struct place *place = bsearch(&(struct place){ .id = id }, lookup->places, lookup->count,
				      sizeof(*place), by_id);

	if (!place)
		return;
	place->found.first = SCAP_MIN(place->found.first, extent.first);
	place->found.last = SCAP_MAX(place->found.last, extent.last);
}

static void find(struct lookup *lookup, struct scap_archive_terms terms)
{
	if (lookup->code == SQLITE_OK)
		lookup->code = scap_archive_index_find(lookup->index, &terms, take_posting, lookup);
}

/* A packet must have one of the terms that have been looked up since the last call. */
static void narrow(struct lookup *lookup)
{
	for (struct place *place = lookup->places; place < lookup->places + lookup->count;
	     place++) {
		struct scap_archive_extent *extent = &lookup->extents[place->at];

		extent->first = SCAP_MAX(extent->first, place->found.first);
		extent->last = SCAP_MIN(extent->last, place->found.last);
		place->found = NOWHERE;
	}
}

static void require_any(struct lookup *lookup, const struct scap_endpoint *list, size_t count)
{
	for (size_t i = 0; i < count; i++)
		find(lookup, scap_archive_terms_of_endpoint(&list[i]));
	if (count)
		narrow(lookup);
}

/* The ports are left out, since a fragment that has come before its first is indexed without. */
static void require_hosts(struct lookup *lookup, const union scap_flow_key *tuple)
{
	for (int side = 0; side < 2; side++) {
		struct scap_endpoint host = { .ip_version = tuple->ip_version,
					      .prefix = tuple->ip_version == 4 ? 32 : 128 };

		memcpy(host.address, tuple->address[side], sizeof(host.address));
		require_any(lookup, &host, 1);
	}
}

static void look_up(struct lookup *lookup, const struct selection *selection)
{
	require_any(lookup, selection->hosts.list, selection->hosts.count);
	require_any(lookup, selection->ports.list, selection->ports.count);
	if (selection->has_alert)
		require_hosts(lookup, &selection->alert.tuple);
	if (!selection->community_id)
		return;
	find(lookup, scap_archive_terms_of_id(selection->community_id));
	find(lookup, scap_archive_terms_of_id(NULL));
	narrow(lookup);
}

int lookup_extents(sqlite3 *index, const struct scap_archive_catalog *catalog,
		   const struct selection *selection, struct scap_archive_extent *extents)
{
	struct lookup lookup = { .index = index, .extents = extents };

	lookup.places = index ? calloc(catalog->count + 1, sizeof(*lookup.places)) : NULL;
	for (size_t i = 0; i < catalog->count; i++) {
		extents[i] = SCAP_ARCHIVE_EVERYWHERE;
		if (lookup.places && catalog->list[i].is_indexed)
			lookup.places[lookup.count++] =
				(struct place){ catalog->list[i].summary.id, i, NOWHERE };
	}
	if (lookup.count) {
		qsort(lookup.places, lookup.count, sizeof(*lookup.places), by_id);
		look_up(&lookup, selection);
	}
	for (size_t i = 0; lookup.code != SQLITE_OK && i < catalog->count; i++)
		extents[i] = SCAP_ARCHIVE_EVERYWHERE;
	free(lookup.places);
	return lookup.code;
}
