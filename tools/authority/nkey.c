/* SPDX-License-Identifier: GPL-2.0-only */
#include "tools/authority/nkey.h"

#include <openssl/evp.h>
#include <openssl/rand.h>
#include <string.h>

#define TOKEN_HEADER "{\"typ\":\"JWT\",\"alg\":\"ed25519-nkey\"}"
#define SIGNATURE_BYTES 64
#define CRC_POLYNOMIAL 0x1021

/* This is CRC-16/XMODEM. */
static uint16_t crc_of(const uint8_t *bytes, size_t len)
{
	uint16_t crc = 0;

	for (size_t i = 0; i < len; i++) {
		crc ^= (uint16_t)(bytes[i] << 8);
		for (int bit = 0; bit < 8; bit++)
			crc = (uint16_t)(crc << 1 ^ (crc >> 15 ? CRC_POLYNOMIAL : 0));
	}
	return crc;
}

/* The text begins with the letters, padded to whole bytes, and ends with a checksum. */
static void encode(char *text, const char *letters, const uint8_t key[NKEY_BYTES])
{
	static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
	uint8_t bytes[2 + NKEY_BYTES + 2 + 1] = { 0 };
	size_t len = strlen(letters);
	unsigned int first = letters[0] - 'A', second = len > 1 ? letters[1] - 'A' : 0;
	unsigned int prefix = first << 11 | second << 6;
	uint16_t crc;

	bytes[0] = (uint8_t)(prefix >> 8);
	bytes[1] = (uint8_t)prefix;
	memcpy(bytes + len, key, NKEY_BYTES);
	len += NKEY_BYTES;
	crc = crc_of(bytes, len);
	bytes[len++] = (uint8_t)crc;
	bytes[len++] = (uint8_t)(crc >> 8);
	for (size_t bit = 0; bit < 8 * len; bit += 5)
		*text++ = digits[(bytes[bit / 8] << 8 | bytes[bit / 8 + 1]) >> (11 - bit % 8) & 31];
	*text = '\0';
}

static EVP_PKEY *pair_of(const uint8_t secret[NKEY_BYTES])
{
	return EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, secret, NKEY_BYTES);
}

bool nkey_from_secret(struct nkey *key, enum nkey_kind kind, const uint8_t secret[NKEY_BYTES])
{
	EVP_PKEY *pair = pair_of(secret);
	uint8_t public[NKEY_BYTES] = { 0 };
	size_t len = sizeof(public);
	bool ok = pair && EVP_PKEY_get_raw_public_key(pair, public, &len);

	EVP_PKEY_free(pair);
	memcpy(key->secret, secret, NKEY_BYTES);
	encode(key->id, (char[]){ (char)kind, '\0' }, public);
	encode(key->seed, (char[]){ 'S', (char)kind, '\0' }, secret);
	return ok;
}

bool nkey_create(struct nkey *key, enum nkey_kind kind)
{
	uint8_t secret[NKEY_BYTES];

	return RAND_priv_bytes(secret, sizeof(secret)) == 1 && nkey_from_secret(key, kind, secret);
}

/* Writes the base64 of URLs, without padding, and returns its end. */
static char *put_part(char *text, const void *bytes, size_t len)
{
	EVP_EncodeBlock((unsigned char *)text, bytes, (int)len);
	for (; *text && *text != '='; text++)
		*text = (char)(*text == '+' ? '-' : *text == '/' ? '_' : *text);
	*text = '\0';
	return text;
}

static bool append_signature(const struct nkey *issuer, const char *token, char *end)
{
	EVP_PKEY *pair = pair_of(issuer->secret);
	EVP_MD_CTX *signing = EVP_MD_CTX_new();
	uint8_t signature[SIGNATURE_BYTES];
	size_t len = sizeof(signature);
	bool ok = pair && signing && EVP_DigestSignInit(signing, NULL, NULL, NULL, pair) &&
		  EVP_DigestSign(signing, signature, &len, (const uint8_t *)token,
				 (size_t)(end - token));

	EVP_MD_CTX_free(signing);
	EVP_PKEY_free(pair);
	if (ok)
		put_part(stpcpy(end, "."), signature, len);
	return ok;
}

char *nkey_sign_token(const struct nkey *issuer, json_t *claims)
{
	char *text, *token = NULL, *end;

	json_object_set_new(claims, "iss", json_string(issuer->id));
	json_object_set_new(json_object_get(claims, "nats"), "version", json_integer(2));
	text = json_dumps(claims, JSON_COMPACT);
	json_decref(claims);
	if (text)
		token = malloc(2 * (sizeof(TOKEN_HEADER) + strlen(text) + SIGNATURE_BYTES));
	if (token) {
		end = put_part(token, TOKEN_HEADER, strlen(TOKEN_HEADER));
		end = put_part(stpcpy(end, "."), text, strlen(text));
	}
	free(text);
	if (token && append_signature(issuer, token, end))
		return token;
	free(token);
	return NULL;
}
