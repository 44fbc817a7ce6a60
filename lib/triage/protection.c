/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/protection.h"

#include "lib/triage/address_list.h"
#include "lib/triage/growth.h"

#define DNS_PORT 53

struct scap_protector {
	struct scap_paths settings;
	scap_complaint_fn *complain;
	void *context;
	struct scap_literal_uses uses;
	struct scap_flow_tables tables;
};

struct scap_protector *scap_protector_create(const struct scap_paths *settings,
					     scap_complaint_fn *complain, void *context)
{
	struct scap_protector *protector = calloc(1, sizeof(*protector));
	struct scap_error unused;

	if (!protector || !scap_settings_copy(&protector->settings, settings, &unused)) {
		scap_protector_destroy(protector);
		return NULL;
	}
	protector->complain = complain;
	protector->context = context;
	return protector;
}

void scap_protector_note_directive(struct scap_protector *protector, char *text)
{
	struct scap_error key, error;
	char *name, *value;

	if (!scap_is_one_of(text, "ipvar"))
		return;
	name = strtok_r(text + strlen("ipvar"), SCAP_SPACE, &value);
	if (!name)
		return;
	scap_fail(&key, SCAP_ADDRESS_GROUPS "%s", name);
	if (!scap_settings_add(&protector->settings, key.text, scap_trim(value), &error)) {
		scap_fail(&error, "ipvar %s is left out: there are too many variables", name);
		protector->complain(error.text, protector->context);
	}
}

static void refuse_networks(struct scap_protector *protector,
			    const struct scap_statement *statement)
{
	struct scap_error error;

	scap_fail(&error, "%s:%u: its addresses are left out; the limit is %u for all rules",
		  statement->path, statement->line, SCAP_MAX_NETWORKS);
	protector->complain(error.text, protector->context);
}

static bool add_header_addresses(struct scap_protector *protector,
				 const struct scap_statement *statement,
				 const struct scap_rule *rule)
{
	struct scap_address_variables variables = { statement->variables, &protector->settings };
	struct scap_network_table *table = &protector->tables.networks;
	uint8_t sides = 0;

	for (int side = SCAP_SOURCE; side <= SCAP_DESTINATION; side++) {
		const char *text = side == SCAP_SOURCE ? rule->source : rule->destination;
		enum scap_listing listing = scap_address_list_add(table, text, side, &variables);

		if (listing == SCAP_LIST_TOO_LONG)
			refuse_networks(protector, statement);
		sides |= listing == SCAP_LISTED ? side : 0;
	}
	if (sides)
		scap_network_table_commit(table, &rule->condition.scope, sides, false);
	return sides;
}

static bool add_ports(struct scap_protector *protector, const struct scap_rule *rule)
{
	struct scap_scope service = { .destination = rule->service_ports,
				      .protocols = rule->condition.scope.protocols,
				      .directions = SCAP_TO_SERVER };

	return scap_port_table_add(&protector->tables.ports, &rule->condition.scope) ||
	       scap_port_table_add(&protector->tables.ports, &service);
}

static bool is_dns_port(const struct scap_ports *ports)
{
	return ports->included.count == 1 && ports->included.list[0].first == DNS_PORT &&
	       ports->included.list[0].last == DNS_PORT;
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

static enum scap_protection_kind protect_without_literal(struct scap_protector *protector,
							 const struct scap_statement *statement,
							 const struct scap_rule *rule,
							 struct scap_demands demands)
{
	bool is_header_only = !demands.messages && !demands.payload && !demands.later;
	size_t networks = protector->tables.networks.count;
	bool has_addresses = add_header_addresses(protector, statement, rule), has_ports;

	if (has_addresses && (is_header_only ||
			      scap_network_table_has_narrow(&protector->tables.networks, networks)))
		return SCAP_BY_ADDRESSES;
	/* Its ports would add the flows of other protocols: all of TLS, for HTTP on port 443. */
	if (demands.messages && !demands.payload)
		return SCAP_BY_FIRST_MESSAGE;
	has_ports = !has_addresses && !demands.messages && add_ports(protector, rule);
	if (is_header_only)
		return SCAP_BY_FIRST_PACKET;
	return has_ports ? SCAP_BY_PORTS : SCAP_BY_HEADS;
}

struct scap_protection scap_protector_add(struct scap_protector *protector,
					  const struct scap_statement *statement,
					  const struct scap_rule *rule)
{
	struct scap_demands demands = demands_of(rule);
	struct scap_protection protection = { SCAP_BY_LITERAL, demands.messages };

	if (rule->reason == SCAP_REASON_SILENT || rule->reason == SCAP_REASON_SYNTAX)
		return (struct scap_protection){ .kind = SCAP_BY_NOTHING };
	if (rule->literal.len)
		scap_literal_uses_add(&protector->uses, &rule->literal, &rule->condition);
	else
		protection.kind = protect_without_literal(protector, statement, rule, demands);
	/* No message makes up for a literal that is hidden in a body. */
	if (rule->reason == SCAP_REASON_ON_WIRE || rule->reason == SCAP_REASON_BODY)
		protection.messages = 0;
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
	scap_paths_free(&protector->settings);
	free(protector);
}
