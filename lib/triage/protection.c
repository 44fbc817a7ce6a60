/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/protection.h"

#include "lib/triage/message.h"

#include <stdio.h>
#include <stdlib.h>

#include "lib/triage/datasets.h"
#include "lib/triage/names.h"
#include "lib/triage/reputation.h"

struct scap_protector {
	struct scap_paths settings;
	struct scap_listener listener;
	struct scap_reputation reputation;
	struct scap_datasets datasets;
	struct scap_literal_uses uses;
	struct scap_endings endings;
	struct scap_flow_tables tables;
};

/* One rule on its way to a protection. */
struct claim {
	struct scap_protector *protector;
	const struct scap_statement *statement;
	const struct scap_rule *rule;
	struct scap_demands demands;
	struct scap_dataset_use sets[SCAP_MAX_SET_OPTIONS];
	uint8_t side; /* for which a set of addresses is being read */
	bool is_sure; /* a scan finds all that the rule can match */
};

struct scap_protector *scap_protector_create(const struct scap_paths *settings,
					     struct scap_listener listener)
{
	struct scap_protector *protector = calloc(1, sizeof(*protector));
	struct scap_error unused;

	if (!protector || !scap_settings_copy(&protector->settings, settings, &unused)) {
		scap_protector_destroy(protector);
		return NULL;
	}
	protector->listener = listener;
	protector->reputation.settings = protector->datasets.settings = &protector->settings;
	protector->reputation.listener = protector->datasets.listener = &protector->listener;
	return protector;
}

void scap_protector_note_directive(struct scap_protector *protector, char *text)
{
	char key[SCAP_MAX_SETTING_KEY], *name, *value;
	struct scap_error error;

	if (!scap_is_one_of(text, "ipvar"))
		return;
	name = strtok_r(text + strlen("ipvar"), SCAP_SPACE, &value);
	if (!name)
		return;
	snprintf(key, sizeof(key), SCAP_ADDRESS_GROUPS "%s", name);
	if (!scap_settings_add(&protector->settings, key, scap_trim(value), &error))
		scap_tell(&protector->listener, SCAP_LOG_NOTICE, "ipvar %s is left out: %s", name,
			  error.text);
}

static void refuse(const struct claim *claim, const char *what, unsigned int limit)
{
	scap_tell(&claim->protector->listener, SCAP_LOG_NOTICE,
		  "%s:%u: the rule's %s are left out; the limit is %u for all rules",
		  claim->statement->path, claim->statement->line, what, limit);
}

static bool is_listed(const struct claim *claim, enum scap_listing listing)
{
	if (listing == SCAP_LIST_TOO_LONG)
		refuse(claim, "addresses", SCAP_MAX_NETWORKS);
	return listing == SCAP_LISTED;
}

static bool add_header_addresses(const struct claim *claim)
{
	struct scap_address_variables variables = { claim->statement->variables,
						    &claim->protector->settings };
	struct scap_network_table *table = &claim->protector->tables.networks;
	const struct scap_rule *rule = claim->rule;
	uint8_t sides = 0;

	if (is_listed(claim, scap_address_list_add(table, rule->source, SCAP_SOURCE, &variables)))
		sides |= SCAP_SOURCE;
	if (is_listed(claim, scap_address_list_add(table, rule->destination, SCAP_DESTINATION,
						   &variables)))
		sides |= SCAP_DESTINATION;
	if (sides)
		scap_network_table_commit(table, &rule->condition.scope, sides, false);
	return sides;
}

static bool tests_file_of(const struct scap_dataset_use *use, enum scap_dataset_type type)
{
	return use->set && use->tests && use->set->path && use->set->type == type;
}

static enum scap_row take_address(const uint8_t *text, size_t len, void *context)
{
	const struct claim *claim = context;
	struct scap_address_range range;

	if (!scap_address_range_parse((const char *)text, len, &range))
		return SCAP_ROW_MALFORMED;
	return scap_network_table_add(&claim->protector->tables.networks, range, claim->side,
				      false) ?
		       SCAP_ROW_TAKEN :
		       SCAP_ROW_TOO_MANY;
}

static enum scap_listing add_set_addresses(struct claim *claim, unsigned int index)
{
	struct scap_network_table *table = &claim->protector->tables.networks;
	size_t count = table->count;

	claim->side = claim->rule->sets[index].buffer.address_side;
	if (!claim->side || !tests_file_of(&claim->sets[index], SCAP_SET_OF_ADDRESSES))
		return SCAP_NOT_LISTED;
	if (scap_datasets_read(&claim->protector->datasets, &claim->sets[index], take_address,
			       claim) == SCAP_ROW_TOO_MANY) {
		table->count = count;
		return SCAP_LIST_TOO_LONG;
	}
	if (table->count == count)
		return SCAP_NOT_LISTED;
	scap_network_table_commit(table, &claim->rule->condition.scope, claim->side, false);
	return SCAP_LISTED;
}

/* A match needs all of the rule's conditions, so any one of them can stand for it. */
static bool add_addresses(struct claim *claim)
{
	struct scap_protector *protector = claim->protector;
	const struct scap_rule *rule = claim->rule;

	if (rule->iprep && is_listed(claim, scap_reputation_add(&protector->reputation, rule->iprep,
								&rule->condition.scope,
								&protector->tables.networks)))
		return true;
	for (unsigned int i = 0; i < rule->set_count; i++)
		if (is_listed(claim, add_set_addresses(claim, i)))
			return true;
	return add_header_addresses(claim);
}

/* Only a hello over TCP is in the clear. */
static bool can_fingerprint(const struct claim *claim)
{
	return claim->demands.messages & SCAP_MESSAGE_BIT(TLS_HELLO);
}

static bool add_names(struct claim *claim, unsigned int index)
{
	struct scap_protector *protector = claim->protector;
	const struct scap_dataset_use *use = &claim->sets[index];
	struct scap_names names = { .rule = claim->rule,
				    .buffer = claim->rule->sets[index].buffer,
				    .uses = &protector->uses,
				    .endings = &protector->endings,
				    .room = SCAP_MAX_NAMES - protector->tables.names };
	size_t count = protector->uses.count;
	enum scap_row worst;

	if (names.buffer.fingerprint && can_fingerprint(claim))
		names.buffer.form = SCAP_FORM_WIRE;
	if (names.buffer.form >= SCAP_FORM_DECODED || !tests_file_of(use, SCAP_SET_OF_STRINGS))
		return false;
	worst = scap_datasets_read(&protector->datasets, use, scap_names_take, &names);
	if (worst == SCAP_ROW_TOO_MANY) {
		protector->uses.count = count;
		refuse(claim, "names", SCAP_MAX_NAMES);
	}
	if (protector->uses.count == count)
		return false;
	protector->tables.names += protector->uses.count - count;
	protector->tables.fingerprints |= names.buffer.fingerprint;
	use->set->messages |= claim->demands.messages;
	claim->is_sure = worst == SCAP_ROW_TAKEN && !names.has_gaps && !use->set->grows &&
			 !names.buffer.fingerprint;
	return true;
}

static bool add_fingerprint(const struct claim *claim)
{
	const struct scap_rule *rule = claim->rule;

	if (!rule->fingerprint.len || !can_fingerprint(claim))
		return false;
	scap_literal_uses_add(&claim->protector->uses, &rule->fingerprint,
			      &(struct scap_condition){ .scope = rule->condition.scope });
	claim->protector->tables.fingerprints |= rule->fingerprint_kind;
	return true;
}

static bool add_ports(const struct claim *claim)
{
	const struct scap_scope *scope = &claim->rule->condition.scope;
	struct scap_port_table *table = &claim->protector->tables.ports;
	struct scap_scope service = { .destination = claim->rule->service_ports,
				      .protocols = scope->protocols,
				      .directions = SCAP_TO_SERVER };

	return scap_port_table_add(table, scope) || scap_port_table_add(table, &service);
}

static enum scap_protection_kind protect_by_flow(struct claim *claim)
{
	const struct scap_network_table *networks = &claim->protector->tables.networks;
	struct scap_demands demands = claim->demands;
	bool is_header_only = !demands.messages && !demands.payload && !demands.later;
	size_t count = networks->count;
	bool has_addresses = add_addresses(claim), has_ports;

	if (has_addresses && (is_header_only || scap_network_table_has_narrow(networks, count)))
		return SCAP_BY_ADDRESSES;
	if (demands.messages && !demands.payload)
		return SCAP_BY_FIRST_MESSAGE;
	/* For a rule that is about HTTP on port 443, the port would bring in all of TLS. */
	has_ports = !has_addresses && !demands.messages && add_ports(claim);
	if (is_header_only)
		return SCAP_BY_FIRST_PACKET;
	return has_ports ? SCAP_BY_PORTS : SCAP_BY_HEADS;
}

static enum scap_protection_kind protect(struct claim *claim)
{
	const struct scap_rule *rule = claim->rule;

	if (rule->literal.len)
		scap_literal_uses_add(&claim->protector->uses, &rule->literal, &rule->condition);
	if (rule->reason != SCAP_REASON_ON_WIRE) {
		for (unsigned int i = 0; i < rule->set_count; i++)
			if (add_names(claim, i))
				return SCAP_BY_NAMES;
		if (add_fingerprint(claim))
			return SCAP_BY_FINGERPRINT;
	}
	claim->is_sure = rule->reason == SCAP_REASON_ON_WIRE;
	return rule->literal.len ? SCAP_BY_LITERAL : protect_by_flow(claim);
}

static bool is_dns_port(const struct scap_ports *ports)
{
	return ports->included.count == 1 && ports->included.list[0].first == SCAP_DNS_PORT &&
	       ports->included.list[0].last == SCAP_DNS_PORT;
}

/* Snort has no buffers for DNS, so its rules seek the bytes of a message on the port. */
static struct scap_demands demands_of(const struct scap_rule *rule)
{
	const struct scap_scope *scope = &rule->condition.scope;

	if (rule->demands.payload && !rule->demands.messages &&
	    (is_dns_port(&scope->source) || is_dns_port(&scope->destination)))
		return (struct scap_demands){ .messages = SCAP_MESSAGE_BIT(DNS) };
	return rule->demands;
}

struct scap_protection scap_protector_add(struct scap_protector *protector,
					  const struct scap_statement *statement,
					  const struct scap_rule *rule)
{
	struct claim claim = { .protector = protector,
			       .statement = statement,
			       .rule = rule,
			       .demands = demands_of(rule) };
	struct scap_protection protection = { .kind = SCAP_BY_NOTHING };

	if (rule->reason == SCAP_REASON_SYNTAX)
		return protection;
	/* Even a rule without effect may define a set for others, or a later one add to a set. */
	for (unsigned int i = 0; i < rule->set_count; i++) {
		claim.sets[i] = scap_datasets_resolve(&protector->datasets, &rule->sets[i],
						      statement->path);
		if (claim.sets[i].set && claim.sets[i].set->grows)
			protector->tables.messages |= claim.sets[i].set->messages;
	}
	if (rule->reason == SCAP_REASON_SILENT)
		return protection;
	protection.kind = protect(&claim);
	/* No first message makes up for a literal that is hidden in a body. */
	if (!claim.is_sure && rule->reason != SCAP_REASON_BODY)
		protection.messages = claim.demands.messages;
	protector->tables.messages |= protection.messages;
	return protection;
}

struct scap_literal_set *scap_protector_compile(struct scap_protector *protector,
						struct scap_error *error)
{
	struct scap_literal_set *set;

	if (protector->uses.out_of_memory ||
	    !scap_network_table_seal(&protector->tables.networks)) {
		scap_fail(error, "out of memory");
		return NULL;
	}
	set = scap_literal_set_compile(protector->uses.list, protector->uses.count, error);
	if (set) {
		set->tables = protector->tables;
		protector->tables.networks = (struct scap_network_table){ 0 };
	}
	return set;
}

void scap_protector_destroy(struct scap_protector *protector)
{
	if (!protector)
		return;
	scap_network_table_free(&protector->tables.networks);
	free(protector->uses.list);
	scap_datasets_free(&protector->datasets);
	scap_reputation_free(&protector->reputation);
	scap_paths_free(&protector->settings);
	free(protector);
}
