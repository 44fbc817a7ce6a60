/* SPDX-License-Identifier: GPL-2.0-only */
/* The decode slot: Suricata's own decoders, chosen as -r chooses them. */
#include "suricata-capture-scap/capture.h"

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
