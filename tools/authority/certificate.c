/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/authority/certificate.h"

#include <arpa/inet.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

/* A sensor's clock may be behind. The members' credentials are what expires. */
#define DAYS_BEFORE 366
#define DAYS_AFTER (30 * 366)

static bool add_extension(X509 *certificate, int kind, const char *value)
{
	X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, NULL, kind, value);
	bool ok = extension && X509_add_ext(certificate, extension, -1);

	X509_EXTENSION_free(extension);
	return ok;
}

static bool fill(X509 *certificate, EVP_PKEY *key, const char *host)
{
	X509_NAME *name = X509_get_subject_name(certificate);
	struct in6_addr unused;
	bool is_address =
		inet_pton(AF_INET, host, &unused) == 1 || inet_pton(AF_INET6, host, &unused) == 1;
	char names[300];

	snprintf(names, sizeof(names), "%s:%s", is_address ? "IP" : "DNS", host);
	return X509_set_version(certificate, X509_VERSION_3) &&
	       ASN1_INTEGER_set(X509_get_serialNumber(certificate), time(NULL)) &&
	       X509_time_adj_ex(X509_getm_notBefore(certificate), -DAYS_BEFORE, 0, NULL) &&
	       X509_time_adj_ex(X509_getm_notAfter(certificate), DAYS_AFTER, 0, NULL) &&
	       X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC,
					  (const unsigned char *)"Scap fleet broker", -1, -1, 0) &&
	       X509_set_issuer_name(certificate, name) && X509_set_pubkey(certificate, key) &&
	       add_extension(certificate, NID_subject_alt_name, names) &&
	       add_extension(certificate, NID_ext_key_usage, "serverAuth") &&
	       X509_sign(certificate, key, EVP_sha256());
}

/* Moves what has been written to the buffer into a field. */
static bool set_text(json_t *into, const char *field, BIO *buffer)
{
	char *text;
	long len = BIO_get_mem_data(buffer, &text);

	return json_object_set_new(into, field, json_stringn(text, (size_t)len)) == 0 &&
	       BIO_reset(buffer) == 1;
}

bool certificate_create(json_t *into, const char *host)
{
	EVP_PKEY *key = EVP_EC_gen("P-256");
	X509 *certificate = X509_new();
	BIO *buffer = BIO_new(BIO_s_mem());
	bool ok = key && certificate && buffer && fill(certificate, key, host) &&
		  PEM_write_bio_X509(buffer, certificate) &&
		  set_text(into, "certificate", buffer) &&
		  PEM_write_bio_PrivateKey(buffer, key, NULL, NULL, 0, NULL, NULL) &&
		  set_text(into, "certificate_key", buffer);

	BIO_free(buffer);
	X509_free(certificate);
	EVP_PKEY_free(key);
	return ok;
}
