/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/authority/setup.h"

#include <arpa/inet.h>
#include <string.h>
#include <time.h>

#include "core/port.h"
#include "tools/authority/authority.h"
#include "tools/ctl/commands.h"
#include "tools/ctl/moment.h"
#include "tools/ctl/record.h"

#define DEFAULT_VALIDITY_SECONDS (2 * 365 * 86400)

enum action { ADD = 's', ADD_USER = 'u', RENEW = 'n', REMOVE = 'r' };

struct setup {
	struct broker_address broker;
	const char *listen;
	double expires; /* 0 unless it is given */
	bool json;
	struct change {
		char name[FLEET_NAME_SIZE];
		enum action action;
		unsigned int rights;
		bool names_rights;
	} changes[FLEET_MOST_MEMBERS];
	size_t count;
};

static bool add_change(struct setup *setup, enum action action, const char *name,
		       const char *rights)
{
	struct change *change = &setup->changes[setup->count];
	struct scap_error error;

	if (setup->count == FLEET_MOST_MEMBERS)
		return ctl_say("a fleet has at most %d members", FLEET_MOST_MEMBERS);
	if (!subject_is_name(name))
		return ctl_say("bad name \"%.80s\": expected up to %d lower-case letters, digits, "
			       "- and _",
			       name, FLEET_NAME_SIZE - 1);
	for (size_t i = 0; i < setup->count; i++)
		if (strcmp(setup->changes[i].name, name) == 0)
			return ctl_say("%s is named twice", name);
	*change = (struct change){ .action = action,
				   .rights = action == ADD_USER ? 1U << RIGHT_STATUS : 0,
				   .names_rights = rights };
	snprintf(change->name, sizeof(change->name), "%s", name);
	setup->count++;
	return !rights || rights_parse(rights, &change->rights, &error) ||
	       ctl_say("%s", error.text);
}

static bool take_names(struct setup *setup, enum action action, char *text)
{
	if (action == ADD_USER) {
		const char *name = strsep(&text, "=") ?: "";

		return add_change(setup, action, name, text);
	}
	while (text)
		if (!add_change(setup, action, strsep(&text, ","), NULL))
			return false;
	return true;
}

static bool take_option(struct setup *setup, int option)
{
	double now = (double)time(NULL);
	struct scap_error error;
	struct in6_addr unused;

	switch (option) {
	case 'b':
		return broker_address_parse(&setup->broker, optarg, &error) ||
		       ctl_say("%s", error.text);
	case 'l':
		setup->listen = optarg;
		return inet_pton(strchr(optarg, ':') ? AF_INET6 : AF_INET, optarg, &unused) == 1 ||
		       ctl_say("bad value \"%.80s\" for --listen: expected an address", optarg);
	case 'e':
		return (moment_parse(optarg, now, &setup->expires) && setup->expires > now) ||
		       ctl_say("bad value \"%.80s\" for --expires: expected a time to come, such as "
			       "2040-01-31",
			       optarg);
	case 'j':
		setup->json = true;
		return true;
	default:
		return take_names(setup, (enum action)option, optarg);
	}
}

/* All are checked before any is made, since a half-made change would shut members out. */
static bool check_changes(const struct setup *setup, const struct authority *authority)
{
	size_t members = json_object_size(authority->members);

	for (const struct change *change = setup->changes; change < setup->changes + setup->count;
	     change++) {
		const json_t *member = json_object_get(authority->members, change->name);
		bool adds = change->action == ADD || change->action == ADD_USER;

		if (!member && !adds)
			return ctl_say("this fleet has no member %s", change->name);
		if (member && adds && !record_count(member, "rights") != !change->rights)
			return ctl_say("%s is a %s already", change->name,
				       change->rights ? "sensor" : "user");
		members += !member;
		members -= change->action == REMOVE;
	}
	return members <= FLEET_MOST_MEMBERS ||
	       ctl_say("a fleet has at most %d members", FLEET_MOST_MEMBERS);
}

/* Naming a member as it is changes nothing, so that one command line can be kept and added to. */
static bool make_change(struct authority *authority, const struct change *change, double expires,
			json_t *issued)
{
	const json_t *known = json_object_get(authority->members, change->name);
	unsigned int rights = (unsigned int)record_count(known, "rights");
	json_int_t until = (json_int_t)record_count(known, "expires");
	bool is_kept = known && change->action != RENEW;
	struct member member = { change->name,
				 known && !change->names_rights ? rights : change->rights,
				 (json_int_t)expires ?:
					 is_kept     ? until :
						       time(NULL) + DEFAULT_VALIDITY_SECONDS };

	if (change->action == REMOVE) {
		authority_remove(authority, change->name);
		return true;
	}
	if (is_kept && member.rights == rights && member.expires == until)
		return true;
	json_object_set_new(issued, change->name, json_true());
	return authority_issue(authority, &member);
}

static void tell_member(const struct authority *authority, const char *name, const json_t *member,
			bool is_new, bool json)
{
	json_t *rights = json_array(), *file = json_sprintf("%s/%s.creds", authority->path, name);
	double expires = record_seconds(member, "expires");
	char words[64] = "", *end = words;

	for (enum right right = 0; right < RIGHTS; right++)
		if (record_count(member, "rights") & 1U << right) {
			json_array_append_new(rights, json_string(right_name(right)));
			end = stpcpy(stpcpy(end, *words ? "," : "user: "), right_name(right));
		}
	if (json)
		record_put_new(json_pack("{si,ss,ss,sO,sf,sb,sO?}", "version", FLEET_VERSION,
					 "type", *words ? "user" : "sensor", "name", name, "rights",
					 rights, "expires", expires, "new", is_new, "file", file));
	else
		ctl_print("%-16s %-28s until %s  %s%s", name, *words ? words : "sensor",
			  ctl_time(expires).text, is_new ? "new: " : "",
			  is_new ? json_string_value(file) ?: "" : "");
	json_decref(rights);
	json_decref(file);
}

static bool apply(const struct setup *setup, struct authority *authority)
{
	json_t *issued = json_object(), *member;
	bool ok = true,
	     has_moved = setup->listen && json_object_size(authority->members) &&
			 strcmp(setup->listen, record_text(authority->state, "listen")) != 0;
	const char *name;

	for (size_t i = 0; ok && i < setup->count; i++)
		ok = make_change(authority, &setup->changes[i], setup->expires, issued);
	/* Also after a failure, so that the broker's list fits the files that have been written. */
	ok = authority_save(authority, setup->listen) && ok;
	json_object_foreach (authority->members, name, member)
		tell_member(authority, name, member, json_object_get(issued, name), setup->json);
	json_decref(issued);
	if (has_moved)
		ctl_say("restart the broker for its new address: until then it refuses every reload, and so removes nobody");
	if (ok && !setup->json && !has_moved)
		ctl_print("Start or reload the broker with %s/" AUTHORITY_CONFIGURATION
			  ", and give each member its own file.",
			  authority->path);
	return ok;
}

int setup_command(int argc, char **argv)
{
	static const struct option options[] = {
		{ "broker", required_argument, NULL, 'b' },
		{ "listen", required_argument, NULL, 'l' },
		{ "sensor", required_argument, NULL, ADD },
		{ "user", required_argument, NULL, ADD_USER },
		{ "renew", required_argument, NULL, RENEW },
		{ "remove", required_argument, NULL, REMOVE },
		{ "expires", required_argument, NULL, 'e' },
		{ "json", no_argument, NULL, 'j' },
		{ 0 },
	};
	static struct authority authority;
	static struct setup setup;
	int option, status = CTL_EXIT_USAGE;

	while ((option = flags_next(argc, argv, "", options, ctl_say)) != -1) {
		if (option == '?')
			return ctl_misuse();
		if (!take_option(&setup, option))
			return CTL_EXIT_USAGE;
	}
	if (!flags_check_operands(argc, argv, 1, 1, "a directory", ctl_say))
		return ctl_misuse();
	if (!authority_open(&authority, argv[optind], setup.broker.port ? &setup.broker : NULL))
		status = EXIT_FAILURE;
	else if (check_changes(&setup, &authority))
		status = apply(&setup, &authority) ? EXIT_SUCCESS : EXIT_FAILURE;
	authority_close(&authority);
	return ctl_finish(status);
}
