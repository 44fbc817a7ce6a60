/* SPDX-License-Identifier: GPL-2.0-only */
#include "lib/triage/demands.h"

#include <string.h>
#include <strings.h>

#include "core/port.h"
#include "lib/triage/words.h"

#define HELLOS (SCAP_MESSAGE_BIT(TLS_HELLO) | SCAP_MESSAGE_BIT(QUIC_HELLO))

/* These test a packet's headers or nothing at all, or else the buffer of a content says what. */
#define UNDEMANDING                                                                                              \
	"msg sid gid rev metadata classtype reference priority target requires threshold "                       \
	"detection_filter tag noalert alert bypass config prefilter logto resp react ttl tos id "                \
	"ipopts ip_proto fragbits fragoffset sameip geoip iprep itype icode icmp_id icmp_seq seq "               \
	"ack window tcp.seq tcp.ack tcp.window tcp.mss tcp.wscale icmpv6.mtu vlan.id vlan.layers "               \
	"ip.src ip.dst tcp.hdr udp.hdr ipv4.hdr ipv6.hdr icmpv4.hdr icmpv6.hdr content nocase "                  \
	"depth offset distance within startswith endswith fast_pattern fast_pattern_offset fast_pattern_length " \
	"width endian rem replace"

uint8_t scap_demands_messages(const char *name)
{
	static const struct {
		const char *family;
		uint8_t messages;
	} families[] = {
		{ "dns", SCAP_MESSAGE_BIT(DNS) },
		{ "mdns", SCAP_MESSAGE_BIT(DNS) },
		{ "tls", SCAP_MESSAGE_BIT(TLS_HELLO) },
		{ "ssl", SCAP_MESSAGE_BIT(TLS_HELLO) },
		{ "ja3", HELLOS },
		{ "ja3s", HELLOS },
		{ "ja4", HELLOS },
		{ "quic", SCAP_MESSAGE_BIT(QUIC_HELLO) },
		{ "ssh", SCAP_MESSAGE_BIT(SSH_OFFER) },
		{ "http", SCAP_MESSAGE_BIT(HTTP_HEADER) },
		{ "http1", SCAP_MESSAGE_BIT(HTTP_HEADER) },
		{ "urilen", SCAP_MESSAGE_BIT(HTTP_HEADER) },
	};
	size_t len = strcspn(name, "._-:");

	for (size_t i = 0; i < SCAP_COUNT_OF(families); i++)
		if (strlen(families[i].family) == len &&
		    strncasecmp(name, families[i].family, len) == 0)
			return strstr(name, "body") || strstr(name, "trailer") ||
					       strstr(name, "param") ?
				       0 :
				       families[i].messages;
	return 0;
}

void scap_demands_note_buffer(struct scap_demands *demands, const struct scap_buffer *buffer)
{
	demands->messages |= buffer->messages;
	demands->payload |= !buffer->messages && buffer->form != SCAP_FORM_PACKET_HEADER;
}

/* A relative test is in the buffer of the content before it, which is noted for itself. */
static void note_test(struct scap_demands *demands, bool is_relative,
		      const struct scap_buffer *sticky)
{
	if (is_relative && sticky->form != SCAP_FORM_PACKET_HEADER)
		demands->later = true;
	else
		scap_demands_note_buffer(demands, sticky);
}

/* A letter after the expression may name a buffer of HTTP. */
static void note_pcre(struct scap_demands *demands, const char *value,
		      const struct scap_buffer *sticky)
{
	const char *slash = strrchr(value, '/'), *letters = slash ? slash : "";

	if (strpbrk(letters, "PQ"))
		demands->payload = true;
	else if (strpbrk(letters, "UIHDMCKSYVWZ"))
		demands->messages |= SCAP_MESSAGE_BIT(HTTP_HEADER);
	else
		note_test(demands, strchr(letters, 'R'), sticky);
}

/* Only a SYN, or a probe such as a lone FIN, opens a flow. After the comma are flags to ignore. */
static bool fits_later_flags(const char *value)
{
	size_t len = strcspn(value, ",");
	bool admits_ack = strcspn(value, "+") < len || strpbrk(value + len, "Aa");

	return strcspn(value, "AaRr!*") < len || (admits_ack && strcspn(value, "Ss") >= len);
}

static bool waits_for_more(const char *keyword, const char *value)
{
	if (strcmp(keyword, "flow") == 0)
		return (strcasestr(value, "established") &&
			!strcasestr(value, "not_established")) ||
		       strcasestr(value, "to_client") || strcasestr(value, "from_server");
	if (scap_is_one_of(keyword, "flags tcp.flags"))
		return fits_later_flags(value);
	/* The bits of a host outlast its flows, but those of a flow come from an earlier packet. */
	if (strcmp(keyword, "flowbits") == 0)
		return strncasecmp(value, "isset", strlen("isset")) == 0;
	return !scap_is_one_of(keyword, "xbits hostbits " UNDEMANDING);
}

void scap_demands_note_option(struct scap_demands *demands, const char *keyword, const char *value,
			      const struct scap_buffer *sticky)
{
	if (strcmp(keyword, "pcre") == 0) {
		note_pcre(demands, value, sticky);
	} else if (scap_is_one_of(keyword,
				  "byte_test byte_jump byte_extract byte_math isdataat "
				  "bsize entropy dataset datarep bufferlen regex sd_pattern "
				  "md5 sha256 sha512 ber_data ber_skip")) {
		note_test(demands, strstr(value, "relative"), sticky);
	} else if (strncmp(keyword, "file", strlen("file")) == 0 || strstr(keyword, "body") ||
		   scap_is_one_of(keyword, "so soid")) {
		demands->payload = true;
	} else {
		demands->messages |= scap_demands_messages(keyword);
		demands->later = demands->later || waits_for_more(keyword, value);
	}
}

void scap_demands_conclude(struct scap_demands *demands, const char *protocol)
{
	uint8_t own = scap_demands_messages(protocol);

	demands->later |= !scap_is_one_of(protocol, "ip ip4 ipv4 ip6 ipv6 pkthdr tcp tcp-pkt udp "
						    "sctp icmp icmpv4 icmpv6");
	/* Their fields are in frames, which no first message is known to hold. */
	if (scap_is_one_of(protocol, "http2 doh2"))
		demands->messages = 0;
	else if (own && (demands->messages || !demands->payload))
		demands->messages = own;
	/* Of these protocols, a flow has little else that is in the clear. */
	if (own && own != SCAP_MESSAGE_BIT(HTTP_HEADER)) {
		demands->messages = own;
		demands->payload = false;
	}
}
