/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/buffers.h"

#include <string.h>

#include "lib/triage/fingerprint.h"
#include "lib/triage/scope.h"
#include "lib/triage/words.h"

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define IN_REQUEST(text) .direction = SCAP_TO_SERVER, .landmark = text

/* Snort 3's options that are named like a buffer but have a value, and those that have none. */
#define SNORT3_TESTS "sip_method sip_stat_code socks_remote_address"
#define SNORT3_SWITCHES "base64_decode cip_req cip_rsp enip_req enip_rsp"

/*
 * Suricata's dotted names are listed with underscores, which is their older spelling too.
 * A star stands for any ending, and the first entry that fits is taken.
 */
static const struct entry {
	const char *name;
	struct scap_buffer buffer;
	bool modifies; /* when it is written without dots */
} buffers[] = {
	{ "http_uri", { .form = SCAP_FORM_URI, IN_REQUEST(" http/1.") }, true },
	{ "http_raw_uri", { IN_REQUEST(" http/1.") }, true },
	{ "http_method", { IN_REQUEST(" http/1.") }, true },
	{ "http_user_agent", { IN_REQUEST("user-agent:") }, true },
	{ "http_host", { IN_REQUEST("host:"), .folds_case = true }, true },
	{ "http_raw_host", { IN_REQUEST("host:") }, true },
	{ "http_client_body", { .form = SCAP_FORM_BODY, .direction = SCAP_TO_SERVER }, true },
	{ "http_server_body", { .form = SCAP_FORM_BODY, .direction = SCAP_TO_CLIENT }, true },
	{ "http_stat_code", { .direction = SCAP_TO_CLIENT }, true },
	{ "http_stat_msg", { .direction = SCAP_TO_CLIENT }, true },
	{ "http_header", { .form = SCAP_FORM_NORMALIZED }, true },
	{ "http_cookie", { .form = SCAP_FORM_NORMALIZED }, true },
	{ "http_raw_header", { .form = SCAP_FORM_WIRE }, true },
	{ "http_raw_cookie", { .form = SCAP_FORM_WIRE }, true },
#define STICKY(name, ...)                    \
	{                                    \
		name, { __VA_ARGS__ }, false \
	}
	STICKY("pkt_data", .form = SCAP_FORM_WIRE),
	STICKY("raw_data", .form = SCAP_FORM_WIRE),
	STICKY("file_data", .form = SCAP_FORM_BODY),
	STICKY("file_name", .form = SCAP_FORM_NORMALIZED, .is_file_name = true),
	STICKY("file_magic", .form = SCAP_FORM_DECODED),
	STICKY("base64_data", .form = SCAP_FORM_DECODED),
	STICKY("dce_stub_data", .form = SCAP_FORM_NORMALIZED),
	STICKY("dcerpc_stub_data", .form = SCAP_FORM_NORMALIZED),
	STICKY("http_uri_raw", IN_REQUEST(" http/1.")),
	STICKY("http_host_raw", IN_REQUEST("host:")),
	STICKY("http_header_raw", .form = SCAP_FORM_WIRE),
	STICKY("http_header_names", .form = SCAP_FORM_HEADER_NAMES),
	STICKY("http_request_line", IN_REQUEST(" http/1.")),
	STICKY("http_request_body", .form = SCAP_FORM_BODY, .direction = SCAP_TO_SERVER),
	STICKY("http_request_header", .form = SCAP_FORM_NORMALIZED, .direction = SCAP_TO_SERVER),
	STICKY("http_response_line", .direction = SCAP_TO_CLIENT),
	STICKY("http_response_body", .form = SCAP_FORM_BODY, .direction = SCAP_TO_CLIENT),
	STICKY("http_response_header", .form = SCAP_FORM_NORMALIZED, .direction = SCAP_TO_CLIENT),
	STICKY("http_accept*", .direction = SCAP_TO_SERVER),
	STICKY("http_referer", IN_REQUEST("referer:")),
	STICKY("http_server", .direction = SCAP_TO_CLIENT),
	STICKY("http_location", .direction = SCAP_TO_CLIENT),
	STICKY("http_connection", .form = SCAP_FORM_WIRE),
	STICKY("http_content_*", .form = SCAP_FORM_WIRE),
	STICKY("http_protocol", .form = SCAP_FORM_WIRE),
	STICKY("http_start", .form = SCAP_FORM_NORMALIZED),
	STICKY("http2_header*", .form = SCAP_FORM_DECODED),
	STICKY("dns_query", .form = SCAP_FORM_DNS_NAME, .direction = SCAP_TO_SERVER),
	STICKY("dns_query*", .form = SCAP_FORM_DNS_NAME),
	STICKY("dns_queries_rrname", .form = SCAP_FORM_DNS_NAME),
	STICKY("mdns_queries_rrname", .form = SCAP_FORM_DNS_NAME),
	STICKY("dns_answer*", .form = SCAP_FORM_COMPRESSED_DNS_NAME),
	STICKY("dns_authorities_rrname", .form = SCAP_FORM_COMPRESSED_DNS_NAME),
	STICKY("dns_additionals_rrname", .form = SCAP_FORM_COMPRESSED_DNS_NAME),
	STICKY("dns_response_rrname", .form = SCAP_FORM_COMPRESSED_DNS_NAME),
	STICKY("tls_sni", .direction = SCAP_TO_SERVER),
	STICKY("tls_certs", .form = SCAP_FORM_WIRE),
	STICKY("tls_alpn", .form = SCAP_FORM_WIRE),
	STICKY("tls_random*", .form = SCAP_FORM_WIRE),
	STICKY("tls_subjectaltname", .form = SCAP_FORM_WIRE),
	STICKY("tls_cert_subject", .form = SCAP_FORM_DISTINGUISHED_NAME),
	STICKY("tls_cert_issuer", .form = SCAP_FORM_DISTINGUISHED_NAME),
	STICKY("tls_cert_serial", .form = SCAP_FORM_DECODED),
	STICKY("tls_cert_fingerprint", .form = SCAP_FORM_DECODED),
	STICKY("ja3_hash", .form = SCAP_FORM_DECODED, .fingerprint = SCAP_JA3),
	STICKY("ja4_hash", .form = SCAP_FORM_DECODED, .fingerprint = SCAP_JA4),
	STICKY("ja3*", .form = SCAP_FORM_DECODED),
	STICKY("ja4*", .form = SCAP_FORM_DECODED),
	STICKY("quic_*", .form = SCAP_FORM_DECODED),
	STICKY("ssh_hassh*", .form = SCAP_FORM_DECODED),
	STICKY("ssh_proto", .form = SCAP_FORM_WIRE),
	STICKY("ssh_software", .form = SCAP_FORM_WIRE),
	STICKY("smb_named_pipe", .form = SCAP_FORM_UTF16),
	STICKY("smb_share", .form = SCAP_FORM_UTF16),
	STICKY("smb_ntlmssp_*", .form = SCAP_FORM_UTF16),
	STICKY("websocket_payload", .form = SCAP_FORM_BODY),
	STICKY("smtp_*", .direction = SCAP_TO_SERVER),
	STICKY("ftp_*", .form = SCAP_FORM_WIRE),
	STICKY("sip_*", .form = SCAP_FORM_NORMALIZED),
	STICKY("email_*", .form = SCAP_FORM_NORMALIZED),
	STICKY("krb5_*", .form = SCAP_FORM_NORMALIZED),
	STICKY("dnp3_data", .form = SCAP_FORM_NORMALIZED),
	STICKY("modbus_data", .form = SCAP_FORM_WIRE),
	STICKY("gtp_info", .form = SCAP_FORM_WIRE),
	STICKY("ip_src", .address_side = SCAP_SOURCE, .form = SCAP_FORM_PACKET_HEADER),
	STICKY("ip_dst", .address_side = SCAP_DESTINATION, .form = SCAP_FORM_PACKET_HEADER),
	STICKY("tcp_hdr", .form = SCAP_FORM_PACKET_HEADER),
	STICKY("udp_hdr", .form = SCAP_FORM_PACKET_HEADER),
	STICKY("ipv4_hdr", .form = SCAP_FORM_PACKET_HEADER),
	STICKY("ipv6_hdr", .form = SCAP_FORM_PACKET_HEADER),
	STICKY("icmpv4_hdr", .form = SCAP_FORM_PACKET_HEADER),
	STICKY("icmpv6_hdr", .form = SCAP_FORM_PACKET_HEADER),
}, transforms[] = {
	STICKY("to_lowercase", .folds_case = true),
	STICKY("to_uppercase", .folds_case = true),
	STICKY("header_lowercase", .folds_case = true),
	STICKY("dotprefix", .adds_dot = true),
	STICKY("domain", .form = SCAP_FORM_WIRE),
	STICKY("tld", .form = SCAP_FORM_WIRE),
	STICKY("strip_pseudo_headers", .form = SCAP_FORM_WIRE),
	STICKY("url_decode", .form = SCAP_FORM_URI),
	STICKY("strip_whitespace", .form = SCAP_FORM_NORMALIZED),
	STICKY("compress_whitespace", .form = SCAP_FORM_NORMALIZED),
	STICKY("pcrexform", .is_excerpt = true),
	STICKY("to_md5", .form = SCAP_FORM_DECODED),
	STICKY("to_sha*", .form = SCAP_FORM_DECODED),
	STICKY("xor", .form = SCAP_FORM_DECODED),
	STICKY("from_base64", .form = SCAP_FORM_DECODED),
	STICKY("luaxform", .form = SCAP_FORM_DECODED),
	STICKY("gunzip", .form = SCAP_FORM_DECODED),
	STICKY("zlib_deflate", .form = SCAP_FORM_DECODED),
}, snort3_buffers[] = {
	/* It also has those of the first list, and all of its buffers are sticky. */
	STICKY("http_decoded_uri", .form = SCAP_FORM_URI, IN_REQUEST(" http/1.")),
	STICKY("http_param", .form = SCAP_FORM_URI, .direction = SCAP_TO_SERVER),
	STICKY("http_raw_body", .form = SCAP_FORM_BODY),
	STICKY("http_raw_request", IN_REQUEST(" http/1.")),
	STICKY("http_raw_status", .direction = SCAP_TO_CLIENT),
	STICKY("http_raw_trailer", .form = SCAP_FORM_WIRE),
	STICKY("http_trailer", .form = SCAP_FORM_NORMALIZED),
	STICKY("http_true_ip", .form = SCAP_FORM_NORMALIZED, .direction = SCAP_TO_SERVER),
	STICKY("http_version", .form = SCAP_FORM_WIRE),
	STICKY("http2_decoded_header", .form = SCAP_FORM_DECODED),
	STICKY("http2_frame_*", .form = SCAP_FORM_WIRE),
	/* The names in a script are replaced, and a macro is compressed. */
	STICKY("js_data", .form = SCAP_FORM_DECODED),
	STICKY("vba_data", .form = SCAP_FORM_DECODED),
	STICKY("mms_data", .form = SCAP_FORM_NORMALIZED),
	STICKY("s7commplus_content", .form = SCAP_FORM_WIRE),
	STICKY("socks_remote_address", .form = SCAP_FORM_DECODED),
};

static bool is_named(const char *keyword, const char *name)
{
	for (; *name && *name != '*'; name++, keyword++)
		if (*name != (*keyword == '.' || *keyword == '-' ? '_' : *keyword))
			return false;
	return *name || !*keyword;
}

static const struct entry *find(const struct entry *entries, size_t count, const char *keyword)
{
	for (size_t i = 0; i < count; i++)
		if (is_named(keyword, entries[i].name))
			return &entries[i];
	return NULL;
}

enum scap_keyword_role scap_buffer_find(const char *keyword, bool has_value,
					struct scap_buffer *buffer)
{
	bool dotted = strchr(keyword, '.');
	const struct entry *entry;

	/* A frame is a part of the stream, but the one of WebSocket may be masked. */
	if (strcmp(keyword, "frame") == 0) {
		*buffer = (struct scap_buffer){ .form = SCAP_FORM_NORMALIZED };
		return SCAP_KEYWORD_STICKY;
	}
	/* With a value, as in sip_method:invite, the others are tests of their own. */
	if (has_value && !is_named(keyword, "file_data"))
		return SCAP_KEYWORD_OTHER;
	entry = find(buffers, COUNT(buffers), keyword);
	if (!entry && (!dotted || strcmp(keyword, "tls.store") == 0))
		return SCAP_KEYWORD_OTHER;
	*buffer = entry ? entry->buffer : (struct scap_buffer){ .form = SCAP_FORM_UNKNOWN };
	return entry && entry->modifies && !dotted ? SCAP_KEYWORD_MODIFIER : SCAP_KEYWORD_STICKY;
}

bool scap_buffer_find_snort3(const char *keyword, bool has_value, struct scap_buffer *buffer)
{
	const struct entry *entry = find(snort3_buffers, COUNT(snort3_buffers), keyword) ?:
					    find(buffers, COUNT(buffers), keyword);

	if (has_value ? !entry || scap_is_one_of(keyword, SNORT3_TESTS) :
			scap_is_one_of(keyword, SNORT3_SWITCHES))
		return false;
	*buffer = entry ? entry->buffer : (struct scap_buffer){ .form = SCAP_FORM_UNKNOWN };
	return true;
}

bool scap_buffer_transform(const char *keyword, struct scap_buffer *buffer)
{
	const struct entry *entry = find(transforms, COUNT(transforms), keyword);

	if (!entry)
		return false;
	if (entry->buffer.form > buffer->form)
		buffer->form = entry->buffer.form;
	buffer->folds_case |= entry->buffer.folds_case;
	if (entry->buffer.form >= SCAP_FORM_DECODED)
		buffer->address_side = buffer->fingerprint = 0;
	buffer->is_excerpt |= entry->buffer.is_excerpt;
	buffer->adds_dot |= entry->buffer.adds_dot;
	return true;
}
