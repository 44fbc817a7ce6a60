/* SPDX-License-Identifier: GPL-2.0-only */
/* The libpcap calls that create, set up, activate and close a handle. */
#include "pcap-shim/capture.h"

/* Some builds of libpcap make pcap_open_live out of the calls that are replaced here. */
static _Thread_local bool in_open_live;

SHIM_EXPORT pcap_t *pcap_create(const char *device, char *errbuf)
{
	pcap_t *pcap = shim_real()->pcap_create(device, errbuf);

	if (!pcap || in_open_live || shim_add(pcap, device))
		return pcap;
	shim_real()->pcap_close(pcap);
	snprintf(errbuf, PCAP_ERRBUF_SIZE, "out of memory");
	return NULL;
}

/* libpcap has no way to ask for these settings, so they are noted as it accepts them. */
#define NOTING_SETTER(name, field, expression)                  \
	SHIM_EXPORT int name(pcap_t *pcap, int value)           \
	{                                                       \
		struct shim_capture *capture = shim_find(pcap); \
		int status = shim_real()->name(pcap, value);    \
                                                                \
		if (capture && status == 0)                     \
			capture->field = (expression);          \
		return status;                                  \
	}

NOTING_SETTER(pcap_set_promisc, promiscuous, value != 0)
NOTING_SETTER(pcap_set_timeout, timeout_ms, value)
NOTING_SETTER(pcap_set_rfmon, monitor, value != 0)
NOTING_SETTER(pcap_set_protocol_linux, one_protocol, value != 0)
NOTING_SETTER(pcap_set_tstamp_type, foreign_clock, value > PCAP_TSTAMP_HOST)

SHIM_EXPORT int pcap_activate(pcap_t *pcap)
{
	struct shim_capture *capture = shim_find(pcap);
	struct scap_options options;
	struct scap_error error;
	int status;

	if (!capture)
		return shim_real()->pcap_activate(pcap);
	if (!shim_read_options(&options, &error))
		return shim_fail(pcap, error.text);
	status = shim_real()->pcap_activate(pcap);
	if (status >= 0)
		return shim_attach(capture, &options, &error) ? status :
								shim_fail(pcap, error.text);
	scap_options_free(&options);
	return status;
}

static bool adopt(pcap_t *pcap, const char *device, int promiscuous, int timeout_ms,
		  struct scap_error *error)
{
	struct shim_capture *capture = shim_add(pcap, device);
	struct scap_options options;

	if (!capture)
		return scap_fail(error, "out of memory");
	capture->promiscuous = promiscuous != 0;
	capture->timeout_ms = timeout_ms;
	return shim_read_options(&options, error) && shim_attach(capture, &options, error);
}

SHIM_EXPORT pcap_t *pcap_open_live(const char *device, int snaplen, int promiscuous, int timeout_ms,
				   char *errbuf)
{
	struct scap_error error;
	pcap_t *pcap;

	in_open_live = true;
	pcap = shim_real()->pcap_open_live(device, snaplen, promiscuous, timeout_ms, errbuf);
	in_open_live = false;
	if (!pcap || adopt(pcap, device, promiscuous, timeout_ms, &error))
		return pcap;
	pcap_close(pcap);
	snprintf(errbuf, PCAP_ERRBUF_SIZE, "%.*s", PCAP_ERRBUF_SIZE - 1, error.text);
	return NULL;
}

SHIM_EXPORT void pcap_close(pcap_t *pcap)
{
	struct shim_capture *capture = shim_find(pcap);

	if (capture)
		shim_remove(capture);
	shim_real()->pcap_close(pcap);
}
