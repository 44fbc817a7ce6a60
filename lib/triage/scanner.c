/* SPDX-License-Identifier: GPL-2.0-only */
#include <limits.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "core/port.h"
#include "lib/triage/current.h"
#include "lib/triage/demotion.h"
#include "lib/triage/fingerprint.h"

/* Bounds the work on a buffer full of hits. Further companions are taken to be there. */
#define MAX_SEARCHED (16 << 10)

#define MAX_JOINED UINT16_MAX

struct scap_scanner {
	struct scap_triage *triage;
	struct scap_mailbox mailbox;
	struct scap_workspace *workspace;
	struct scap_demotion demotion;
	struct scap_flow_demotion flow_demotion;
	/* Copying a payload behind its seam costs less than another call of Hyperscan. */
	uint8_t joined[SCAP_TRIAGE_SEAM + MAX_JOINED];
};

struct scan {
	struct scap_scanner *scanner;
	const struct scap_literal_set *set;
	const struct scap_subject *subject;
	const uint8_t *data;
	size_t len, known;
	size_t searched; /* bytes, for companions */
	enum scap_hit best;
};

static int compare_literals(const void *one, const void *other)
{
	return memcmp(one, other, sizeof(struct scap_literal));
}

/* A reload changes few rules, and must not give every noisy literal a new start. */
static void inherit_debts(struct scap_workspace *heir, const struct scap_workspace *earlier,
			  uint64_t now)
{
	const struct scap_literal_set *set = heir->set;

	for (uint32_t id = 0; id < earlier->set->count; id++) {
		const struct scap_set_entry *entry;

		if (earlier->paid_at[id] <= now)
			continue;
		entry = bsearch(&earlier->set->entries[id].literal, set->entries, set->count,
				sizeof(*entry), compare_literals);
		if (entry)
			heir->paid_at[entry - set->entries] = earlier->paid_at[id];
	}
}

static void follow_reload(struct scap_scanner *scanner)
{
	struct scap_workspace *offered = scap_mailbox_take(&scanner->mailbox);

	if (!offered)
		return;
	if (scanner->workspace) {
		inherit_debts(offered, scanner->workspace, scanner->demotion.now);
		scap_mailbox_retire(&scanner->mailbox, scanner->workspace);
	}
	scanner->workspace = offered;
	scanner->demotion.paid_at = offered->paid_at;
	memset(scanner->demotion.repeaters, 0, sizeof(scanner->demotion.repeaters));
}

struct scap_scanner *scap_scanner_create(struct scap_triage *triage, struct scap_error *error)
{
	struct scap_scanner *scanner = calloc(1, sizeof(*scanner));

	if (!scanner || !scap_triage_subscribe(triage, &scanner->mailbox)) {
		free(scanner);
		scap_fail(error, "out of memory");
		return NULL;
	}
	scanner->triage = triage;
	follow_reload(scanner);
	return scanner;
}

void scap_scanner_destroy(struct scap_scanner *scanner)
{
	if (!scanner)
		return;
	scap_triage_unsubscribe(scanner->triage, &scanner->mailbox);
	scap_mailbox_retire(&scanner->mailbox, scanner->workspace);
	scap_mailbox_empty(&scanner->mailbox);
	free(scanner);
}

/* Hyperscan reports a literal once, so a match in the known bytes hides any later one. */
static bool occurs_again(const struct scan *scan, uint32_t id)
{
	const struct scap_literal *literal = &scan->set->entries[id].literal;
	size_t start = scan->known + 1 - literal->len;

	return scap_literal_occurs(literal, scan->data + start, scan->len - start);
}

static bool is_borne_out(struct scan *scan, const struct scap_condition *condition)
{
	if (!scap_ports_allow(&condition->usual_ports, scan->subject->source_port) &&
	    !scap_ports_allow(&condition->usual_ports, scan->subject->destination_port))
		return false;
	if (!condition->companion.len || scan->searched >= MAX_SEARCHED)
		return true;
	scan->searched += scan->len;
	return scap_literal_occurs(&condition->companion, scan->data, scan->len);
}

/* The most that a hit is worth to any of the literal's rules. */
static enum scap_hit worth_of(struct scan *scan, uint32_t id)
{
	const struct scap_literal_set *set = scan->set;
	const struct scap_condition *conditions =
		set->conditions + set->entries[id].first_condition;
	enum scap_hit worth = SCAP_HIT_NONE;

	for (uint32_t i = 0; i < set->entries[id].condition_count; i++) {
		if (!scap_scope_fits(&conditions[i].scope, scan->subject))
			continue;
		if (is_borne_out(scan, &conditions[i]))
			return SCAP_HIT_RARE;
		/* The companion may be in another packet, or the service on another port. */
		worth = SCAP_HIT_DEMOTED;
	}
	return worth;
}

static int on_match(unsigned int id, unsigned long long from, unsigned long long to,
		    unsigned int flags, void *context)
{
	struct scan *scan = context;
	struct scap_scanner *scanner = scan->scanner;
	uint64_t *counted_at = &scanner->workspace->counted_at[id];
	enum scap_hit worth;

	(void)from;
	(void)flags;
	if (*counted_at == scanner->demotion.now || (to <= scan->known && !occurs_again(scan, id)))
		return 0;
	*counted_at = scanner->demotion.now;
	worth = worth_of(scan, id);
	if (worth == SCAP_HIT_RARE)
		worth = scap_demotion_judge(&scanner->demotion, id, scan->subject);
	scan->best = SCAP_MAX(scan->best, worth);
	return scan->best == SCAP_HIT_RARE;
}

static void scan_with(struct scan *scan, const hs_database_t *database)
{
	if (database && scan->best != SCAP_HIT_RARE)
		hs_scan(database, (const char *)scan->data,
			(unsigned int)SCAP_MIN(scan->len, UINT_MAX), 0,
			scan->scanner->workspace->scratch, on_match, scan);
}

/* Every group has the literals of group 0, and it is rare that both ports have one of their own. */
static void scan_as(struct scan *scan, enum scap_traffic traffic)
{
	const struct scap_databases *databases = &scan->set->databases[traffic];
	int source = databases->groups.of_port[scan->subject->source_port];
	int destination = databases->groups.of_port[scan->subject->destination_port];

	scan_with(scan, databases->of_group[destination ?: source]);
	if (source && destination && source != destination)
		scan_with(scan, databases->of_group[source]);
}

static void scan_fingerprints(struct scan *scan)
{
	char text[SCAP_FINGERPRINTS_SIZE];
	struct scan of_text = *scan;

	of_text.len = scap_fingerprints(scan->data + scan->known, scan->len - scan->known,
					scan->set->tables.fingerprints, text);
	if (!of_text.len)
		return;
	of_text.data = (const uint8_t *)text;
	of_text.known = 0;
	scan_as(&of_text, SCAP_TCP_TO_SERVER);
	scan->best = of_text.best;
}

static enum scap_hit run(struct scan *scan)
{
	const struct scap_subject *subject = scan->subject;
	struct scap_scanner *scanner = scan->scanner;

	follow_reload(scanner);
	scan->set = scanner->workspace->set;
	scanner->demotion.now += scan->len - scan->known;
	if (subject->protocol != IPPROTO_TCP) {
		scan_as(scan, subject->protocol == IPPROTO_UDP ? SCAP_UDP : SCAP_PORTLESS);
		return scan->best;
	}
	if (!subject->client_is_known || !subject->from_client)
		scan_as(scan, SCAP_TCP_TO_CLIENT);
	if (!subject->client_is_known || subject->from_client) {
		scan_as(scan, SCAP_TCP_TO_SERVER);
		if (scan->set->tables.fingerprints && scan->best != SCAP_HIT_RARE)
			scan_fingerprints(scan);
	}
	return scan->best;
}

enum scap_hit scap_scanner_scan(struct scap_scanner *scanner, const struct scap_subject *subject,
				const uint8_t *data, size_t len, size_t known)
{
	size_t skipped = known > SCAP_TRIAGE_SEAM ? known - SCAP_TRIAGE_SEAM : 0;

	if (known >= len)
		return SCAP_HIT_NONE;
	return run(&(struct scan){ .scanner = scanner,
				   .subject = subject,
				   .data = data + skipped,
				   .len = len - skipped,
				   .known = known - skipped });
}

enum scap_hit scap_scanner_scan_after(struct scap_scanner *scanner,
				      const struct scap_subject *subject, const uint8_t *before,
				      size_t before_len, const uint8_t *data, size_t len)
{
	size_t old = SCAP_MIN(before_len, SCAP_TRIAGE_SEAM), fresh = SCAP_MIN(len, MAX_JOINED);
	enum scap_hit first, rest;

	if (!old || !len)
		return scap_scanner_scan(scanner, subject, data, len, 0);
	memcpy(scanner->joined, before + before_len - old, old);
	memcpy(scanner->joined + old, data, fresh);
	first = scap_scanner_scan(scanner, subject, scanner->joined, old + fresh, old);
	rest = scap_scanner_scan(scanner, subject, data, len, fresh);
	return SCAP_MAX(first, rest);
}

enum scap_hit scap_scanner_judge_flow(struct scap_scanner *scanner,
				      const struct scap_subject *subject, int ip_version,
				      const uint8_t *source, const uint8_t *destination)
{
	const struct scap_flow_tables *tables;
	struct scap_network_fit fit;
	int port;

	follow_reload(scanner);
	tables = &scanner->workspace->set->tables;
	scanner->flow_demotion.now++;
	fit = scap_network_table_find(&tables->networks, subject,
				      scap_address_number_of(ip_version, source),
				      scap_address_number_of(ip_version, destination));
	if (fit.hit == SCAP_HIT_RARE)
		return scap_demotion_judge_networks(&scanner->flow_demotion, fit.networks,
						    fit.count);
	if (fit.hit == SCAP_HIT_DEMOTED)
		return fit.hit;
	port = scap_port_table_find(&tables->ports, subject);
	return port < 0 ? SCAP_HIT_NONE :
			  scap_demotion_judge_port(&scanner->flow_demotion, (uint16_t)port);
}

bool scap_scanner_needs(struct scap_scanner *scanner, enum scap_message_kind kind)
{
	follow_reload(scanner);
	return scanner->workspace->set->tables.messages >> kind & 1;
}

uint32_t scap_scanner_demoted(const struct scap_scanner *scanner)
{
	uint32_t count = 0;

	for (uint32_t id = 0; id < scanner->workspace->set->count; id++)
		count += scap_demotion_holds(&scanner->demotion, id);
	return count;
}
