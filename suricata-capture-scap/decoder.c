/* SPDX-License-Identifier: GPL-2.0-only */
/* The decode slot: Suricata's own decoders, chosen as -r chooses them. */
#include "suricata-capture-scap/capture.h"

#include "conf.h"
#include "decode-geneve.h"
#include "decode-teredo.h"
#include "decode-vxlan.h"
#include "source-pcap-file-helper.h"

struct decoder {
	DecodeThreadVars *counters;
	DecoderFunc decode;
};

bool scap_decode_supports(int datalink)
{
	DecoderFunc unused;

	return ValidateLinkType(datalink, &unused) == TM_ECODE_OK;
}

/* Earlier versions of Suricata's function take the source port as well. */
static bool opens_vxlan(uint16_t port)
{
	/* clang-format off */
	bool (*one)(uint16_t) = _Generic(&DecodeVXLANEnabledForPort,
		bool (*)(uint16_t): DecodeVXLANEnabledForPort, default: NULL);
	bool (*both)(uint16_t, uint16_t) = _Generic(&DecodeVXLANEnabledForPort,
		bool (*)(uint16_t, uint16_t): DecodeVXLANEnabledForPort, default: NULL);
	/* clang-format on */

	return one ? one(port) : both(port, port);
}

static bool opens(uint16_t tunnel, uint16_t port)
{
	if (tunnel == SCAP_UDP_VXLAN)
		return opens_vxlan(port);
	return tunnel == SCAP_UDP_GENEVE ? DecodeGeneveEnabledForPort(port, port) :
					   DecodeTeredoEnabledForPort(port, port);
}

/* Asking about every port leaves the variables, defaults and limits of the settings to Suricata. */
static void add_ports(struct scap_dialect *dialect, uint16_t tunnel)
{
	for (uint32_t port = 0; port <= UINT16_MAX; port++) {
		uint16_t first = (uint16_t)port;

		if (!opens(tunnel, first))
			continue;
		while (port < UINT16_MAX && opens(tunnel, (uint16_t)(port + 1)))
			port++;
		if (!scap_dialect_add_ports(dialect, tunnel, first, (uint16_t)port))
			FatalError("scap: the decoders name more than %d ports for tunnels",
				   SCAP_MAX_TUNNEL_PORTS);
	}
}

struct scap_dialect scap_decode_dialect(void)
{
	/* A tunnel's inner packet starts without tags, and an unused place for one holds 0. */
	struct scap_dialect dialect = { .omits = SCAP_OMIT_CARRIER_VLANS | SCAP_OMIT_VLAN_ZERO,
					.quirks = SCAP_QUIRK_ERSPAN_VLAN |
						  SCAP_QUIRK_SLOT_IS_PROTOCOL };
	int tracks_depth;

	if (SCConfGetBool("decoder.recursion-level.use-for-tracking", &tracks_depth) == 1 &&
	    !tracks_depth)
		dialect.omits |= SCAP_OMIT_TUNNEL_DEPTH;
	/* Suricata reads these only after its plugins have started, and again does no harm. */
	DecodeVXLANConfig();
	DecodeGeneveConfig();
	DecodeTeredoConfig();
	add_ports(&dialect, SCAP_UDP_VXLAN);
	add_ports(&dialect, SCAP_UDP_GENEVE);
	add_ports(&dialect, SCAP_UDP_TEREDO);
	return dialect;
}

static TmEcode decode(ThreadVars *thread, Packet *packet, void *data)
{
	struct decoder *decoder = data;

	DecodeUpdatePacketCounters(thread, decoder->counters, packet);
	decoder->decode(thread, decoder->counters, packet, GET_PKT_DATA(packet),
			GET_PKT_LEN(packet));
	PacketDecodeFinalize(thread, decoder->counters, packet);
	return TM_ECODE_OK;
}

static TmEcode init_thread(ThreadVars *thread, const void *initial, void **data)
{
	const struct scap_capture *capture = initial;
	struct decoder *decoder = SCCalloc(1, sizeof(*decoder));

	if (!decoder || !(decoder->counters = DecodeThreadVarsAlloc(thread))) {
		SCFree(decoder);
		return TM_ECODE_FAILED;
	}
	DecodeRegisterPerfCounters(decoder->counters, thread);
	*data = decoder;
	return ValidateLinkType(scap_feed_source(capture->feed)->datalink, &decoder->decode);
}

static TmEcode free_thread(ThreadVars *thread, void *data)
{
	struct decoder *decoder = data;

	DecodeThreadVarsFree(thread, decoder->counters);
	SCFree(decoder);
	return TM_ECODE_OK;
}

void scap_decode_register(int slot)
{
	tmm_modules[slot] = (TmModule){
		.name = SCAP_DECODE_MODULE,
		.ThreadInit = init_thread,
		.Func = decode,
		.ThreadDeinit = free_thread,
		.flags = TM_FLAG_DECODE_TM,
	};
}
