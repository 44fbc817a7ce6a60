/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/authority/authority.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <openssl/crypto.h>
#include <stdarg.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/authority/certificate.h"
#include "tools/ctl/record.h"

#define STATE_FILE "authority.json"
#define CERTIFICATE_FILE "broker.pem"
#define TEMPORARY_FILE "setup.tmp"

/* Debian's nats-server runs in this group. */
#define BROKER_GROUP "nats"

/* A broker's configuration has no way to write these in a path. */
#define UNQUOTABLE "\"\\\n\r"

/* Replaces a file in one step. Only the owner may read it, and the broker if it is meant for that.
 */
static SCAP_PRINTF(4) bool put_file(const struct authority *authority, const char *name,
				    bool is_for_broker, const char *format, ...)
{
	const struct group *group = is_for_broker && !geteuid() ? getgrnam(BROKER_GROUP) : NULL;
	int directory = authority->fd, fd;
	va_list args;
	bool ok;

	unlinkat(directory, TEMPORARY_FILE, 0);
	fd = openat(directory, TEMPORARY_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	va_start(args, format);
	ok = fd >= 0 && vdprintf(fd, format, args) >= 0 &&
	     (!group || (fchown(fd, (uid_t)-1, group->gr_gid) == 0 && fchmod(fd, 0640) == 0)) &&
	     fsync(fd) == 0 && renameat(directory, TEMPORARY_FILE, directory, name) == 0;
	va_end(args);
	if (!ok)
		ctl_say("cannot write %s/%s: %m", authority->path, name);
	if (fd >= 0)
		close(fd);
	return ok;
}

static bool is_loopback(const char *host)
{
	struct in6_addr six;
	struct in_addr four;

	return strcasecmp(host, "localhost") == 0 ||
	       (inet_pton(AF_INET6, host, &six) == 1 && IN6_IS_ADDR_LOOPBACK(&six)) ||
	       (inet_pton(AF_INET, host, &four) == 1 && ntohl(four.s_addr) >> 24 == IN_LOOPBACKNET);
}

static bool create_state(struct authority *authority, const struct broker_address *broker)
{
	struct nkey operator, account, system_account;
	char secret[2 * NKEY_BYTES + 1];

	if (!broker)
		return ctl_say("%s has no fleet yet; say where its broker will be, with --broker",
			       authority->path);
	if (nkey_create(&operator, NKEY_OPERATOR) && nkey_create(&account, NKEY_ACCOUNT) &&
	    nkey_create(&system_account, NKEY_ACCOUNT) &&
	    OPENSSL_buf2hexstr_ex(secret, sizeof(secret), NULL, operator.secret, NKEY_BYTES, '\0'))
		authority->state = json_pack("{si,ss,ss,ss,ss,ss,s{}}", "version",
					     CTL_FORMAT_VERSION, "broker", broker->text, "listen",
					     is_loopback(broker->host) ? broker->host : "0.0.0.0",
					     "operator_secret", secret, "account", account.id,
					     "system_account", system_account.id, "members");
	return (authority->state && certificate_create(authority->state, broker->host)) ||
	       ctl_say("OpenSSL cannot make the keys");
}

static bool read_state(struct authority *authority, int fd)
{
	struct scap_error error;
	json_error_t syntax;

	authority->state = json_loadfd(fd, JSON_REJECT_DUPLICATES, &syntax);
	close(fd);
	if (!authority->state)
		scap_fail(&error, "%s", syntax.text);
	return (authority->state && record_check_version(authority->state, &error)) ||
	       ctl_say("cannot read %s/" STATE_FILE ": %s", authority->path, error.text);
}

static bool take_state(struct authority *authority)
{
	const json_t *state = authority->state, *member;
	uint8_t secret[NKEY_BYTES];
	struct scap_error error;
	const char *name;
	size_t len;
	bool ok;

	authority->members = json_object_get(state, "members");
	authority->keys.account = record_text(state, "account");
	authority->keys.system_account = record_text(state, "system_account");
	ok = json_is_object(authority->members) && *authority->keys.account &&
	     *authority->keys.system_account && *record_text(state, "certificate") &&
	     *record_text(state, "certificate_key") &&
	     broker_address_parse(&authority->broker, record_text(state, "broker"), &error) &&
	     OPENSSL_hexstr2buf_ex(secret, sizeof(secret), &len,
				   record_text(state, "operator_secret"), '\0') &&
	     len == sizeof(secret) &&
	     nkey_from_secret(&authority->keys.operator, NKEY_OPERATOR, secret);
	json_object_foreach (authority->members, name, member)
		ok = ok && subject_is_name(name) && *record_text(member, "signer");
	return ok || ctl_say("%s/" STATE_FILE " is damaged", authority->path);
}

/* The broker's user has to pass through it, whatever the umask. */
static bool make_directory(const char *path)
{
	return mkdir(path, 0755) == 0 ? chmod(path, 0755) == 0 : errno == EEXIST;
}

bool authority_open(struct authority *authority, const char *path,
		    const struct broker_address *broker)
{
	int fd;

	*authority = (struct authority){ .fd = -1 };
	if ((!broker || make_directory(path)) && realpath(path, authority->path))
		authority->fd = open(authority->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (authority->fd < 0 || flock(authority->fd, LOCK_EX) != 0)
		return ctl_say("cannot open the directory %s: %m%s", path,
			       !broker && errno == ENOENT ? "; a new fleet needs --broker" : "");
	if (strpbrk(authority->path, UNQUOTABLE))
		return ctl_say("the broker cannot be told of a path with quotes or backslashes");
	fd = openat(authority->fd, STATE_FILE, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0 && errno != ENOENT)
		return ctl_say("cannot open %s/" STATE_FILE ": %m", authority->path);
	if (!(fd < 0 ? create_state(authority, broker) : read_state(authority, fd)) ||
	    !take_state(authority))
		return false;
	return !broker || strcmp(broker->text, authority->broker.text) == 0 ||
	       ctl_say("this fleet's broker is %s, and all its credentials say so; for another, "
		       "set up a new directory",
		       authority->broker.text);
}

void authority_close(struct authority *authority)
{
	json_decref(authority->state);
	if (authority->fd >= 0)
		close(authority->fd);
}

static struct ctl_word file_of(const char *member)
{
	struct ctl_word file;

	snprintf(file.text, sizeof(file.text), "%s.creds", member);
	return file;
}

bool authority_issue(struct authority *authority, const struct member *member)
{
	struct nkey signer, user;
	char *token = nkey_create(&signer, NKEY_ACCOUNT) && nkey_create(&user, NKEY_USER) ?
			      token_of_member(&authority->keys, member, &signer, &user) :
			      NULL;
	bool ok;

	if (!token)
		return ctl_say("OpenSSL cannot make the keys");
	ok = put_file(
		authority, file_of(member->name).text, false,
		"-----BEGIN NATS USER JWT-----\n%s\n------END NATS USER JWT------\n\n"
		"-----BEGIN USER NKEY SEED-----\n%s\n------END USER NKEY SEED------\n\n" CREDENTIALS_BROKER_LABEL
		"%s\n%s",
		token, user.seed, authority->broker.text,
		record_text(authority->state, "certificate"));
	free(token);
	return ok &&
	       json_object_set_new(authority->members, member->name,
				   json_pack("{si,sI,ss}", "rights", (int)member->rights, "expires",
					     member->expires, "signer", signer.id)) == 0;
}

void authority_remove(struct authority *authority, const char *name)
{
	json_object_del(authority->members, name);
	unlinkat(authority->fd, file_of(name).text, 0);
}

static char *sign_account(const struct authority *authority)
{
	json_t *signers = json_array(), *sensors = json_array(), *member;
	const char *name;
	char *token;

	json_object_foreach (authority->members, name, member) {
		json_array_append(signers, json_object_get(member, "signer"));
		if (!record_count(member, "rights"))
			json_array_append_new(sensors, json_string(name));
	}
	token = token_of_account(&authority->keys, signers, sensors);
	json_decref(signers);
	json_decref(sensors);
	return token;
}

static bool put_configuration(const struct authority *authority)
{
	const struct fleet_keys *keys = &authority->keys;
	char *operator= token_of_operator(keys), *system = token_of_system_account(keys);
	char *account = sign_account(authority);
	bool ok = (operator&& system && account) || ctl_say("OpenSSL cannot sign the tokens");

	ok = ok && put_file(authority, AUTHORITY_CONFIGURATION, true,
			    "# \"scapctl fleet setup\" writes this file anew each time.\n"
			    "host: \"%s\"\nport: %u\n\n"
			    "tls {\n"
			    "  cert_file: \"%s/" CERTIFICATE_FILE "\"\n"
			    "  key_file: \"%s/" CERTIFICATE_FILE "\"\n"
			    "  timeout: 10\n"
			    "}\n"
			    "authorization { timeout: 15 }\n"
			    "ping_interval: \"20s\"\n\n"
			    "operator: \"%s\"\nsystem_account: \"%s\"\nresolver: MEMORY\n"
			    "resolver_preload {\n  %s: \"%s\"\n  %s: \"%s\"\n}\n",
			    record_text(authority->state, "listen"), authority->broker.port,
			    authority->path, authority->path, operator, keys->system_account,
			    keys->system_account, system, keys->account, account);
	free(operator);
	free(system);
	free(account);
	return ok;
}

bool authority_save(struct authority *authority, const char *listen)
{
	char *state;
	bool ok;

	if (listen)
		json_object_set_new(authority->state, "listen", json_string(listen));
	state = json_dumps(authority->state, JSON_INDENT(1));
	ok = (state || ctl_say("out of memory")) &&
	     put_file(authority, STATE_FILE, false, "%s\n", state) &&
	     put_file(authority, CERTIFICATE_FILE, true, "%s%s",
		      record_text(authority->state, "certificate"),
		      record_text(authority->state, "certificate_key")) &&
	     put_configuration(authority);
	free(state);
	return ok;
}
