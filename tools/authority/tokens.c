/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/authority/tokens.h"

#include "tools/broker/credentials.h"

#define UNLIMITED (-1)
#define MOST_SUBSCRIPTIONS 16

/* NATS's own service, which tells an account what the broker has on record for it. */
#define ACCOUNT_INFO "$SYS.REQ.ACCOUNT.%s.INFO"

/* They have no time of issue, since a broker refuses to reload an operator's token that differs. */
static json_t *claims_of(const char *subject, const char *name, json_t *nats)
{
	return json_pack("{ss,ss,so}", "sub", subject, "name", name, "nats", nats);
}

static json_t *account_limits(void)
{
	return json_pack("{si,si,si,si,si,si,sb}", "subs", UNLIMITED, "data", UNLIMITED, "payload",
			 UNLIMITED, "imports", UNLIMITED, "exports", UNLIMITED, "conn", UNLIMITED,
			 "wildcards", true);
}

char *token_of_operator(const struct fleet_keys *keys)
{
	json_t *nats =
		json_pack("{ss,ss}", "type", "operator", "system_account", keys->system_account);

	return nkey_sign_token(&keys->operator, claims_of(keys->operator.id, "scap", nats));
}

char *token_of_system_account(const struct fleet_keys *keys)
{
	json_t *nats = json_pack("{ss,so,s[{so,ss}]}", "type", "account", "limits",
				 account_limits(), "exports", "subject",
				 json_sprintf(ACCOUNT_INFO, keys->account), "type", "service");

	return nkey_sign_token(&keys->operator, claims_of(keys->system_account, "system", nats));
}

char *token_of_account(const struct fleet_keys *keys, json_t *signers, json_t *sensors)
{
	json_t *nats =
		json_pack("{ss,so,sO,sO,s[{so,ss,ss,ss}]}", "type", "account", "limits",
			  account_limits(), "signing_keys", signers, "tags", sensors, "imports",
			  "subject", json_sprintf(ACCOUNT_INFO, keys->account), "account",
			  keys->system_account, "local_subject", SUBJECT_ROSTER, "type", "service");

	return nkey_sign_token(&keys->operator, claims_of(keys->account, "fleet", nats));
}

static json_t *grant(json_t *publishes, json_t *subscribes, int most_message)
{
	return json_pack("{ss,s{so},s{s[o]},si,si,si}", "type", "user", "pub", "allow", publishes,
			 "sub", "allow", subscribes, "subs", MOST_SUBSCRIPTIONS, "data", UNLIMITED,
			 "payload", most_message);
}

/* It hears only what it is asked, and can only answer, under its own name. */
static json_t *grant_sensor(const char *name)
{
	json_t *nats = grant(json_pack("[o]", json_sprintf(SUBJECT_ANSWER ".*.*.*.%s", name)),
			     json_sprintf(SUBJECT_ASK ".%s.*.*", name), FLEET_MOST_ANSWER);

	json_object_set_new(nats, "tags", json_pack("[s]", CREDENTIALS_SENSOR_TAG));
	return nats;
}

static json_t *grant_user(const char *name, unsigned int rights)
{
	json_t *publishes = json_pack("[s]", SUBJECT_ROSTER);

	for (enum right right = 0; right < RIGHTS; right++)
		if (rights & 1U << right)
			json_array_append_new(publishes, json_sprintf(SUBJECT_ASK ".*.%s.%s",
								      right_name(right), name));
	return grant(publishes, json_sprintf(SUBJECT_ANSWER ".%s.>", name), FLEET_MOST_REQUEST);
}

char *token_of_member(const struct fleet_keys *keys, const struct member *member,
		      const struct nkey *signer, const struct nkey *user)
{
	json_t *nats = member->rights ? grant_user(member->name, member->rights) :
					grant_sensor(member->name);
	json_t *claims;

	json_object_set_new(nats, "issuer_account", json_string(keys->account));
	claims = claims_of(user->id, member->name, nats);
	json_object_set_new(claims, "exp", json_integer(member->expires));
	return nkey_sign_token(signer, claims);
}
