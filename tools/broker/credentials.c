/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/broker/credentials.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/quantity.h"
#include "tools/ctl/record.h"

#define DEFAULT_PORT 4222
#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
#define BLANKS " \t\r\n"
#define CERTIFICATE_BEGIN "-----BEGIN CERTIFICATE-----"

bool broker_address_parse(struct broker_address *address, const char *text,
			  struct scap_error *error)
{
	bool is_six = *text == '[';
	size_t len = is_six ? strcspn(text + 1, "]") : strspn(text, ALPHANUMERIC ".-");
	const char *rest = text + is_six + len;
	bool is_closed = is_six && *rest == ']';
	uint64_t port = DEFAULT_PORT;
	struct in6_addr unused;

	rest += is_closed;
	snprintf(address->host, sizeof(address->host), "%.*s", (int)len, text + is_six);
	if (!len || len >= sizeof(address->host) ||
	    (is_six && (!is_closed || inet_pton(AF_INET6, address->host, &unused) != 1)) ||
	    (*rest && (*rest != ':' || !scap_parse_count(rest + 1, &port))) || !port ||
	    port > UINT16_MAX)
		return scap_fail(error,
				 "\"%.80s\" is no broker's address: expected one such as "
				 "broker.example, 198.18.0.1:4222 or [2001:db8::1]:4222",
				 text);
	address->port = (unsigned int)port;
	snprintf(address->text, sizeof(address->text), is_six ? "[%s]:%u" : "%s:%u", address->host,
		 address->port);
	return true;
}

/* Copies the word that follows a label. */
static bool take_word(const char *text, const char *label, char *word, size_t size)
{
	const char *at = strstr(text, label);
	size_t len;

	if (!at)
		return false;
	at += strlen(label);
	at += strspn(at, BLANKS);
	len = strcspn(at, BLANKS);
	snprintf(word, size, "%.*s", (int)len, at);
	return len && len < size;
}

/* The claims are a token's middle part, in the base64 of URLs and without padding. */
static json_t *read_claims(const char *token)
{
	unsigned char digits[CREDENTIALS_MOST_FILE + 4], claims[CREDENTIALS_MOST_FILE + 4];
	const char *at = strchr(token, '.');
	int len = 0;

	if (!at || token[strspn(token, ALPHANUMERIC "-_.")])
		return NULL;
	for (at++; *at && *at != '.'; at++)
		digits[len++] = *at == '-' ? '+' : *at == '_' ? '/' : *at;
	while (len % 4)
		digits[len++] = '=';
	len = EVP_DecodeBlock(claims, digits, len);
	return len > 0 ? json_loadb((char *)claims, (size_t)len, JSON_DISABLE_EOF_CHECK, NULL) :
			 NULL;
}

static bool take_claims(struct credentials *credentials)
{
	json_t *claims = read_claims(credentials->token);
	const json_t *tags = json_object_get(json_object_get(claims, "nats"), "tags");
	bool ok = subject_is_name(record_text(claims, "name"));

	snprintf(credentials->name, sizeof(credentials->name), "%s", record_text(claims, "name"));
	credentials->expires = record_seconds(claims, "exp");
	credentials->is_sensor = strcmp(json_string_value(json_array_get(tags, 0)) ?: "",
					CREDENTIALS_SENSOR_TAG) == 0;
	json_decref(claims);
	return ok;
}

bool credentials_parse(struct credentials *credentials, const char *text, struct scap_error *error)
{
	const char *certificate = strstr(text, CERTIFICATE_BEGIN);
	char broker[sizeof(credentials->broker.text)];

	if (!take_word(text, "-----BEGIN NATS USER JWT-----", credentials->token,
		       sizeof(credentials->token)) ||
	    !take_word(text, "-----BEGIN USER NKEY SEED-----", credentials->seed,
		       sizeof(credentials->seed)))
		return scap_fail(error, "it has no NATS token and key");
	if (!take_claims(credentials))
		return scap_fail(error, "its token is damaged");
	if (!certificate || !take_word(text, CREDENTIALS_BROKER_LABEL, broker, sizeof(broker)))
		return scap_fail(error, "it lacks the broker's address or certificate");
	snprintf(credentials->certificate, sizeof(credentials->certificate), "%s", certificate);
	return broker_address_parse(&credentials->broker, broker, error);
}

static bool read_text(int fd, char text[CREDENTIALS_MOST_FILE], struct scap_error *error)
{
	struct stat status;
	ssize_t len;

	if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) ||
	    status.st_size >= CREDENTIALS_MOST_FILE)
		return scap_fail(error, "it is not a file of \"scapctl fleet setup\"");
	if (status.st_mode & S_IRWXO)
		return scap_fail(error, "it holds a key, and every user has access to it; run "
					"\"chmod 600\" on it");
	len = read(fd, text, CREDENTIALS_MOST_FILE - 1);
	if (len < 0)
		return scap_fail(error, "%m");
	text[len] = '\0';
	return strlen(text) == (size_t)len || scap_fail(error, "it is not text in UTF-8");
}

bool credentials_read(struct credentials *credentials, const char *path, struct scap_error *error)
{
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	char text[CREDENTIALS_MOST_FILE];
	struct scap_error why;
	bool ok;

	if (fd < 0)
		return scap_fail(
			error,
			"cannot open the credentials %s: %m; \"scapctl fleet setup\" makes them",
			path);
	ok = read_text(fd, text, &why) && credentials_parse(credentials, text, &why);
	close(fd);
	return ok || scap_fail(error, "cannot use the credentials %s: %s", path, why.text);
}
